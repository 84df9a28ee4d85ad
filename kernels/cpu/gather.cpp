#include "cpu/gather.h"

#include <algorithm>

namespace hubwarp::cpu {

void gather_rows(const float* table, int64_t width, const int32_t* rows, const int64_t* positions,
                 int64_t count, float* out, int threads) {
  constexpr int64_t kAhead = 8;
#pragma omp parallel for schedule(static) num_threads(threads) if (count * width > 1 << 16)
  for (int64_t i = 0; i < count; ++i) {
    if (i + kAhead < count) __builtin_prefetch(table + rows[i + kAhead] * width);
    std::copy_n(table + rows[i] * width, width, out + (positions ? positions[i] : i) * width);
  }
}

}  // namespace hubwarp::cpu
