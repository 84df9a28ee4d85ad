// Attention whose score takes a dot product across a head for each edge: GATv2's, the
// Transformer's, and GAT's on rows that are yet to be projected. As in common/attention.h, forward
// keeps a running softmax and backward computes each score again, so nothing is stored for an edge.
//
// The traversal sees each head as a span of columns, a power of two; those past its width are
// zeros. On the CPU one thread holds a head. On a GPU span / V adjacent lanes do, which take turns
// at its runs of 4 columns and add their products by shuffles.
//
// With g = grad_out[v], coefficient a and dropout factor k, an edge's score has the gradient
//   a * (k * dot(g, value[u]) - dot(g, out[v])).
#pragma once

#include "common/convolve.h"
#include "common/softmax.h"

namespace hubwarp {

// The score of an edge from u to v, in one head.
enum class EdgeScore {
  kDot,    // dot(query[v], key[u])
  kGatv2,  // dot(vector, leaky_relu(query[v] + value[u]))
  kGat,    // leaky_relu(query[v] + dot(vector, value[u])); all heads read the same value[u]
};

// out[v] = sum(dropout(softmax(scale * score)) * value[u]), by head, in float32.
// `Launch::vector` is the span on the CPU, and 8, 16 or 32 on CUDA, whose lanes must hold a head.
struct HeadAttentionArgs {
  EdgeScore score;
  const float* value;     // [sources, heads, head_width]; for kGat, [sources, head_width]
  const float* key;       // [sources, heads, head_width], for kDot
  const float* query;     // [targets, heads, head_width]; for kGat, [targets, heads]
  const float* vector;    // [heads, head_width], but for kDot
  float* out;             // [targets, heads, head_width]
  float* softmax;         // [targets, heads, 2]: the largest score, and 1 / sum(exp(s - that))
  int heads, head_width;  // `head_width` is a multiple of 4
  int span_bits, width;   // width = heads << span_bits
  float slope, scale;
  EdgeDropout dropout;
  int64_t self_rows;  // the first rows, to each of which a loop is added

  const void* gathered(int64_t row, int) const {
    return value + row * head_width * (score == EdgeScore::kGat ? 1 : heads);
  }
  const void* own(int64_t row, int) const { return out + row * head_width * heads; }
};

struct HeadAttentionGradArgs : HeadAttentionArgs {
  const float* grad_out;
  float* notes;  // [targets, heads, 4], from the pass by target to the pass by source
};

struct HeadAttentionByTargetArgs : HeadAttentionGradArgs {
  float* grad_query;
  float* grad_vector;  // [targets, heads, head_width], which the caller sums; but for kDot
};

// Over the transposed graph. kGat has no such pass, since its rows take no gradient.
struct HeadAttentionBySourceArgs : HeadAttentionGradArgs {
  ForwardEdges forward_edges;
  float* grad_value;
  float* grad_key;  // for kDot
};

// What the three passes share.
template <EdgeScore S, int V, class Args>
struct WholeHeads : Args {
  static constexpr int kColumns = V;
  static constexpr int kStatePerColumn = 2;
  static constexpr int kMostInFlight = V <= (S == EdgeScore::kGat ? 16 : 8) ? 2 : 1;
  static constexpr int kPrefetched = S == EdgeScore::kGat ? 6 : 0;
  int team_lanes = 1;  // set by a GPU's traversal: the threads that it lays across the columns

  // A thread's columns of one head.
  struct Run {
    float at[V];
    HW_INLINE float operator[](int j) const { return at[j]; }
  };

  struct Site {
    int row, head, lane, lanes;  // the lane counts within the head
    unsigned exchanging;         // the warp's threads that are at the same edge
    uint64_t dropout_key;
  };

  struct Source {
    Run value, key;
  };

  struct alignas(16) Note {
    float largest, inverse, grad_dot_out;
  };

  struct EdgeGrad {
    float coefficient, grad_score;
  };

  HW_INLINE Site site(int row, int column) const {
    const int head = column >> this->span_bits, lanes = (1 << this->span_bits) / V;
    unsigned exchanging = 0;
#ifdef __CUDA_ARCH__
    // A shuffle is slow unless the threads that make it together name the same set.
    const int place = threadIdx.x & (team_lanes - 1);
    const int live = min(team_lanes, place + (this->width - column) / V);
    exchanging = (~0u >> (32 - live)) << (threadIdx.x % 32 - place);
#endif
    return {row, head, column / V & (lanes - 1), lanes, exchanging, this->dropout.key(head)};
  }

  HW_INLINE int64_t head_of(int row, const Site& at) const {
    return int64_t{row} * this->heads + at.head;
  }

  // For kGat, whose heads read the same row, each thread stands for another 32 bytes of it.
  HW_INLINE const float* upcoming(int source, int column) const {
    const int first = 8 * (column / V), last = this->head_width - 1;
    return this->value + int64_t{source} * this->head_width + (first < last ? first : last);
  }

  // `index` counts the matrix's heads, row after row.
  HW_INLINE Run read(const float* matrix, int64_t index, const Site& at) const {
    const float* first = matrix + index * this->head_width + 4 * at.lane;
    Run run{};
    for (int j = 0; j < V; j += 4) {
      if (j * at.lanes + 4 * at.lane >= this->head_width) continue;
      const auto four = Pack<float, 4>::load(first + j * at.lanes);
      for (int i = 0; i < 4; ++i) run.at[j + i] = four[i];
    }
    return run;
  }

  HW_INLINE void write(float* matrix, const Site& at, const float* values) const {
    float* first = matrix + head_of(at.row, at) * this->head_width + 4 * at.lane;
    for (int j = 0; j < V; j += 4) {
      if (j * at.lanes + 4 * at.lane < this->head_width)
        Pack<float, 4>::store(first + j * at.lanes, values + j);
    }
  }

  // Across the whole head. All its lanes must call this, and get the same bits.
  static HW_INLINE float dot(const Run& a, const Run& b, [[maybe_unused]] const Site& at) {
#ifdef __CUDA_ARCH__
    float sum = 0;
    for (int j = 0; j < V; ++j) sum = multiply_add(a[j], b[j], sum);
    const auto add_up = [&](unsigned threads) {
#pragma unroll
      for (int step = 1; step < 32; step <<= 1) {
        if (step < at.lanes) sum += __shfl_xor_sync(threads, sum, step);
      }
    };
    if (at.lanes > 1) at.exchanging == ~0u ? add_up(~0u) : add_up(at.exchanging);
    return sum;
#else
    float sums[8] = {};
    for (int j = 0; j < V; j += 8) {
      HW_SIMD
      for (int i = 0; i < 8; ++i) sums[i] += a[j + i] * b[j + i];
    }
    return ((sums[0] + sums[4]) + (sums[1] + sums[5])) +
           ((sums[2] + sums[6]) + (sums[3] + sums[7]));
#endif
  }

  HW_INLINE Source source(int row, const Site& at) const {
    Source found;
    found.value = read(this->value, S == EdgeScore::kGat ? row : head_of(row, at), at);
    if constexpr (S == EdgeScore::kDot) found.key = read(this->key, head_of(row, at), at);
    return found;
  }

  // For kGat, only its first number counts.
  HW_INLINE Run query_of(int row, const Site& at) const {
    if constexpr (S == EdgeScore::kGat)
      return {{this->query[head_of(row, at)]}};
    else
      return read(this->query, head_of(row, at), at);
  }

  HW_INLINE Run head_vector(const Site& at) const {
    if constexpr (S == EdgeScore::kDot)
      return {};
    else
      return read(this->vector, at.head, at);
  }

  HW_INLINE float score_of(const Source& u, const Run& query, const Run& vector,
                           const Site& at) const {
    if constexpr (S == EdgeScore::kDot) {
      return multiply_add(dot(query, u.key, at), this->scale, 0);
    } else if constexpr (S == EdgeScore::kGat) {
      return leaky_relu(query[0] + dot(vector, u.value, at), this->slope);
    } else {
      Run activated;
      for (int j = 0; j < V; ++j) activated.at[j] = leaky_relu(query[j] + u.value[j], this->slope);
      return dot(vector, activated, at);
    }
  }

  HW_INLINE float slope_at(float value) const { return value > 0 ? 1 : this->slope; }

  static HW_INLINE EdgeGrad edge_grad(const Note& note, float score, float kept,
                                      float grad_dot_value) {
    const float share = exp_of_negative(score - note.largest) * note.inverse;
    return {share * kept, share * (kept * grad_dot_value - note.grad_dot_out)};
  }

  struct FromSource {
    Source source;
    float kept;
  };

  HW_INLINE FromSource from_source(const Site& at, int64_t edge, int row) const {
    return {source(row, at), this->dropout.factor(at.dropout_key, edge)};
  }
};

template <EdgeScore S, int V>
struct HeadAttention : WholeHeads<S, V, HeadAttentionArgs> {
  using Run = typename HeadAttention::Run;
  using Site = typename HeadAttention::Site;
  using State = RunningSoftmax<V>;
  static constexpr int kMostInFlight = V > 8 ? 1 : 2;
  static constexpr int kBlocksAtOnce = V == 16 && S == EdgeScore::kGat ? 3 : 0;
  using Message = typename HeadAttention::FromSource;

  struct Place {
    Site at;
    Run query, vector;
  };

  HW_INLINE Place enter(int row, int column) const {
    const Site at = this->site(row, column);
    return {at, this->query_of(row, at), this->head_vector(at)};
  }

  HW_INLINE State empty() const { return State::empty(); }

  HW_INLINE Message load(const Place& place, int64_t edge, int source) const {
    return this->from_source(place.at, edge, source);
  }

  HW_INLINE void add(State& state, const Place& place, const Message& message) const {
    const float score = this->score_of(message.source, place.query, place.vector, place.at);
    state.join(score, 1, message.kept, message.source.value);
  }

  HW_INLINE void merge(State& state, const State& other) const { state.merge(other); }

  HW_INLINE void finish(State& state, const Place& place) const {
    const Site& at = place.at;
    if (at.row < this->self_rows)
      add(state, place, load(place, EdgeDropout::loop_of(at.row), at.row));
    const float saved[] = {state.largest, state.normalize()};
    this->write(this->out, at, state.sum);
    if (at.lane == 0) Pack<float, 2>::store(this->softmax + 2 * this->head_of(at.row, at), saved);
  }
};

template <EdgeScore S, int V>
struct HeadAttentionByTarget : WholeHeads<S, V, HeadAttentionByTargetArgs> {
  using Run = typename HeadAttentionByTarget::Run;
  using Site = typename HeadAttentionByTarget::Site;
  using Note = typename HeadAttentionByTarget::Note;
  using Message = typename HeadAttentionByTarget::FromSource;

  static constexpr int kOfQuery = S == EdgeScore::kGat ? 1 : V,
                       kOfVector = S == EdgeScore::kDot ? 1 : V;
  struct State {
    float grad_query[kOfQuery], grad_vector[kOfVector];
  };
  struct Place {
    Site at;
    Run query, vector, grad;
    Note note;
  };

  HW_INLINE Place enter(int row, int column) const {
    const Site at = this->site(row, column);
    const int64_t head = this->head_of(row, at);
    const Run grad = this->read(this->grad_out, head, at);
    const Note note{this->softmax[2 * head], this->softmax[2 * head + 1],
                    this->dot(grad, this->read(this->out, head, at), at)};
    return {at, this->query_of(row, at), this->head_vector(at), grad, note};
  }

  HW_INLINE State empty() const { return {}; }

  HW_INLINE Message load(const Place& place, int64_t edge, int source) const {
    return this->from_source(place.at, edge, source);
  }

  HW_INLINE void add(State& state, const Place& place, const Message& message) const {
    const auto& u = message.source;
    const float score = this->score_of(u, place.query, place.vector, place.at);
    const float grad_dot_value = this->dot(place.grad, u.value, place.at);
    const float grad = this->edge_grad(place.note, score, message.kept, grad_dot_value).grad_score;
    if constexpr (S == EdgeScore::kDot) {
      for (int j = 0; j < V; ++j) state.grad_query[j] += grad * this->scale * u.key[j];
    } else if constexpr (S == EdgeScore::kGat) {
      const float inner = grad * this->slope_at(score);  // The slope is not negative.
      state.grad_query[0] += inner;
      for (int j = 0; j < V; ++j) state.grad_vector[j] += inner * u.value[j];
    } else {
      for (int j = 0; j < V; ++j) {
        const float both = place.query[j] + u.value[j], inner = grad * this->slope_at(both);
        state.grad_query[j] += inner * place.vector[j];
        state.grad_vector[j] += inner * both;
      }
    }
  }

  HW_INLINE void merge(State& state, const State& other) const {
    for (int j = 0; j < kOfQuery; ++j) state.grad_query[j] += other.grad_query[j];
    for (int j = 0; j < kOfVector; ++j) state.grad_vector[j] += other.grad_vector[j];
  }

  HW_INLINE void finish(State& state, const Place& place) const {
    const Site& at = place.at;
    if (at.row < this->self_rows)
      add(state, place, load(place, EdgeDropout::loop_of(at.row), at.row));
    if constexpr (S != EdgeScore::kDot) this->write(this->grad_vector, at, state.grad_vector);
    if constexpr (S == EdgeScore::kGat) {
      if (at.lane == 0) this->grad_query[this->head_of(at.row, at)] = state.grad_query[0];
    } else {
      this->write(this->grad_query, at, state.grad_query);
      if (at.lane == 0)
        reinterpret_cast<Note*>(this->notes)[this->head_of(at.row, at)] = place.note;
    }
  }
};

template <EdgeScore S, int V>
struct HeadAttentionBySource : WholeHeads<S, V, HeadAttentionBySourceArgs> {
  using Run = typename HeadAttentionBySource::Run;
  using Site = typename HeadAttentionBySource::Site;
  using Note = typename HeadAttentionBySource::Note;

  static constexpr int kOfKey = S == EdgeScore::kDot ? V : 1;
  struct State {
    float grad_value[V], grad_key[kOfKey];
  };
  struct Place {
    Site at;
    typename HeadAttentionBySource::Source own;
    Run vector;
  };
  struct Message {
    Run query, grad;
    Note note;
    float kept;
  };

  HW_INLINE Place enter(int row, int column) const {
    const Site at = this->site(row, column);
    return {at, this->source(row, at), this->head_vector(at)};
  }

  HW_INLINE State empty() const { return {}; }

  HW_INLINE Message load(const Place& place, int64_t edge, int target) const {
    const Site& at = place.at;
    const int64_t head = this->head_of(target, at);
    if (this->dropout.seed) edge = this->forward_edges.of(edge);
    return {this->query_of(target, at), this->read(this->grad_out, head, at),
            reinterpret_cast<const Note*>(this->notes)[head],
            this->dropout.factor(at.dropout_key, edge)};
  }

  HW_INLINE void add(State& state, const Place& place, const Message& message) const {
    const float score = this->score_of(place.own, message.query, place.vector, place.at);
    const auto edge = this->edge_grad(message.note, score, message.kept,
                                      this->dot(message.grad, place.own.value, place.at));
    for (int j = 0; j < V; ++j) {
      state.grad_value[j] += edge.coefficient * message.grad[j];
      if constexpr (S == EdgeScore::kDot) {
        state.grad_key[j] += edge.grad_score * this->scale * message.query[j];
      } else {
        const float slope = this->slope_at(message.query[j] + place.own.value[j]);
        state.grad_value[j] += edge.grad_score * slope * place.vector[j];
      }
    }
  }

  HW_INLINE void merge(State& state, const State& other) const {
    for (int j = 0; j < V; ++j) state.grad_value[j] += other.grad_value[j];
    for (int j = 0; j < kOfKey; ++j) state.grad_key[j] += other.grad_key[j];
  }

  HW_INLINE void finish(State& state, const Place& place) const {
    const Site& at = place.at;
    if (at.row < this->self_rows)
      add(state, place, load(place, EdgeDropout::loop_of(at.row), at.row));
    this->write(this->grad_value, at, state.grad_value);
    if constexpr (S == EdgeScore::kDot) this->write(this->grad_key, at, state.grad_key);
  }
};

// A pass with one score, as the traversals name a functor.
template <template <EdgeScore, int> class Pass, EdgeScore S>
struct Scored {
  template <class, int V>
  using Op = Pass<S, V>;
};

// Calls `traverse` with the `Scored` pass that the arguments ask for.
template <template <EdgeScore, int> class Pass, class Args, class Traverse>
auto with_score(const Args& args, Traverse traverse) {
  if constexpr (!std::is_same_v<Args, HeadAttentionBySourceArgs>) {
    if (args.score == EdgeScore::kGat) return traverse(Scored<Pass, EdgeScore::kGat>{});
  }
  return args.score == EdgeScore::kDot ? traverse(Scored<Pass, EdgeScore::kDot>{})
                                       : traverse(Scored<Pass, EdgeScore::kGatv2>{});
}

}  // namespace hubwarp
