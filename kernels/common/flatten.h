// Laying matrices of any strides end to end, as a functor of common/sweep.h over one long row.
#pragma once

#include "common/sweep.h"

namespace hubwarp {

struct StridedMatrix {
  const float* at;
  int columns, row_stride, column_stride;
  int first;  // its place in the output
};

struct FlattenArgs : Sweep {
  static constexpr int kMost = 64;

  float* out;
  int count;
  StridedMatrix matrices[kMost];
};

template <class T, int V>
struct Flatten : FlattenArgs {
  static constexpr int kSums = 0;

  HW_INLINE void operator()(int64_t, int column, float*) const {
    for (int place = column; place < column + V; ++place) {
      int index = 0;
      for (int step = kMost / 2; step > 0; step /= 2) {
        if (index + step < count && matrices[index + step].first <= place) index += step;
      }
      const StridedMatrix from = matrices[index];
      const int row = (place - from.first) / from.columns;
      const int within = (place - from.first) % from.columns;
      out[place] = from.at[int64_t{row} * from.row_stride + int64_t{within} * from.column_stride];
    }
  }
};

}  // namespace hubwarp
