// Collecting rows, and the activation, as functors of common/sweep.h.
#pragma once

#include "common/random.h"
#include "common/sweep.h"

namespace hubwarp {

// out[i] = the row at addresses[i].
struct CollectArgs : Sweep {
  const int64_t* addresses;
  void* out;
  bool out_bf16;

  static constexpr bool kTakesHalf = true;
};

template <class T, int V>
struct Collect : CollectArgs {
  static constexpr int kSums = 0;

  HW_INLINE void operator()(int64_t row, int column, float*) const {
    const auto x = Pack<T, V>::load_global(reinterpret_cast<const T*>(addresses[row]) + column);
    float values[V];
    for (int j = 0; j < V; ++j) values[j] = x[j];
    store_as<V>(out_bf16, out, offset(row, column), values);
  }
};

// out = dropout(relu(x + bias)). An element's fate follows from the key and its place alone.
struct ActivateArgs : Sweep {
  const void* x;
  const float* bias;
  void* out;
  const int64_t* key;
  uint32_t dropped;  // of 65,536
  float scale;
};

template <class T, int V>
struct Activate : ActivateArgs {
  static constexpr int kSums = 0;

  HW_INLINE void operator()(int64_t row, int column, float*) const {
    const int64_t at = offset(row, column);
    const uint64_t bits = derive(*key, at >> 2) >> 16 * (at & 3);
    const uint16_t draws[] = {uint16_t(bits), uint16_t(bits >> 16), uint16_t(bits >> 32),
                              uint16_t(bits >> 48)};
    const auto given = Pack<T, V>::load(static_cast<const T*>(x) + at);
    float values[V];
    HW_SIMD
    for (int j = 0; j < V; ++j) {
      const float value = given[j] + bias[column + j];
      // NaN stays NaN, so that a diverging run is seen.
      values[j] = (value < 0 ? 0 : value) * (draws[j] < dropped ? 0 : scale);
    }
    Pack<T, V>::store(static_cast<T*>(out) + at, values);
  }
};

// The sums are the gradient of the bias.
struct ActivateGradArgs : Sweep {
  const void* out;
  const void* grad_out;
  void* grad_x;
  float scale;
};

template <class T, int V>
struct ActivateGrad : ActivateGradArgs {
  static constexpr int kSums = 1;

  HW_INLINE void operator()(int64_t row, int column, float* sum) const {
    const int64_t at = offset(row, column);
    const auto kept = Pack<T, V>::load(static_cast<const T*>(out) + at);
    const auto grad = Pack<T, V>::load(static_cast<const T*>(grad_out) + at);
    float values[V];
    HW_SIMD
    for (int j = 0; j < V; ++j) sum[j] += values[j] = grad[j] * (kept[j] > 0 ? scale : 0);
    Pack<T, V>::store(static_cast<T*>(grad_x) + at, values);
  }
};

}  // namespace hubwarp
