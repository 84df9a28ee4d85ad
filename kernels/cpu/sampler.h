// Neighbour sampling without replacement, a hop at a time.
#pragma once

#include <cstdint>
#include <vector>

#include "common/hidden.h"

namespace hubwarp::cpu {

// The edges drawn for some targets. `indices` point into `nodes`, which holds the targets and then
// the other sources in the order of their first edge.
struct Block {
  std::vector<int64_t> indptr;
  std::vector<int32_t> indices, nodes;
  std::vector<float> weights;     // if the graph has them
  std::vector<int64_t> edge_ids;  // if asked for: the places in the graph's indices
};

// Not for concurrent use: calls share one table with an entry a node.
class Sampler {
 public:
  Sampler(const int64_t* indptr, const int32_t* indices, const float* weights, int64_t num_nodes);

  // Draws `fanout` in-edges of each of the targets, or all if it is -1. A target's draw
  // depends on the key and its own id alone, and is that of a graph without the hidden edges.
  // With `labor`, the targets draw as `LaborRow` of common/blocks.h does.
  Block draw(const int32_t* targets, int64_t num_targets, int64_t fanout, bool labor, uint64_t key,
             Hidden hidden, bool with_edge_ids, int threads);

  // Cuts the targets into runs whose whole neighbourhoods keep within both limits, but for a run of
  // one target. Returns (end, sources, edges) for each run, flat.
  std::vector<int64_t> cut(const int32_t* targets, int64_t num_targets, int64_t max_sources,
                           int64_t max_edges);

 private:
  int32_t enlist(int32_t node, std::vector<int32_t>& nodes);
  void forget(const std::vector<int32_t>& nodes);

  const int64_t* indptr_;
  const int32_t* indices_;
  const float* weights_;           // or null
  std::vector<int32_t> position_;  // in the list being built; -1 between calls
};

}  // namespace hubwarp::cpu
