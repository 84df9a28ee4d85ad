// Element types, and runs of V elements that move in one load or store.
#pragma once

#include <type_traits>

#include "common/portable.h"

#if defined(__SSE__) && !defined(__CUDACC__)
#include <xmmintrin.h>
#endif

namespace hubwarp {

struct BFloat16 {
  uint16_t bits;
};

// IEEE binary16, only ever read.
struct Half {
  uint16_t bits;
};

enum class Element { kFloat, kBFloat16, kHalf, kInt8 };

HW_INLINE float widen(float value) { return value; }

HW_INLINE float widen(int8_t code) { return code; }

// Moved into a float's fields, the value is too small by the difference of the exponents' biases.
HW_INLINE float widen(Half value) {
  const uint32_t bits = (value.bits & 0x8000u) << 16 | (value.bits & 0x7fffu) << 13;
  const uint32_t special = (value.bits & 0x7c00u) == 0x7c00u ? 0x7f800000u : 0;  // inf and NaN
  const uint32_t all = bits | special;
  float small;
  memcpy(&small, &all, sizeof small);
  return small * 0x1p112f;
}

HW_INLINE float widen(BFloat16 value) {
  const uint32_t bits = static_cast<uint32_t>(value.bits) << 16;
  float wide;
  memcpy(&wide, &bits, sizeof wide);
  return wide;
}

HW_INLINE void narrow(float value, float& out) { out = value; }

// Rounds to nearest, ties to even.
HW_INLINE void narrow(float value, BFloat16& out) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  out.bits = value != value ? 0x7fc0 : (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
}

#ifdef __CUDACC__
// A copy of the whole pack, so that the load is issued long before the first use.
template <class T, int V>
struct alignas(sizeof(T) * V < 16 ? sizeof(T) * V : 16) Pack {
  T items[V];

  static HW_INLINE Pack load(const T* at) { return *reinterpret_cast<const Pack*>(at); }
  // For an address made from an integer, of which the compiler would assume nothing.
  static HW_INLINE Pack load_global(const T* at) {
#ifdef __CUDA_ARCH__
    __builtin_assume(__isGlobal(at));
#endif
    return load(at);
  }
  static HW_INLINE void store(T* at, const float* values) {
    Pack pack;
#pragma unroll
    for (int j = 0; j < V; ++j) narrow(values[j], pack.items[j]);
    *reinterpret_cast<Pack*>(at) = pack;
  }
  static HW_INLINE void stream(T* at, const float* values) { store(at, values); }
  HW_INLINE float operator[](int j) const { return widen(items[j]); }
};
#else
// A view: the compiler turns loops over it into vector loads, which need no alignment.
template <class T, int V>
struct Pack {
  const T* items;

  static HW_INLINE Pack load(const T* at) { return {at}; }
  static HW_INLINE Pack load_global(const T* at) { return {at}; }
  static HW_INLINE void store(T* at, const float* values) {
    for (int j = 0; j < V; ++j) narrow(values[j], at[j]);
  }
  // Writes whole, aligned cache lines without reading them first, where the CPU can.
  static HW_INLINE void stream(T* at, const float* values) {
#ifdef __SSE__
    if constexpr (std::is_same_v<T, float> && V % 16 == 0) {
      for (int j = 0; j < V; j += 4) _mm_stream_ps(at + j, _mm_loadu_ps(values + j));
      return;
    }
#endif
    store(at, values);
  }
  HW_INLINE float operator[](int j) const { return widen(items[j]); }
};
#endif

// Stores at an element's offset in a matrix whose type is known only at run time.
template <int V>
HW_INLINE void store_as(bool bf16, void* matrix, int64_t offset, const float* values) {
  bf16 ? Pack<BFloat16, V>::store(static_cast<BFloat16*>(matrix) + offset, values)
       : Pack<float, V>::store(static_cast<float*>(matrix) + offset, values);
}

}  // namespace hubwarp
