// The columnwise maximum. Equal largest values share its gradient evenly.
#pragma once

#include "common/convolve.h"
#include "common/pack.h"

namespace hubwarp {

template <class T, int V>
struct Max : MaxArgs {
  static constexpr int kColumns = V, kStatePerColumn = 2;

  struct State {
    float best[V], count[V];
  };
  struct Place {
    int row, column;
  };
  using Message = Pack<T, V>;

  HW_INLINE Place enter(int row, int column) const { return {row, column}; }

  HW_INLINE State empty() const {
    State state;
    for (int j = 0; j < V; ++j) state.best[j] = -INFINITY, state.count[j] = 0;
    return state;
  }

  HW_INLINE Message load(const Place& place, int64_t, int source) const {
    return Message::load(static_cast<const T*>(x) + int64_t{source} * width + place.column);
  }

  // NaN beats everything, as in torch.
  static HW_INLINE void offer(float& best, float& count, float value, float times) {
    const bool beats = (value > best) | (value != value);
    count = (beats ? 0 : count) + ((beats | (value == best)) ? times : 0);
    best = beats ? value : best;
  }

  HW_INLINE void add(State& state, const Place&, const Message& message) const {
    HW_SIMD
    for (int j = 0; j < V; ++j) offer(state.best[j], state.count[j], message[j], 1);
  }

  HW_INLINE void merge(State& state, const State& other) const {
    for (int j = 0; j < V; ++j) offer(state.best[j], state.count[j], other.best[j], other.count[j]);
  }

  HW_INLINE void finish(State& state, const Place& place) const {
    for (int j = 0; j < V; ++j) {
      if (state.count[j] == 0) state.best[j] = 0, state.count[j] = 1;
    }
    const int64_t offset = int64_t{place.row} * width + place.column;
    Pack<T, V>::store(static_cast<T*>(out) + offset, state.best);
    if (ties) Pack<float, V>::store(ties + offset, state.count);
  }
};

template <class T, int V>
struct MaxGrad : MaxGradArgs {
  static constexpr int kColumns = V, kStatePerColumn = 1;

  struct State {
    float sum[V];
  };
  struct Place {
    Pack<T, V> own;
    int row, column;
  };
  struct Message {
    Pack<T, V> best;
    Pack<float, V> share;
  };

  HW_INLINE Place enter(int row, int column) const {
    return {Pack<T, V>::load(static_cast<const T*>(x) + int64_t{row} * width + column), row,
            column};
  }

  HW_INLINE State empty() const { return {}; }

  HW_INLINE Message load(const Place& place, int64_t, int target) const {
    const int64_t offset = int64_t{target} * width + place.column;
    return {Pack<T, V>::load(static_cast<const T*>(out) + offset),
            Pack<float, V>::load(share + offset)};
  }

  HW_INLINE void add(State& state, const Place& place, const Message& message) const {
    HW_SIMD
    for (int j = 0; j < V; ++j) {
      const float offered = message.share[j];
      state.sum[j] += place.own[j] == message.best[j] ? offered : 0;
    }
  }

  HW_INLINE void merge(State& state, const State& other) const {
    for (int j = 0; j < V; ++j) state.sum[j] += other.sum[j];
  }

  HW_INLINE void finish(State& state, const Place& place) const {
    Pack<T, V>::store(static_cast<T*>(grad_x) + int64_t{place.row} * width + place.column,
                      state.sum);
  }
};

}  // namespace hubwarp
