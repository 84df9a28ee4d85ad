// The dense passes of GAT, as functors of common/sweep.h.
#pragma once

#include "common/sweep.h"

namespace hubwarp {

// GAT's scores: each head of a row, times that head of a vector. All rows are sources, and the
// first are targets too. `scores` holds the sources' and then the targets'.
struct ScoreArgs : Sweep {
  const void* x;
  int64_t targets;
  const float* source_vector;  // [width]
  const float* target_vector;
  float* scores;  // [rows + targets, heads]
};

template <class T, int V>
struct Score : ScoreArgs {
  HW_INLINE void add(int64_t row, int column, float* sum) const {
    const auto given = Pack<T, V>::load(static_cast<const T*>(x) + offset(row, column));
    for (int j = 0; j < V; ++j) {
      sum[0] += given[j] * source_vector[column + j];
      sum[1] += given[j] * target_vector[column + j];
    }
  }

  HW_INLINE void finish(int64_t row, int head, const float* sum) const {
    scores[row * heads + head] = sum[0];
    if (row < targets) scores[(rows + row) * heads + head] = sum[1];
  }
};

// The sum of each head of each row.
struct HeadSumArgs : Sweep {
  const void* x;
  float* out;  // [rows, heads]
};

template <class T, int V>
struct HeadSum : HeadSumArgs {
  HW_INLINE void add(int64_t row, int column, float* sum) const {
    const auto given = Pack<T, V>::load(static_cast<const T*>(x) + offset(row, column));
    for (int j = 0; j < V; ++j) sum[0] += given[j];
  }

  HW_INLINE void finish(int64_t row, int head, const float* sum) const {
    out[row * heads + head] = sum[0];
  }
};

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

}  // namespace hubwarp
