// Fused passes over the dense matrices around a convolution.
//
// A sweep's functor Op<T, V> is called once for each run of V columns of each row. It may add to
// kSums running sums for each column. The rows are divided into stripes, each with sums of its own
// that the caller adds up, so there are no atomics and results repeat.
#pragma once

#include "common/pack.h"
#include "common/random.h"

namespace hubwarp {

struct Sweep {
  int64_t rows;
  int width;
  Element element;  // of the matrix that is read
  int vector;       // 1 or 4, dividing the width; with heads, that of a head
  int64_t stripes;
  float* sums;  // [stripes, kSums, width]

  HW_INLINE int64_t offset(int64_t row, int column) const { return row * width + column; }
};

// out[i] = the row at addresses[i].
struct CollectArgs : Sweep {
  const int64_t* addresses;
  void* out;
  bool out_bf16;
};

template <class T, int V>
struct Collect : CollectArgs {
  static constexpr int kSums = 0;

  HW_INLINE void operator()(int64_t row, int column, float*) const {
    const auto x = Pack<T, V>::load(reinterpret_cast<const T*>(addresses[row]) + column);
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

// GAT's scores: each head of a row, times that head of a vector. All rows are sources, and the
// first are targets too. `scores` holds the sources' and then the targets'.
struct ScoreArgs : Sweep {
  const void* x;
  int heads;
  int64_t targets;
  const float* source_vector;  // [width]
  const float* target_vector;
  float* scores;  // [rows + targets, heads]
};

// The share of every `lanes`-th run of one head.
template <class T, int V>
HW_INLINE void score_part(const ScoreArgs& args, int64_t row, int head, int lane, int lanes,
                          float& source, float& target) {
  const int each = args.width / args.heads;
  for (int column = head * each + lane * V; column < (head + 1) * each; column += lanes * V) {
    const auto x = Pack<T, V>::load(static_cast<const T*>(args.x) + args.offset(row, column));
    for (int j = 0; j < V; ++j) {
      source += x[j] * args.source_vector[column + j];
      target += x[j] * args.target_vector[column + j];
    }
  }
}

HW_INLINE void store_scores(const ScoreArgs& args, int64_t row, int head, float source,
                            float target) {
  args.scores[row * args.heads + head] = source;
  if (row < args.targets) args.scores[(args.rows + row) * args.heads + head] = target;
}

// `scores` holds their gradients. It adds to grad_x, and the sums are the two vectors' gradients.
struct ScoreGradArgs : ScoreArgs {
  void* grad_x;
};

template <class T, int V>
struct ScoreGrad : ScoreGradArgs {
  static constexpr int kSums = 2;

  HW_INLINE void operator()(int64_t row, int column, float* sum) const {
    const int head = column / (width / heads);
    const float source = scores[row * heads + head];
    const float target = row < targets ? scores[(rows + row) * heads + head] : 0;
    T* at = static_cast<T*>(grad_x) + offset(row, column);
    const auto given = Pack<T, V>::load(static_cast<const T*>(x) + offset(row, column));
    const auto grad = Pack<T, V>::load(at);
    float values[V];
    for (int j = 0; j < V; ++j) {
      values[j] = grad[j] + source * source_vector[column + j] + target * target_vector[column + j];
      sum[j] += source * given[j];
      sum[V + j] += target * given[j];
    }
    Pack<T, V>::store(at, values);
  }
};

// Calls `visit` with a value of the element's type and the vector length as a constant.
template <bool kTakesHalf, class Visit>
void with_types(const Sweep& sweep, Visit visit) {
  const auto with_length = [&](auto element) {
    sweep.vector == 4 ? visit(element, std::integral_constant<int, 4>{})
                      : visit(element, std::integral_constant<int, 1>{});
  };
  if constexpr (kTakesHalf) {
    if (sweep.element == Element::kHalf) return with_length(Half{});
  }
  sweep.element == Element::kBFloat16 ? with_length(BFloat16{}) : with_length(float{});
}

namespace cpu {
void score(const ScoreArgs& args, int threads);

template <template <class, int> class Op, class Args>
void sweep(const Args& args, int threads);
}  // namespace cpu

namespace cuda {
const char* score(const ScoreArgs& args, void* stream);

template <template <class, int> class Op, class Args>
const char* sweep(const Args& args, void* stream);
}  // namespace cuda

}  // namespace hubwarp
