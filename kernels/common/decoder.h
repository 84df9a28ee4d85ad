// Reading the values of stored feature rows, which may be int8 codes.
#pragma once

#include "common/pack.h"

namespace hubwarp {

// Gives the values of V columns. A float of any size stands for itself.
template <class T, int V>
struct Decoder {
  static HW_INLINE Decoder at(const float* /* scales */, int /* width */, int /* column */) {
    return {};
  }
  HW_INLINE const Pack<T, V>& operator()(const Pack<T, V>& stored) const { return stored; }
};

// `scales` is [2, width]: each column's step, and then the value of its code 0. The step is a power
// of two that divides that value, so decoding is exact, and equal on all devices.
template <int V>
struct Decoder<int8_t, V> {
  Pack<float, V> step, centre;

  struct Values {
    const Decoder& decoder;
    const Pack<int8_t, V>& codes;

    HW_INLINE float operator[](int j) const {
      return codes[j] * decoder.step[j] + decoder.centre[j];
    }
  };

  static HW_INLINE Decoder at(const float* scales, int width, int column) {
    return {Pack<float, V>::load(scales + column), Pack<float, V>::load(scales + width + column)};
  }
  HW_INLINE Values operator()(const Pack<int8_t, V>& codes) const { return {*this, codes}; }
};

}  // namespace hubwarp
