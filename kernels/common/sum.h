// The weighted sum behind GCN, GIN and GraphSAGE. Its gradient is the same sum over the
// transposed graph, with the two scales exchanged.
#pragma once

#include "common/convolve.h"
#include "common/pack.h"

namespace hubwarp {

template <class T, int V, bool kWeighted>
struct Sum : SumArgs {
  static constexpr int kColumns = V, kStatePerColumn = 1;

  struct State {
    float sum[V];
  };
  struct Place {
    const T* columns;  // of row 0
    int row, column;
  };
  struct Message {
    Pack<T, V> x;
    float scale, weight;  // Apart, since their product would make a load wait for the last one.
  };

  HW_INLINE Place enter(int row, int column) const {
    return {static_cast<const T*>(x) + column, row, column};
  }

  HW_INLINE State empty() const { return {}; }

  HW_INLINE Message load(const Place& place, int64_t edge, int source) const {
    return {Pack<T, V>::load(place.columns + int64_t{source} * width),
            kWeighted && source_scale ? source_scale[source] : 1,
            kWeighted && edge_weight ? edge_weight[edge] : 1};
  }

  static HW_INLINE void add(State& state, const Place&, const Message& message) {
    const float factor = message.scale * message.weight;
    HW_SIMD
    for (int j = 0; j < V; ++j) state.sum[j] += kWeighted ? factor * message.x[j] : message.x[j];
  }

  static HW_INLINE void merge(State& state, const State& other) {
    for (int j = 0; j < V; ++j) state.sum[j] += other.sum[j];
  }

  HW_INLINE void finish(State& state, const Place& place) const {
    const int64_t offset = int64_t{place.row} * width;
    if (target_scale) {
      const float scale = target_scale[place.row];
      for (int j = 0; j < V; ++j) state.sum[j] *= scale;
    }
    if (place.row < self_rows) {
      const float scale = self_scale[place.row];
      const auto own = Pack<T, V>::load(place.columns + offset);
      for (int j = 0; j < V; ++j) state.sum[j] += scale * own[j];
    }
    T* at = static_cast<T*>(out) + offset + place.column;
    streamed ? Pack<T, V>::stream(at, state.sum) : Pack<T, V>::store(at, state.sum);
  }
};

template <class T, int V>
using PlainSum = Sum<T, V, false>;
template <class T, int V>
using WeightedSum = Sum<T, V, true>;

template <class T, int V>
struct BlockSum : BlockSumArgs {
  static constexpr int kColumns = V, kStatePerColumn = 1;
  using State = typename WeightedSum<T, V>::State;
  using Message = typename WeightedSum<T, V>::Message;

  struct Place {
    int row, column;
  };

  HW_INLINE Pack<T, V> columns(int row, int column) const {
    return Pack<T, V>::load(static_cast<const T*>(gathered(row, sizeof(T))) + column);
  }

  HW_INLINE Place enter(int row, int column) const { return {row, column}; }

  HW_INLINE State empty() const { return {}; }

  HW_INLINE Message load(const Place& place, int64_t edge, int source) const {
    return {columns(source, place.column), source_scale ? source_scale[source] : 1,
            edge_weight ? edge_weight[edge] : 1};
  }

  HW_INLINE void add(State& state, const Place&, const Message& message) const {
    WeightedSum<T, V>::add(state, {}, message);
  }

  HW_INLINE void merge(State& state, const State& other) const {
    WeightedSum<T, V>::merge(state, other);
  }

  HW_INLINE void finish(State& state, const Place& place) const {
    float self[V] = {};
    if (place.row < self_rows) {
      const float scale = self_scale ? self_scale[place.row] : 1;
      const auto own = columns(place.row, self_column + place.column);
      for (int j = 0; j < V; ++j) self[j] = scale * own[j];
    }
    const float scale = target_scale ? target_scale[place.row] : 1;
    for (int j = 0; j < V; ++j) state.sum[j] = scale * state.sum[j] + (beside ? 0 : self[j]);
    const int64_t offset = int64_t{place.row} * out_stride + place.column;
    store_as<V>(out_bf16, out, offset, state.sum);
    if (beside) store_as<V>(out_bf16, out, offset + width, self);
  }
};

}  // namespace hubwarp
