// relu(layer_norm(x + shift)) and its gradients, each a fold and then a sweep of common/sweep.h.
#pragma once

#include "common/sweep.h"

namespace hubwarp {

struct NormArgs : Sweep {
  const void* x;
  const float* parameters;  // [3, width]: the shift, and the norm's weight and bias
  float eps;
  float* moments;  // [rows, 2]: the mean, and 1 / the deviation
  void* out;       // in backward, the gradient of x
};

// The sums are the parameters' gradients.
struct NormGradArgs : NormArgs {
  const void* grad_out;
  float* grad_moments;  // [rows, 2]: the means of g and of g * standard, for g before the weight
};

template <class T, int V, class Args>
struct Normed : Args {
  struct Run {
    float standard[V], weight[V], value[V];  // value is before the ReLU
  };

  HW_INLINE Pack<T, V> columns(const void* matrix, int64_t row, int column) const {
    return Pack<T, V>::load(static_cast<const T*>(matrix) + this->offset(row, column));
  }

  HW_INLINE Pack<float, V> parameter(int which, int column) const {
    return Pack<float, V>::load(this->parameters + which * this->width + column);
  }

  HW_INLINE Run run(int64_t row, int column) const {
    const auto x = columns(this->x, row, column);
    const auto shift = parameter(0, column), weight = parameter(1, column);
    const auto bias = parameter(2, column);
    const auto moments = Pack<float, 2>::load(this->moments + 2 * row);
    Run run;
    for (int j = 0; j < V; ++j) {
      run.standard[j] = (x[j] + shift[j] - moments[0]) * moments[1];
      run.weight[j] = weight[j];
      run.value[j] = run.standard[j] * weight[j] + bias[j];
    }
    return run;
  }
};

// The sums are about the row's first value, so a large mean costs the variance no precision.
template <class T, int V>
struct Moments : Normed<T, V, NormArgs> {
  HW_INLINE float first(int64_t row) const {
    return widen(static_cast<const T*>(this->x)[this->offset(row, 0)]) + this->parameters[0];
  }

  HW_INLINE void add(int64_t row, int column, float* sum) const {
    const auto x = this->columns(this->x, row, column);
    const auto shift = this->parameter(0, column);
    const float origin = first(row);
    for (int j = 0; j < V; ++j) {
      const float value = x[j] + shift[j] - origin;
      sum[0] += value;
      sum[1] += value * value;
    }
  }

  HW_INLINE void finish(int64_t row, int, const float* sum) const {
    const float mean = sum[0] / this->width, variance = sum[1] / this->width - mean * mean;
    this->moments[2 * row] = first(row) + mean;
    this->moments[2 * row + 1] = 1 / sqrtf((variance < 0 ? 0 : variance) + this->eps);
  }
};

template <class T, int V>
struct Norm : Normed<T, V, NormArgs> {
  static constexpr int kSums = 0;

  HW_INLINE void operator()(int64_t row, int column, float*) const {
    auto run = this->run(row, column);
    for (float& value : run.value) value = value < 0 ? 0 : value;
    Pack<T, V>::store(static_cast<T*>(this->out) + this->offset(row, column), run.value);
  }
};

template <class T, int V>
struct GradMoments : Normed<T, V, NormGradArgs> {
  HW_INLINE void add(int64_t row, int column, float* sum) const {
    const auto run = this->run(row, column);
    const auto grad = this->columns(this->grad_out, row, column);
    for (int j = 0; j < V; ++j) {
      const float passed = grad[j] * (run.value[j] > 0 ? run.weight[j] : 0);
      sum[0] += passed;
      sum[1] += passed * run.standard[j];
    }
  }

  HW_INLINE void finish(int64_t row, int, const float* sum) const {
    for (int k = 0; k < 2; ++k) this->grad_moments[2 * row + k] = sum[k] / this->width;
  }
};

template <class T, int V>
struct NormGrad : Normed<T, V, NormGradArgs> {
  static constexpr int kSums = 3;

  HW_INLINE void operator()(int64_t row, int column, float* sum) const {
    const auto run = this->run(row, column);
    const auto grad = this->columns(this->grad_out, row, column);
    const auto means = Pack<float, 2>::load(this->grad_moments + 2 * row);
    const float inverse = this->moments[2 * row + 1];
    float values[V];
    for (int j = 0; j < V; ++j) {
      const float passed = grad[j] * (run.value[j] > 0);
      values[j] = inverse * (passed * run.weight[j] - means[0] - run.standard[j] * means[1]);
      sum[j] += values[j];
      sum[V + j] += passed * run.standard[j];
      sum[2 * V + j] += passed;
    }
    Pack<T, V>::store(static_cast<T*>(this->out) + this->offset(row, column), values);
  }
};

}  // namespace hubwarp
