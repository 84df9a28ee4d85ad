// What follows a convolution, dropout(activation(norm(x + shift))), and its gradients, as functors
// of common/sweep.h. Backward computes the values and the draws again, so it keeps only x.
#pragma once

#include "common/random.h"
#include "common/sweep.h"

namespace hubwarp {

enum class Norm { kNone, kLayer, kBatch };
enum class Activation { kIdentity, kRelu, kGelu, kElu, kLeakyRelu };

struct EpilogueArgs : Sweep {
  const void* x;
  const float* shift;  // [width], or null
  Norm norm;
  const float* weight;  // [width], of a norm
  const float* bias;
  float eps;
  // The mean of x + shift, and 1 / its deviation: [rows, 2] for a layer norm, and [2, width] for a
  // batch norm.
  float* moments;
  const int64_t* live;  // the first rows, which alone a batch norm counts; or null, for all
  Activation activation;
  const int64_t* key;  // An element's fate follows from the key and its place alone.
  uint32_t dropped;    // of 65,536
  void* out;           // in backward, the gradient of x

  HW_INLINE int64_t live_rows() const { return live && *live < rows ? *live : rows; }
  HW_INLINE float kept_scale() const { return 65536.f / (65536 - dropped); }
};

// Turns the sums of `ColumnSums` into the moments, and moves the running statistics towards them.
struct ColumnMomentsArgs : EpilogueArgs {
  int64_t all_rows;     // of x; the sweep itself has one
  const float* totals;  // [2, width]
  float* running_mean;  // [width], or null
  float* running_var;
  const int64_t* batches;  // counted so far, this one included
  float momentum;          // negative for the plain mean over the batches
};

struct EpilogueGradArgs : EpilogueArgs {
  const void* grad_out;
  // With g the gradient of the standardized values, a layer norm's [rows, 2] means of g and of
  // g * standard. Or a batch norm's [2, width] gradients of its weight and bias.
  float* grad_moments;
};

template <class T, int V, Norm kNorm, class Args>
struct Epilogue : Args {
  struct Run {
    float standard[V], gain[V], value[V];  // gain is d value / d x, with the moments held fixed
  };

  struct Input {
    Pack<T, V> x;
    Pack<float, 2> moments;  // of a layer norm
  };

  HW_INLINE Pack<T, V> columns(const void* matrix, int64_t row, int column) const {
    return Pack<T, V>::load(static_cast<const T*>(matrix) + this->offset(row, column));
  }

  static HW_INLINE Pack<float, V> entries(const float* vector, int column) {
    return Pack<float, V>::load(vector + column);
  }

  HW_INLINE void store(int64_t row, int column, const float* values) const {
    Pack<T, V>::store(static_cast<T*>(this->out) + this->offset(row, column), values);
  }

  HW_INLINE float shift_at(int column) const { return this->shift ? this->shift[column] : 0; }

  HW_INLINE void shifted(const Input& input, int column, float* values) const {
    HW_SIMD
    for (int j = 0; j < V; ++j) values[j] = input.x[j];
    if (!this->shift) return;
    const auto shift = entries(this->shift, column);
    HW_SIMD
    for (int j = 0; j < V; ++j) values[j] += shift[j];
  }

  HW_INLINE Input read(int64_t row, int column) const {
    Input input{columns(this->x, row, column), {}};
    if constexpr (kNorm == Norm::kLayer) {
      input.moments = Pack<float, 2>::load(this->moments + 2 * row);
    }
    return input;
  }

  // The values that reach the activation.
  HW_INLINE Run normed(const Input& input, int column) const {
    Run run;
    shifted(input, column, run.value);
    if constexpr (kNorm != Norm::kNone) {
      const auto weight = entries(this->weight, column), bias = entries(this->bias, column);
      float mean[V], inverse[V];
      if constexpr (kNorm == Norm::kLayer) {
        for (int j = 0; j < V; ++j) mean[j] = input.moments[0], inverse[j] = input.moments[1];
      } else {
        const auto means = entries(this->moments, column);
        const auto inverses = entries(this->moments + this->width, column);
        for (int j = 0; j < V; ++j) mean[j] = means[j], inverse[j] = inverses[j];
      }
      HW_SIMD
      for (int j = 0; j < V; ++j) {
        run.standard[j] = (run.value[j] - mean[j]) * inverse[j];
        run.gain[j] = inverse[j] * weight[j];
        run.value[j] = run.standard[j] * weight[j] + bias[j];
      }
    }
    return run;
  }

  HW_INLINE Run normed(int64_t row, int column) const { return normed(read(row, column), column); }

  // What dropout multiplies by. It reads no row, so it is found while the row is on its way.
  HW_INLINE void draw(int64_t row, int column, float* factors) const {
    constexpr int kAtOnce = V < 4 ? V : 4;
    const float scale = this->kept_scale();
    uint16_t draws[V];
    for (int first = 0; first < V; first += kAtOnce) {
      const int64_t at = this->offset(row, column + first);
      const int skipped = V < 4 ? 16 * (at & 3) : 0;
      const uint64_t bits = this->dropped ? derive(*this->key, at >> 2) >> skipped : 0;
      for (int j = 0; j < kAtOnce; ++j) draws[first + j] = bits >> 16 * j;
    }
    HW_SIMD
    for (int j = 0; j < V; ++j) factors[j] = draws[j] < this->dropped ? 0 : scale;
  }

  // The whole epilogue. Under a batch norm, rows that are not live become zeros.
  HW_INLINE Run output(const Input& input, int64_t row, int column) const {
    float factors[V];
    draw(row, column, factors);
    auto run = normed(input, column);
    activate(run.value);
    HW_SIMD
    for (int j = 0; j < V; ++j) run.value[j] *= factors[j];
    if (kNorm == Norm::kBatch && row >= this->live_rows()) {
      for (float& value : run.value) value = 0;
    }
    return run;
  }

  // NaN stays NaN, so that a diverging run is seen.
  HW_INLINE void activate(float* v) const {
    if (this->activation == Activation::kRelu) {
      HW_SIMD
      for (int j = 0; j < V; ++j) v[j] = v[j] < 0 ? 0 : v[j];
    } else if (this->activation == Activation::kLeakyRelu) {
      for (int j = 0; j < V; ++j) v[j] = v[j] < 0 ? kLeak * v[j] : v[j];
    } else if (this->activation == Activation::kElu) {
      for (int j = 0; j < V; ++j) v[j] = v[j] < 0 ? expm1f(v[j]) : v[j];
    } else if (this->activation == Activation::kGelu) {
      for (int j = 0; j < V; ++j) v[j] *= normal_below(v[j]);
    }
  }

  // The gradient of the values `v` that reach the activation.
  HW_INLINE void pass_back(int64_t row, int column, const float* v, float* grad) const {
    const auto given = columns(this->grad_out, row, column);
    draw(row, column, grad);
    HW_SIMD
    for (int j = 0; j < V; ++j) grad[j] *= given[j];
    if (this->activation == Activation::kRelu) {
      HW_SIMD
      for (int j = 0; j < V; ++j) grad[j] = v[j] > 0 ? grad[j] : 0;
    } else if (this->activation == Activation::kLeakyRelu) {
      for (int j = 0; j < V; ++j) grad[j] *= v[j] > 0 ? 1 : kLeak;
    } else if (this->activation == Activation::kElu) {
      for (int j = 0; j < V; ++j) grad[j] *= v[j] > 0 ? 1 : expf(v[j]);
    } else if (this->activation == Activation::kGelu) {
      for (int j = 0; j < V; ++j) grad[j] *= normal_below(v[j]) + v[j] * normal_density(v[j]);
    }
  }

  static constexpr float kLeak = 0.01f;
  static HW_INLINE float normal_below(float v) { return 0.5f + 0.5f * erff(v * 0.70710678f); }
  static HW_INLINE float normal_density(float v) { return 0.39894228f * expf(-0.5f * v * v); }
};

template <class T, int V, Norm kNorm>
struct Forward : Epilogue<T, V, kNorm, EpilogueArgs> {
  static constexpr int kSums = 0;

  HW_INLINE void operator()(int64_t row, int column, float*) const {
    this->store(row, column, this->output(this->read(row, column), row, column).value);
  }
};

template <class T, int V>
struct Activate : Forward<T, V, Norm::kNone> {};
template <class T, int V>
struct BatchNorm : Forward<T, V, Norm::kBatch> {};

template <class T, int V>
struct LayerNorm : Forward<T, V, Norm::kLayer> {
  HW_INLINE void after_fold(int64_t row, int column, const float* moments, float*) const {
    const typename LayerNorm::Input input{this->columns(this->x, row, column),
                                          Pack<float, 2>::load(moments)};
    this->store(row, column, this->output(input, row, column).value);
  }
};

// The sums are the gradient of the shift.
template <class T, int V>
struct ActivateGrad : Epilogue<T, V, Norm::kNone, EpilogueGradArgs> {
  static constexpr int kSums = 1;

  HW_INLINE void operator()(int64_t row, int column, float* sum) const {
    float grad[V];
    this->pass_back(row, column, this->normed(row, column).value, grad);
    for (int j = 0; j < V; ++j) sum[j] += grad[j];
    this->store(row, column, grad);
  }
};

// The same for a ReLU, with its output as x: that shows what was kept, so nothing is drawn again.
template <class T, int V>
struct ReluGrad : Epilogue<T, V, Norm::kNone, EpilogueGradArgs> {
  static constexpr int kSums = 1;

  HW_INLINE void operator()(int64_t row, int column, float* sum) const {
    const auto kept = this->columns(this->x, row, column);
    const auto given = this->columns(this->grad_out, row, column);
    const float scale = this->kept_scale();
    float grad[V];
    HW_SIMD
    for (int j = 0; j < V; ++j) sum[j] += grad[j] = given[j] * (kept[j] > 0 ? scale : 0);
    this->store(row, column, grad);
  }
};

// The sums are about the row's first value, so a large mean costs the variance no precision.
template <class T, int V>
struct RowMoments : Epilogue<T, V, Norm::kLayer, EpilogueArgs> {
  HW_INLINE float first(int64_t row) const {
    return widen(static_cast<const T*>(this->x)[this->offset(row, 0)]) + this->shift_at(0);
  }

  HW_INLINE void add(int64_t row, int column, float* sum) const {
    float values[V];
    this->shifted({this->columns(this->x, row, column), {}}, column, values);
    const float origin = first(row);
    for (int j = 0; j < V; ++j) {
      const float value = values[j] - origin;
      sum[0] += value;
      sum[1] += value * value;
    }
  }

  HW_INLINE void conclude(int64_t row, const float* sum, float* result) const {
    const float mean = sum[0] / this->width, variance = sum[1] / this->width - mean * mean;
    result[0] = first(row) + mean;
    result[1] = 1 / sqrtf((variance < 0 ? 0 : variance) + this->eps);
  }

  HW_INLINE void finish(int64_t row, int, const float* sum) const {
    conclude(row, sum, this->moments + 2 * row);
  }
};

template <class T, int V>
struct RowGradMoments : Epilogue<T, V, Norm::kLayer, EpilogueGradArgs> {
  HW_INLINE void add(int64_t row, int column, float* sum) const {
    const auto run = this->normed(row, column);
    const auto weight = this->entries(this->weight, column);
    float grad[V];
    this->pass_back(row, column, run.value, grad);
    for (int j = 0; j < V; ++j) {
      sum[0] += grad[j] * weight[j];
      sum[1] += grad[j] * weight[j] * run.standard[j];
    }
  }

  HW_INLINE void conclude(int64_t, const float* sum, float* result) const {
    for (int k = 0; k < 2; ++k) result[k] = sum[k] / this->width;
  }

  HW_INLINE void finish(int64_t row, int, const float* sum) const {
    conclude(row, sum, this->grad_moments + 2 * row);
  }
};

// The sums are the gradients of the shift, the weight and the bias.
template <class T, int V>
struct LayerNormGrad : Epilogue<T, V, Norm::kLayer, EpilogueGradArgs> {
  static constexpr int kSums = 3;

  HW_INLINE void operator()(int64_t row, int column, float* sum) const {
    after_fold(row, column, this->grad_moments + 2 * row, sum);
  }

  HW_INLINE void after_fold(int64_t row, int column, const float* of_row, float* sum) const {
    const auto run = this->normed(row, column);
    const auto means = Pack<float, 2>::load(of_row);
    const float inverse = this->moments[2 * row + 1];
    float grad[V], grad_x[V];
    this->pass_back(row, column, run.value, grad);
    HW_SIMD
    for (int j = 0; j < V; ++j) {
      grad_x[j] = grad[j] * run.gain[j] - inverse * (means[0] + run.standard[j] * means[1]);
      sum[j] += grad_x[j];
      sum[V + j] += grad[j] * run.standard[j];
      sum[2 * V + j] += grad[j];
    }
    this->store(row, column, grad_x);
  }
};

// The live rows' sums and sums of squares, about the first row as in `RowMoments`.
template <class T, int V>
struct ColumnSums : Epilogue<T, V, Norm::kBatch, EpilogueArgs> {
  static constexpr int kSums = 2;

  HW_INLINE void operator()(int64_t row, int column, float* sum) const {
    if (row >= this->live_rows()) return;
    const auto x = this->columns(this->x, row, column), origin = this->columns(this->x, 0, column);
    HW_SIMD
    for (int j = 0; j < V; ++j) {
      const float value = x[j] - origin[j];
      sum[j] += value;
      sum[V + j] += value * value;
    }
  }
};

// A sweep of one row. Fewer than two live rows have no variance, and leave the statistics alone.
template <class T, int V>
struct ColumnMoments : Epilogue<T, V, Norm::kBatch, ColumnMomentsArgs> {
  static constexpr int kSums = 0;

  HW_INLINE void operator()(int64_t, int column, float*) const {
    const int64_t counted =
        this->live && *this->live < this->all_rows ? *this->live : this->all_rows;
    const float count = counted > 0 ? counted : 1;
    const auto origin = this->columns(this->x, 0, column);
    for (int j = 0, at = column; j < V; ++j, ++at) {
      const float about = this->totals[at] / count, mean = origin[j] + this->shift_at(at) + about;
      const float spread = this->totals[this->width + at] / count - about * about;
      const float variance = spread < 0 ? 0 : spread;
      this->moments[at] = mean;
      this->moments[this->width + at] = 1 / sqrtf(variance + this->eps);
      if (!this->running_mean || count < 2) continue;
      const float step = this->momentum < 0 ? 1.f / *this->batches : this->momentum;
      this->running_mean[at] += step * (mean - this->running_mean[at]);
      this->running_var[at] += step * (variance * count / (count - 1) - this->running_var[at]);
    }
  }
};

// The sums are the gradients of the weight and the bias.
template <class T, int V>
struct ColumnGradSums : Epilogue<T, V, Norm::kBatch, EpilogueGradArgs> {
  static constexpr int kSums = 2;

  HW_INLINE void operator()(int64_t row, int column, float* sum) const {
    if (row >= this->live_rows()) return;
    const auto run = this->normed(row, column);
    float grad[V];
    this->pass_back(row, column, run.value, grad);
    HW_SIMD
    for (int j = 0; j < V; ++j) {
      sum[j] += grad[j] * run.standard[j];
      sum[V + j] += grad[j];
    }
  }
};

template <class T, int V>
struct BatchNormGrad : Epilogue<T, V, Norm::kBatch, EpilogueGradArgs> {
  static constexpr int kSums = 0;

  HW_INLINE void operator()(int64_t row, int column, float*) const {
    float grad[V] = {};
    if (const int64_t count = this->live_rows(); row < count) {
      const auto run = this->normed(row, column);
      const auto of_weight = this->entries(this->grad_moments, column);
      const auto of_bias = this->entries(this->grad_moments + this->width, column);
      const float share = 1.f / count;
      this->pass_back(row, column, run.value, grad);
      HW_SIMD
      for (int j = 0; j < V; ++j) {
        grad[j] = run.gain[j] * (grad[j] - share * (of_bias[j] + run.standard[j] * of_weight[j]));
      }
    }
    this->store(row, column, grad);
  }
};

}  // namespace hubwarp
