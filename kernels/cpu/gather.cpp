#include "common/gather.h"

#include "cpu/passes.h"

namespace hubwarp::cpu {

void locate(const LocateArgs& args) {
  Passes passes;
  run(passes, args);
}

void copy_rows(const CopyArgs& args, int threads) {
  constexpr int64_t kAhead = 8;
  const char* table = static_cast<const char*>(args.table);
  const int64_t bytes = args.row_bytes;
#pragma omp parallel for schedule(static) num_threads(threads) if (args.count * bytes > 1 << 18)
  for (int64_t i = 0; i < args.count; ++i) {
    for (int at = 0; i + kAhead < args.count && at < std::min<int64_t>(bytes, 512); at += 64) {
      __builtin_prefetch(table + args.rows[i + kAhead] * bytes + at);
    }
    memcpy(static_cast<char*>(args.out) + i * bytes, table + args.rows[i] * bytes, bytes);
  }
}

}  // namespace hubwarp::cpu
