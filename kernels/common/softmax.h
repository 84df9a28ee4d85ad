// The running softmax and the dropout that all kinds of attention share.
#pragma once

#include <cfloat>

#include "common/random.h"

namespace hubwarp {

// The helpers spell out their rounding on the GPU, since the three passes must agree to the bit.
HW_INLINE float leaky_relu(float score, float slope) {
#ifdef __CUDA_ARCH__
  return score > 0 ? score : __fmul_rn(score, slope);
#else
  return score > 0 ? score : score * slope;
#endif
}

HW_INLINE float exp_of_negative(float value) {
#ifdef __CUDA_ARCH__
  return __expf(value);
#else
  return std::exp(value);
#endif
}

HW_INLINE float multiply_add(float a, float b, float sum) {
#ifdef __CUDA_ARCH__
  return __fmaf_rn(a, b, sum);
#else
  return sum + a * b;
#endif
}

// A sum of V columns under a softmax, of which the largest score is not yet known.
template <int V>
struct RunningSoftmax {
  float largest, total, sum[V];  // both sums are of terms scaled by exp(score - largest)

  static HW_INLINE RunningSoftmax empty() { return {-FLT_MAX, 0, {}}; }

  // Joins terms that are relative to `score`. Only one side needs scaling, so it takes one exp.
  template <class Values>
  HW_INLINE void join(float score, float their_total, float factor, const Values& values) {
    const float shrink = exp_of_negative(-fabsf(score - largest));
    const bool leads = score > largest;
    const float ours = leads ? shrink : 1, theirs = leads ? 1 : shrink;
    largest = leads ? score : largest;
    total = total * ours + their_total * theirs;
    for (int j = 0; j < V; ++j) sum[j] = sum[j] * ours + values[j] * (theirs * factor);
  }

  HW_INLINE void merge(const RunningSoftmax& other) {
    join(other.largest, other.total, 1, other.sum);
  }

  // Makes `sum` the result, and returns 1 / total, or 0 without terms.
  HW_INLINE float normalize() {
    const float inverse = total == 0 ? 0 : 1 / total;
    for (int j = 0; j < V; ++j) sum[j] *= inverse;
    return inverse;
  }
};

struct EdgeDropout {
  float rate;
  const int64_t* seed;  // on the device, so that a captured call draws anew; null without dropout

  HW_INLINE uint64_t key(int head) const { return seed ? derive(*seed, head) : 0; }

  HW_INLINE float factor(uint64_t key, int64_t edge) const {
    if (!seed) return 1;
    const float draw = static_cast<uint32_t>(derive(key, edge) >> 40) * 0x1p-24f;
    return draw < rate ? 0 : 1 / (1 - rate);
  }

  // The number under which an added loop draws.
  static HW_INLINE int64_t loop_of(int row) { return -1 - int64_t{row}; }
};

// Each edge's place in the forward graph, for a pass over the transposed one to drop the same.
struct ForwardEdges {
  const void* ids;
  bool wide;  // int64, not int32

  HW_INLINE int64_t of(int64_t edge) const {
    if (edge < 0) return edge;
    return wide ? static_cast<const int64_t*>(ids)[edge] : static_cast<const int32_t*>(ids)[edge];
  }
};

}  // namespace hubwarp
