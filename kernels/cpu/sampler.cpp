#include "cpu/sampler.h"

#include <algorithm>
#include <numeric>

#include "common/blocks.h"
#include "cpu/passes.h"

namespace hubwarp::cpu {
namespace {

constexpr int64_t kAhead = 32;  // Nearly every read here misses the cache.

// Floyd's algorithm: a uniform subset of `count` of the numbers below `degree`, in `count` draws.
// `taken` is all false before and after.
void choose(int64_t degree, int64_t count, uint64_t key, std::vector<bool>& taken, int32_t* out) {
  if (static_cast<int64_t>(taken.size()) < degree) taken.resize(degree);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t last = degree - count + i;
    const int64_t drawn = below(derive(key, i), last + 1);
    out[i] = static_cast<int32_t>(taken[drawn] ? last : drawn);
    taken[out[i]] = true;
  }
  for (int64_t i = 0; i < count; ++i) taken[out[i]] = false;
}

}  // namespace

Sampler::Sampler(const int64_t* indptr, const int32_t* indices, const float* weights,
                 int64_t num_nodes)
    : indptr_(indptr), indices_(indices), weights_(weights), position_(num_nodes, -1) {}

int32_t Sampler::enlist(int32_t node, std::vector<int32_t>& nodes) {
  if (position_[node] < 0) {
    position_[node] = static_cast<int32_t>(nodes.size());
    nodes.push_back(node);
  }
  return position_[node];
}

void Sampler::forget(const std::vector<int32_t>& nodes) {
  for (const int32_t node : nodes) position_[node] = -1;
}

Block Sampler::draw(const int32_t* targets, int64_t num_targets, int64_t fanout, bool labor,
                    uint64_t key, Hidden hidden, bool with_edge_ids, int threads) {
  const auto row_of = [&](int32_t v) { return hidden.row(indptr_[v], indptr_[v + 1]); };
  Block block;
  block.indptr.resize(num_targets + 1);
  for (int64_t i = 0; i < num_targets; ++i) {
    if (i + kAhead < num_targets) __builtin_prefetch(indptr_ + targets[i + kAhead]);
    const int64_t degree = row_of(targets[i]).degree;
    block.indptr[i + 1] = block.indptr[i] + (fanout < 0 ? degree : std::min(degree, fanout));
  }
  block.indices.resize(block.indptr.back());
  if (weights_) block.weights.resize(block.indptr.back());
  if (with_edge_ids) block.edge_ids.resize(block.indptr.back());

#pragma omp parallel num_threads(threads) if (num_targets > 512)
  {
    std::vector<bool> taken;
    std::vector<uint64_t> heap;
#pragma omp for schedule(dynamic, 8)
    for (int64_t first = 0; first < num_targets; first += kAhead) {
      // A run's edges are all chosen, and asked for, before the first is read.
      const int64_t last = std::min(first + kAhead, num_targets);
      VisibleRow rows[kAhead];
      for (int64_t i = first; i < last; ++i) rows[i - first] = row_of(targets[i]);
      for (int64_t i = first; i < last; ++i) {
        const int64_t count = block.indptr[i + 1] - block.indptr[i];
        const int64_t degree = rows[i - first].degree;
        const int32_t* row = indices_ + rows[i - first].first;
        int32_t* out = block.indices.data() + block.indptr[i];
        if (count == degree) {
          std::iota(out, out + count, 0);
          __builtin_prefetch(row);
        } else if (labor && count > 0) {
          if (i + 1 < last) __builtin_prefetch(indices_ + rows[i + 1 - first].first);
          keep_smallest(LaborRow{rows[i - first], {indices_, nullptr, 0}, key, count, out}, heap);
        } else {
          choose(degree, count, derive(key, targets[i]), taken, out);
          for (int64_t j = 0; j < count; ++j) __builtin_prefetch(row + out[j]);
        }
      }
      for (int64_t i = first; i < last; ++i) {
        for (int64_t e = block.indptr[i]; e < block.indptr[i + 1]; ++e) {
          const int64_t edge = rows[i - first].edge(block.indices[e]);
          block.indices[e] = indices_[edge];
          if (weights_) block.weights[e] = weights_[edge];
          if (with_edge_ids) block.edge_ids[e] = edge;
        }
      }
    }
  }

  const int64_t edges = block.indices.size();
  block.nodes.reserve(std::min<int64_t>(num_targets + edges, position_.size()));
  block.nodes.assign(targets, targets + num_targets);
  // Edges lead to the first place of a target that is repeated, but a loop stays one.
  for (int64_t i = num_targets - 1; i >= 0; --i) position_[targets[i]] = i;
  for (int64_t i = 0, e = 0; i < num_targets; ++i) {
    for (; e < block.indptr[i + 1]; ++e) {
      if (e + kAhead < edges) __builtin_prefetch(&position_[block.indices[e + kAhead]]);
      block.indices[e] = block.indices[e] == targets[i] ? i : enlist(block.indices[e], block.nodes);
    }
  }
  forget(block.nodes);
  return block;
}

std::vector<int64_t> Sampler::cut(const int32_t* targets, int64_t num_targets, int64_t max_sources,
                                  int64_t max_edges) {
  std::vector<int64_t> runs;
  std::vector<int32_t> nodes;
  for (int64_t end = 0; end < num_targets;) {
    int64_t sources = 0, edges = 0;
    for (const int64_t first = end; end < num_targets; ++end) {
      const int32_t v = targets[end];
      enlist(v, nodes);
      for (int64_t e = indptr_[v]; e < indptr_[v + 1]; ++e) enlist(indices_[e], nodes);
      const int64_t more_sources = nodes.size(), more_edges = edges + indptr_[v + 1] - indptr_[v];
      if (end > first && (more_sources > max_sources || more_edges > max_edges)) break;
      sources = more_sources;
      edges = more_edges;
    }
    runs.insert(runs.end(), {end, sources, edges});
    forget(nodes);
    nodes.clear();
  }
  return runs;
}

}  // namespace hubwarp::cpu
