// Of the threads that meet one node, the lowest claims it in a table with an entry for each node.
#pragma once

#include "common/portable.h"

namespace hubwarp {

constexpr int32_t kUnseen = INT32_MAX;

HW_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }

HW_INLINE void lower_to(int32_t* at, int32_t value) {
#ifdef __CUDA_ARCH__
  if (*at > value) atomicMin(at, value);  // Most edges into a hub are spared the atomic.
#else
  *at = smaller(*at, value);
#endif
}

}  // namespace hubwarp
