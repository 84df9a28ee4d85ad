// A block's sum with the last layer's epilogue inside it, so that the activated matrix and its
// gradient are never stored. A sampled block reads most sources once, so little is computed twice.
#pragma once

#include "common/epilogue.h"
#include "common/sum.h"

namespace hubwarp {

// The width is a multiple of kActivatedColumns, and both matrices have the type `element`.
struct ActivatedSumArgs : BlockSumArgs {
  EpilogueArgs epilogue;  // of the same x, with a ReLU
  // [sources, width / 8]: a bit for each value that passes the ReLU and dropout, in the rows that
  // are read. It is all that `ActivatedGrad` needs of x. Null if nothing does.
  uint8_t* passed;

  HW_INLINE uint8_t* bits_of(int row, int column) const {
    return passed + (int64_t{row} * width + column) / 8;
  }

  // Known to the compiler, which then keeps no registers for the other activations.
  HW_INLINE EpilogueArgs with_relu() const {
    EpilogueArgs known = epilogue;
    known.activation = Activation::kRelu;
    return known;
  }
};

// Over the transposed block, with x the sum's gradient. The epilogue has no norm.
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

  // Every reader of a row writes the same bits.
  HW_INLINE auto activated(const typename Applied::Input& input, int row, int column) const {
    const auto run = Applied{this->with_relu()}.output(input, row, column);
    if (kNorm != Norm::kNone || !this->passed) return run;
    for (int first = 0; first < V; first += 8) {
      unsigned bits = 0;
      for (int j = 0; j < 8; ++j) bits |= unsigned{run.value[first + j] > 0} << j;
      *this->bits_of(row, column + first) = bits;
    }
    return run;
  }

  HW_INLINE void add(State& state, const Place& place, const Message& message) const {
    const auto run = activated(message.input, message.source, place.column);
    const float factor = message.scale * message.weight;
    HW_SIMD
    for (int j = 0; j < V; ++j) state.sum[j] += factor * run.value[j];
  }

  HW_INLINE void finish(State& state, const Place& place) const {
    typename Applied::Run own{};
    if (place.row < this->self_rows) {
      own =
          activated(Applied{this->epilogue}.read(place.row, place.column), place.row, place.column);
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

  static constexpr int kMostInFlight = 1;  // Most sources have one edge.
  static constexpr int kBlocksAtOnce = 5;

  struct Place : Plain::Place {
    uint8_t passed[V / 8];
  };

  HW_INLINE Place enter(int row, int column) const {
    Place place{Plain::enter(row, column), {}};
    for (int i = 0; i < V / 8; ++i) place.passed[i] = this->bits_of(row, column)[i];
    return place;
  }

  // A row that forward did not read has arbitrary bits, and a gradient of zero.
  HW_INLINE void finish(typename Plain::State& state, const Place& place) const {
    const float scale = this->epilogue.kept_scale();
    float self[V];
    this->join(state, place, place.self, self);
    for (int j = 0; j < V; ++j) {
      state.sum[j] = place.passed[j / 8] >> j % 8 & 1 ? scale * state.sum[j] : 0;
    }
    this->store(place, state.sum, self);
  }
};

}  // namespace hubwarp
