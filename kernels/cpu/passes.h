// The passes of cuda/passes.cuh on one CPU thread, where an atomic is a plain operation.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "common/portable.h"

namespace hubwarp::cpu {

// The pass `smallest` on one list. `heap` is only memory to work in.
template <class List>
void keep_smallest(const List& list, std::vector<uint64_t>& heap) {
  heap.assign(list.count, UINT64_MAX);
  for (int64_t i = 0; i < list.length(); ++i) {
    const uint64_t value = list.value(list.item(i), i);
    if (value >= heap.front()) continue;
    std::pop_heap(heap.begin(), heap.end());
    heap.back() = value;
    std::push_heap(heap.begin(), heap.end());
  }
  std::sort_heap(heap.begin(), heap.end());
  for (int64_t rank = 0; rank < list.count; ++rank) list.keep(rank, heap[rank]);
}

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

  template <class ListOf>
  void smallest(int64_t lists, ListOf list_of) {
    std::vector<uint64_t> heap;
    for (int64_t i = 0; i < lists; ++i) keep_smallest(list_of(i), heap);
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
