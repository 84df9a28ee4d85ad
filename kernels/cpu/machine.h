// What the CPU kernels ask of the processor and the system.
#pragma once

#include <sys/mman.h>

#include <cstdint>

namespace hubwarp::cpu {

// A hot loop is compiled twice, and chosen at run time, so one build suits every x86-64.
#ifdef __x86_64__
#define HW_AVX2 __attribute__((target("avx2")))
inline bool has_avx2() { return __builtin_cpu_supports("avx2"); }
#else
#define HW_AVX2
inline bool has_avx2() { return false; }
#endif

// A large output is fresh memory, and faulting it in 4 KiB at a time costs as much as the sums.
inline void ask_for_huge_pages([[maybe_unused]] const void* begin,
                               [[maybe_unused]] const void* end) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kPage = 2 << 20;
  const uintptr_t first = (reinterpret_cast<uintptr_t>(begin) + kPage - 1) & ~(kPage - 1);
  const uintptr_t last = reinterpret_cast<uintptr_t>(end) & ~(kPage - 1);
  if (last > first + kPage) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

}  // namespace hubwarp::cpu
