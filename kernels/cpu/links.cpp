#include "cpu/links.h"

#include "common/random.h"
#include "cpu/search.h"

namespace hubwarp::cpu {
namespace {

// Replaces each node by its place among the distinct ones, and returns those.
std::vector<int32_t> number_distinct(std::vector<int32_t>& nodes) {
  int64_t slots = 1;
  while (slots < 4 * static_cast<int64_t>(nodes.size())) slots *= 2;
  std::vector<int32_t> table(slots, -1), distinct;
  for (int32_t& node : nodes) {
    int64_t slot = below(derive(0, node), slots);
    while (table[slot] >= 0 && distinct[table[slot]] != node) slot = (slot + 1) & (slots - 1);
    if (table[slot] < 0) {
      table[slot] = static_cast<int32_t>(distinct.size());
      distinct.push_back(node);
    }
    node = table[slot];
  }
  return distinct;
}

}  // namespace

LinkBatch link_batch(const LinkGraph& graph, const int64_t* numbers, int64_t links,
                     int64_t negatives, uint64_t key, bool hides) {
  // Nearly every read of the graph misses the cache, so each kind has a short loop of its own.
  std::vector<int64_t> owners(links), edges(links), reverses(links);
  std::vector<int32_t> others(links);
  const auto owner_of = [&](int64_t i) { return Search{0, graph.nodes, numbers[i] + 1}; };
  lower_bounds(graph.starts + 1, links, owner_of, owners.data());
  for (int64_t i = 0; i < links; ++i) {
    edges[i] = graph.indptr[owners[i]] + numbers[i] - graph.starts[owners[i]];
  }
  for (int64_t i = 0; i < links; ++i) others[i] = graph.indices[edges[i]];

  LinkBatch batch;
  batch.ends.resize((2 + negatives) * links);
  std::vector<bool> turned(links);  // Whether the owner is the source.
  for (int64_t i = 0; i < links; ++i) {
    const uint64_t own = derive(key, numbers[i]);
    // A negative replaces the target, which in an undirected link may be either end.
    turned[i] = graph.sides ? !graph.sides[owners[i]] : !graph.directed && below(own, 2);
    const int32_t source = batch.ends[i] = turned[i] ? owners[i] : others[i];
    batch.ends[links + i] = turned[i] ? others[i] : owners[i];
    for (int64_t j = 0; j < negatives; ++j) {
      const int64_t drawn = below(derive(own, j), graph.num_candidates - !graph.sides);
      batch.ends[(2 + j) * links + i] =
          graph.sides ? graph.candidates[drawn] : drawn + (drawn >= source);
    }
  }
  batch.targets = number_distinct(batch.ends);
  if (!hides) return batch;

  const auto reverse_of = [&](int64_t i) {
    return Search{graph.indptr[others[i]], graph.indptr[others[i] + 1], owners[i]};
  };
  lower_bounds(graph.indices, links, reverse_of, reverses.data());
  std::vector<std::pair<int64_t, int32_t>> hidden;
  for (int64_t i = 0; i < links; ++i) {
    hidden.emplace_back(edges[i], batch.ends[i + (turned[i] ? 0 : links)]);
    if (reverses[i] < graph.indptr[others[i] + 1] && graph.indices[reverses[i]] == owners[i]) {
      hidden.emplace_back(reverses[i], batch.ends[i + (turned[i] ? links : 0)]);
    }
  }
  std::sort(hidden.begin(), hidden.end());
  hidden.erase(std::unique(hidden.begin(), hidden.end()), hidden.end());
  for (const auto& [edge, row] : hidden) {
    batch.hidden.push_back(edge);
    batch.hidden_rows.push_back(row);
  }
  return batch;
}

}  // namespace hubwarp::cpu
