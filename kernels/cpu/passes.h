// The passes of cuda/passes.cuh on one CPU thread, where an atomic is a plain operation.
#pragma once

#include <algorithm>
#include <numeric>

#include "common/portable.h"

namespace hubwarp::cpu {

struct Passes {
  template <class Body>
  void each(int64_t count, Body body) {
    for (int64_t i = 0; i < count; ++i) body(i);
  }

  template <class Value, class Emit>
  void scan(int64_t count, Value value, Emit emit) {
    for (int64_t i = 0, before = 0; i < count; ++i) {
      const int64_t own = value(i);
      emit(i, before, own);
      before += own;
    }
  }

  void sort_pairs(const int32_t* keys, int32_t* sorted_keys, const int32_t* values,
                  int32_t* sorted_values, int64_t count, int64_t /* largest key */) {
    int32_t* order = sorted_values;
    std::iota(order, order + count, 0);
    std::stable_sort(order, order + count, [&](int32_t a, int32_t b) { return keys[a] < keys[b]; });
    for (int64_t i = 0; i < count; ++i) {
      sorted_keys[i] = keys[order[i]];
      sorted_values[i] = values[order[i]];
    }
  }
};

}  // namespace hubwarp::cpu
