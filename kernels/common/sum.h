// The weighted sum behind GCN, GIN and GraphSAGE. Its gradient is the same sum over the
// transposed graph, with the two scales exchanged.
#pragma once

#include "common/convolve.h"
#include "common/decoder.h"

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
    add_scaled(state, message.x, message.scale * message.weight);
  }

  template <class Values>
  static HW_INLINE void add_scaled(State& state, const Values& values, float factor) {
    HW_SIMD
    for (int j = 0; j < V; ++j) state.sum[j] += kWeighted ? factor * values[j] : values[j];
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

template <class T, int V, bool kScattered, bool kWeighted, class Args = BlockSumArgs>
struct BlockSum : Args {
  using Args::addresses, Args::beside, Args::edge_weight, Args::out, Args::out_bf16,
      Args::out_stride, Args::self_column, Args::self_rows, Args::self_scale, Args::source_scale,
      Args::target_scale, Args::width, Args::x, Args::x_stride;

  static constexpr int kColumns = V, kStatePerColumn = 1;
  // More would cost resident warps.
  static constexpr int kMostInFlight = V * sizeof(T) > 16 ? 2 : sizeof(T) > 1 ? 3 : 5;
  using Plain = Sum<T, V, kWeighted>;
  using State = typename Plain::State;
  using Message = typename Plain::Message;

  // A block's rows are so short that the row's own reads must be on their way from the start.
  struct Place {
    int row, column;
    float self_scale, target_scale;
    Pack<T, V> self;
    Decoder<T, V> decode;
  };

  HW_INLINE Pack<T, V> columns(int row, int column) const {
    const T* at = kScattered ? reinterpret_cast<const T*>(addresses[row])
                             : static_cast<const T*>(x) + int64_t{row} * x_stride;
    return Pack<T, V>::load_global(at + column);
  }

  HW_INLINE Place enter(int row, int column) const {
    const auto decode = Decoder<T, V>::at(this->scales, width, column);
    Place place{row, column, 1, target_scale ? target_scale[row] : 1, {}, decode};
    if (row < self_rows) {
      if (self_scale) place.self_scale = self_scale[row];
      place.self = columns(row, self_column + column);
    }
    return place;
  }

  HW_INLINE State empty() const { return {}; }

  HW_INLINE Message load(const Place& place, int64_t edge, int source) const {
    return {columns(source, place.column), kWeighted && source_scale ? source_scale[source] : 1,
            kWeighted && edge_weight ? edge_weight[edge] : 1};
  }

  HW_INLINE void add(State& state, const Place& place, const Message& message) const {
    Plain::add_scaled(state, place.decode(message.x), message.scale * message.weight);
  }

  HW_INLINE void merge(State& state, const State& other) const { Plain::merge(state, other); }

  HW_INLINE void finish(State& state, const Place& place) const {
    float self[V];
    join(state, place, place.decode(place.self), self);
    store(place, state.sum, self);
  }

  // Scales the sum, and adds the terms of the row's own `values`, which it copies to `self`.
  template <class Values>
  HW_INLINE void join(State& state, const Place& place, const Values& values, float* self) const {
    for (int j = 0; j < V; ++j) self[j] = 0, state.sum[j] *= place.target_scale;
    if (place.row >= self_rows) return;
    for (int j = 0; j < V; ++j) self[j] = values[j];
    if (self_column) {
      for (int j = 0; j < V; ++j) state.sum[j] += self[j];
      if (!self_scale) return;
      const auto first = columns(place.row, place.column);
      for (int j = 0; j < V; ++j) state.sum[j] += place.self_scale * first[j];
    } else if (self_scale) {
      for (int j = 0; j < V; ++j) state.sum[j] += place.self_scale * self[j];
    }
  }

  HW_INLINE void store(const Place& place, const float* sum, const float* self) const {
    const int64_t row_start = int64_t{place.row} * out_stride;
    store_as<V>(out_bf16, out, row_start + place.column, sum);
    if (beside) store_as<V>(out_bf16, out, row_start + width + place.column, self);
    if (!this->ones || place.column > 0) return;
    constexpr int kTail = Args::kBiasColumns, kAtOnce = V < kTail ? V : kTail;
    for (int first = 0; first < kTail; first += kAtOnce) {
      const float values[kAtOnce] = {first == 0 ? 1.f : 0.f};
      store_as<kAtOnce>(out_bf16, out, row_start + out_stride - kTail + first, values);
    }
  }
};

template <bool kScattered, bool kWeighted>
struct BlockSums {
  template <class T, int V>
  using Op = BlockSum<T, V, kScattered, kWeighted>;
};

}  // namespace hubwarp
