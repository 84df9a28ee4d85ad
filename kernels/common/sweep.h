// Fused passes over the dense matrices around a convolution.
//
// A sweep's functor Op<T, V> is called once for each run of V columns of each row. It may add to
// kSums running sums for each column. The rows are divided into stripes, each with sums of its own
// that are then added up, so there are no atomics and results repeat.
//
// A fold's functor goes the other way: `add` puts each run into two sums for its row, or for its
// head of that row, and `finish` stores them.
#pragma once

#include "common/pack.h"

namespace hubwarp {

struct Sweep {
  int64_t rows;
  int width;
  int heads;        // equal parts of a row
  Element element;  // of the matrix that is read
  int vector;       // 1 or 4, dividing the width of a head
  int64_t stripes;
  float* sums;  // [stripes, kSums, width]

  static constexpr bool kReadsFeatures = false;  // which may be in fp16 or int8

  HW_INLINE int64_t offset(int64_t row, int column) const { return row * width + column; }
};

// Its sums are those of the columns.
struct ColumnTotalArgs : Sweep {
  const void* x;
};

template <class T, int V>
struct ColumnTotal : ColumnTotalArgs {
  static constexpr int kSums = 1;

  HW_INLINE void operator()(int64_t row, int column, float* sum) const {
    const auto given = Pack<T, V>::load(static_cast<const T*>(x) + offset(row, column));
    for (int j = 0; j < V; ++j) sum[j] += given[j];
  }
};

// A GPU folds and sweeps rows of up to this width in one pass, with a warp for each stripe.
constexpr int kWidestInOnePass = 512;

// Calls `visit` with a value of the element's type and the vector length as a constant.
template <class Args, class Visit>
void with_types(const Args& sweep, Visit visit) {
  const auto with_length = [&](auto element) {
    sweep.vector == 4 ? visit(element, std::integral_constant<int, 4>{})
                      : visit(element, std::integral_constant<int, 1>{});
  };
  if constexpr (Args::kReadsFeatures) {
    if (sweep.element == Element::kHalf) return with_length(Half{});
    if (sweep.element == Element::kInt8) return with_length(int8_t{});
  }
  sweep.element == Element::kBFloat16 ? with_length(BFloat16{}) : with_length(float{});
}

namespace cpu {
template <template <class, int> class Op, class Args>
void fold(const Args& args, int threads);

template <template <class, int> class Op, class Args>
void sweep(const Args& args, int threads);
}  // namespace cpu

namespace cuda {
template <template <class, int> class Op, class Args>
const char* fold(const Args& args, void* stream);

template <template <class, int> class Op, class Args>
const char* sweep(const Args& args, void* stream);

// Does a fold of whole rows, and then a sweep that reads the fold's results. So that those can stay
// in registers, the fold also gives them by `conclude`, and the sweep takes them by `after_fold`.
template <template <class, int> class Fold, template <class, int> class Op, class Args>
const char* fold_and_sweep(const Args& args, void* stream);

// Adds up a sweep's `sums`, of which each stripe has `count`.
const char* add_stripes(const float* sums, int64_t stripes, int count, float* out, void* stream);
}  // namespace cuda

}  // namespace hubwarp
