// Counter-based random numbers: a draw is a pure function of its key, so it is the same on
// every device, at any thread count and in any order of work.
#pragma once

#include "common/portable.h"

namespace hubwarp {

// The key of the stream that `counter` names inside `key`; SplitMix64's constants.
HW_INLINE uint64_t derive(uint64_t key, uint64_t counter) {
  uint64_t z = key + (counter + 1) * 0x9e3779b97f4a7c15ull;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ull;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebull;
  return z ^ (z >> 31);
}

// Uniform on [0, bound): the high half of a 64-bit product, so the bias is below bound / 2^64.
HW_INLINE int64_t below(uint64_t bits, int64_t bound) {
#ifdef __CUDA_ARCH__
  return __umul64hi(bits, bound);
#else
  return static_cast<int64_t>((static_cast<unsigned __int128>(bits) * bound) >> 64);
#endif
}

}  // namespace hubwarp
