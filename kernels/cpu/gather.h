// Copying scattered rows of a matrix.
#pragma once

#include <cstdint>

namespace hubwarp::cpu {

// out[positions[i]] = table[rows[i]] for i < count; null positions mean 0, 1, 2, ...
void gather_rows(const float* table, int64_t width, const int32_t* rows, const int64_t* positions,
                 int64_t count, float* out, int threads);

}  // namespace hubwarp::cpu
