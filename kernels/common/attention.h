// GAT's attention, with nothing stored for an edge: forward keeps a running softmax, and backward
// recomputes each coefficient from the two scores and its target's maximum and sum.
//
// With g = grad_out[v], coefficient a and dropout factor k, an edge's score has the gradient
//   a * (k * dot(g, x[u]) - dot(g, out[v])) * leaky_relu'(score).
// That is linear in the columns, so each load sums its own part and no lanes exchange anything in
// the loop. Subtracting inside each part keeps the gradient exactly 0 where one edge takes all.
#pragma once

#include "common/convolve.h"
#include "common/pack.h"

namespace hubwarp {

template <class T, int V>
HW_INLINE float dot(const Pack<T, V>& a, const Pack<T, V>& b) {
  float sum = 0;
  for (int j = 0; j < V; ++j) sum = multiply_add(a[j], b[j], sum);
  return sum;
}

// What the three passes share.
template <class T, int V, class Args>
struct Heads : Args {
  static constexpr int kColumns = V;

  struct Site {
    int row, column, head;
    uint64_t key;  // of this head's dropout
  };

  HW_INLINE Site site(int row, int column) const {
    const int head = column / (this->width / this->heads);
    return {row, column, head, this->dropout.key(head)};
  }

  HW_INLINE Pack<T, V> columns(const void* matrix, int row, const Site& at) const {
    return Pack<T, V>::load(static_cast<const T*>(matrix) + int64_t{row} * this->width + at.column);
  }

  HW_INLINE int64_t head_of(int row, const Site& at) const {
    return int64_t{row} * this->heads + at.head;
  }

  HW_INLINE int64_t load_of(int row, const Site& at) const {
    return int64_t{row} * (this->width / V) + at.column / V;
  }

  struct FromSource {
    Pack<T, V> x;
    float source_score, kept;
  };

  HW_INLINE FromSource from_source(const Site& at, int64_t edge, int source) const {
    return {columns(this->x, source, at), this->source_score[head_of(source, at)],
            this->dropout.factor(at.key, edge)};
  }
};

template <class T, int V>
struct Attention : Heads<T, V, AttentionArgs> {
  static constexpr int kStatePerColumn = 3;
  using Site = typename Attention::Site;
  using State = RunningSoftmax<V>;

  struct Place {
    Site at;
    float target_score;
  };
  using Message = typename Attention::FromSource;

  HW_INLINE Place enter(int row, int column) const {
    const Site at = this->site(row, column);
    return {at, this->target_score[this->head_of(row, at)]};
  }

  HW_INLINE State empty() const { return State::empty(); }

  HW_INLINE Message load(const Place& place, int64_t edge, int source) const {
    return this->from_source(place.at, edge, source);
  }

  HW_INLINE void add(State& state, const Place& place, const Message& message) const {
    const float score = leaky_relu(message.source_score + place.target_score, this->slope);
    state.join(score, 1, message.kept, message.x);
  }

  HW_INLINE void merge(State& state, const State& other) const { state.merge(other); }

  HW_INLINE void finish(State& state, const Place& place) const {
    const Site& at = place.at;
    if (at.row < this->self_rows)
      add(state, place, load(place, EdgeDropout::loop_of(at.row), at.row));
    const float inverse = state.normalize();
    Pack<T, V>::store(static_cast<T*>(this->out) + int64_t{at.row} * this->width + at.column,
                      state.sum);
    if (at.column == at.head * (this->width / this->heads)) {
      const float saved[] = {state.largest, inverse};
      Pack<float, 2>::store(this->softmax + 2 * this->head_of(at.row, at), saved);
    }
  }
};

// What an edge's gradient needs of its target, for one load.
struct alignas(16) Note {
  float target_score, largest, inverse, grad_dot_out;

  struct Edge {
    float coefficient, grad_score;
  };

  HW_INLINE Edge edge(float source_score, float slope, float kept, float grad_dot_x) const {
    const float score = source_score + target_score;
    const float share = exp_of_negative(leaky_relu(score, slope) - largest) * inverse;
    return {share * kept, share * (kept * grad_dot_x - grad_dot_out) * (score > 0 ? 1 : slope)};
  }
};

template <class T, int V>
struct AttentionByTarget : Heads<T, V, AttentionByTargetArgs> {
  static constexpr int kStatePerColumn = 1;
  using Site = typename AttentionByTarget::Site;
  using Message = typename AttentionByTarget::FromSource;

  struct State {
    float grad_score;
  };
  struct Place {
    Site at;
    Pack<T, V> grad;
    Note note;
  };

  HW_INLINE Place enter(int row, int column) const {
    const Site at = this->site(row, column);
    const auto grad = this->columns(this->grad_out, row, at);
    const int64_t head = this->head_of(row, at);
    return {at, grad,
            Note{this->target_score[head], this->softmax[2 * head], this->softmax[2 * head + 1],
                 dot(grad, this->columns(this->out, row, at))}};
  }

  HW_INLINE State empty() const { return {}; }

  HW_INLINE Message load(const Place& place, int64_t edge, int source) const {
    return this->from_source(place.at, edge, source);
  }

  HW_INLINE void add(State& state, const Place& place, const Message& message) const {
    const float grad_dot_x = dot(place.grad, message.x);
    state.grad_score +=
        place.note.edge(message.source_score, this->slope, message.kept, grad_dot_x).grad_score;
  }

  HW_INLINE void merge(State& state, const State& other) const {
    state.grad_score += other.grad_score;
  }

  HW_INLINE void finish(State& state, const Place& place) const {
    const Site& at = place.at;
    if (at.row < this->self_rows)
      add(state, place, load(place, EdgeDropout::loop_of(at.row), at.row));
    reinterpret_cast<Note*>(this->notes)[this->load_of(at.row, at)] = place.note;
    this->grad_score[this->load_of(at.row, at)] = state.grad_score;
  }
};

template <class T, int V>
struct AttentionBySource : Heads<T, V, AttentionBySourceArgs> {
  static constexpr int kStatePerColumn = 2;
  using Site = typename AttentionBySource::Site;

  struct State {
    float grad_score, sum[V];
  };
  struct Place {
    Site at;
    Pack<T, V> own;
    float source_score;
  };
  struct Message {
    Pack<T, V> grad;
    Note note;
    float kept;
  };

  HW_INLINE Place enter(int row, int column) const {
    const Site at = this->site(row, column);
    return {at, this->columns(this->x, row, at), this->source_score[this->head_of(row, at)]};
  }

  HW_INLINE State empty() const { return {}; }

  HW_INLINE Message load(const Place& place, int64_t edge, int target) const {
    if (this->dropout.seed) edge = this->forward_edges.of(edge);
    return {this->columns(this->grad_out, target, place.at),
            reinterpret_cast<const Note*>(this->notes)[this->load_of(target, place.at)],
            this->dropout.factor(place.at.key, edge)};
  }

  HW_INLINE void add(State& state, const Place& place, const Message& message) const {
    const auto edge = message.note.edge(place.source_score, this->slope, message.kept,
                                        dot(message.grad, place.own));
    state.grad_score += edge.grad_score;
    for (int j = 0; j < V; ++j) state.sum[j] += edge.coefficient * message.grad[j];
  }

  HW_INLINE void merge(State& state, const State& other) const {
    state.grad_score += other.grad_score;
    for (int j = 0; j < V; ++j) state.sum[j] += other.sum[j];
  }

  HW_INLINE void finish(State& state, const Place& place) const {
    const Site& at = place.at;
    if (at.row < this->self_rows)
      add(state, place, load(place, EdgeDropout::loop_of(at.row), at.row));
    Pack<T, V>::store(static_cast<T*>(this->grad_x) + int64_t{at.row} * this->width + at.column,
                      state.sum);
    this->grad_score[this->load_of(at.row, at)] = state.grad_score;
  }
};

}  // namespace hubwarp
