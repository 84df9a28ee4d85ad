// Collecting scattered rows, as a functor of common/sweep.h.
#pragma once

#include "common/decoder.h"
#include "common/sweep.h"

namespace hubwarp {

// out[i] = the row at addresses[i].
struct CollectArgs : Sweep {
  const int64_t* addresses;
  const float* scales;  // of int8 rows, as `Decoder` reads them
  void* out;
  bool out_bf16;

  static constexpr bool kReadsFeatures = true;
};

template <class T, int V>
struct Collect : CollectArgs {
  static constexpr int kSums = 0;

  HW_INLINE void operator()(int64_t row, int column, float*) const {
    const auto x = Pack<T, V>::load_global(reinterpret_cast<const T*>(addresses[row]) + column);
    const auto decode = Decoder<T, V>::at(scales, width, column);
    float values[V];
    for (int j = 0; j < V; ++j) values[j] = decode(x)[j];
    store_as<V>(out_bf16, out, offset(row, column), values);
  }
};

}  // namespace hubwarp
