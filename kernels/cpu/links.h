// A mini-batch of links: their ends, their negatives, and the edges that its sample must not see.
#pragma once

#include <cstdint>
#include <vector>

namespace hubwarp::cpu {

// Node v owns the links starts[v] to starts[v + 1], which are the first edges of its sorted row.
struct LinkGraph {
  const int64_t *starts, *indptr;
  const int32_t* indices;
  int64_t nodes;
  bool directed;
  const int8_t* sides;        // of a bipartite graph, 1 for a target; or null
  const int32_t* candidates;  // the nodes at which a link may end
  int64_t num_candidates;
};

struct LinkBatch {
  std::vector<int32_t> targets;  // the distinct nodes at the ends
  std::vector<int32_t> ends;     // [2 + negatives, links]: places in `targets`, the sources' first
  std::vector<int64_t> hidden;   // ascending: the links' edges and their reverses
  std::vector<int32_t> hidden_rows;  // the place in `targets` of each one's row
};

// A negative pairs a link's source with a candidate other than that source. All draws depend on
// the key and the link's number alone.
LinkBatch link_batch(const LinkGraph& graph, const int64_t* numbers, int64_t links,
                     int64_t negatives, uint64_t key, bool hides);

}  // namespace hubwarp::cpu
