// A block's sum with the last layer's epilogue inside it, so that the activated matrix and its
// gradient are never stored. A sampled block reads most sources once, so little is computed twice.
#pragma once

#include "common/epilogue.h"
#include "common/sum.h"

namespace hubwarp {

// The width is a multiple of kActivatedColumns, and both matrices have the type `element`.
struct ActivatedSumArgs : BlockSumArgs {
  EpilogueArgs epilogue;  // of the same x, with a ReLU

  // Known to the compiler, which then keeps no registers for the other activations.
  HW_INLINE EpilogueArgs with_relu() const {
    EpilogueArgs known = epilogue;
    known.activation = Activation::kRelu;
    return known;
  }
};

// Over the transposed block, with x the sum's gradient. The epilogue has no norm and no shift.
struct ActivatedGradArgs : ActivatedSumArgs {};

constexpr int kActivatedColumns = 8;

template <class T, int V, Norm kNorm>
struct ActivatedSum : BlockSum<T, V, false, true, ActivatedSumArgs> {
  using Plain = BlockSum<T, V, false, true, ActivatedSumArgs>;
  using Applied = Epilogue<T, V, kNorm, EpilogueArgs>;
  using typename Plain::Place, typename Plain::State;

  static constexpr int kMostInFlight = 2;

  struct Message {
    typename Applied::Input input;
    int source;
    float scale, weight;
  };

  HW_INLINE Message load(const Place& place, int64_t edge, int source) const {
    return {Applied{this->epilogue}.read(source, place.column), source,
            this->source_scale ? this->source_scale[source] : 1,
            this->edge_weight ? this->edge_weight[edge] : 1};
  }

  HW_INLINE void add(State& state, const Place& place, const Message& message) const {
    const auto run = Applied{this->with_relu()}.output(message.input, message.source, place.column);
    const float factor = message.scale * message.weight;
    HW_SIMD
    for (int j = 0; j < V; ++j) state.sum[j] += factor * run.value[j];
  }

  HW_INLINE void finish(State& state, const Place& place) const {
    const Applied applied{this->with_relu()};
    typename Applied::Run own{};
    if (place.row < this->self_rows) {
      own = applied.output(applied.read(place.row, place.column), place.row, place.column);
    }
    float self[V];
    this->join(state, place, own.value, self);
    this->store(place, state.sum, self);
  }
};

template <Norm kNorm>
struct ActivatedSums {
  template <class T, int V>
  using Op = ActivatedSum<T, V, kNorm>;
};

template <class T, int V>
struct ActivatedGrad : BlockSum<T, V, false, true, ActivatedGradArgs> {
  using Plain = BlockSum<T, V, false, true, ActivatedGradArgs>;
  using Applied = Epilogue<T, V, Norm::kNone, EpilogueArgs>;

  static constexpr int kMostInFlight = 1;  // Most sources have one edge.

  struct Place : Plain::Place {
    typename Applied::Input input;
  };

  HW_INLINE Place enter(int row, int column) const {
    return {Plain::enter(row, column), Applied{this->epilogue}.read(row, column)};
  }

  HW_INLINE void finish(typename Plain::State& state, const Place& place) const {
    const Applied applied{this->with_relu()};
    float self[V], grad[V], values[V];
    for (int j = 0; j < V; ++j) values[j] = place.input.x[j];
    this->join(state, place, place.self, self);
    applied.pass_back(place.row, place.column, values, state.sum, grad);
    this->store(place, grad, self);
  }
};

}  // namespace hubwarp
