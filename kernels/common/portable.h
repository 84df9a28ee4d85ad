// Spelling for code that both the C++ compiler and nvcc build.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstring>

#ifdef __CUDACC__
#define HW_INLINE __host__ __device__ __forceinline__
#define HW_LAMBDA [=] __device__
#define HW_SIMD
#else
#define HW_INLINE inline __attribute__((always_inline))
#define HW_LAMBDA [=]
// GCC unrolls a short loop before it tries to vectorize it, and then often fails to.
#define HW_SIMD _Pragma("omp simd")
#endif
