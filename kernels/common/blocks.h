// Sampling and block building in buffers of fixed capacity, with every live count in device memory,
// so that the whole sequence can be captured. It draws exactly what cpu/sampler.h draws.
//
// A count is written in full even where it passes its capacity. The buffers then hold a safe but
// useless part of the batch, and the host, seeing the count, draws that batch another way.
#pragma once

#include "common/claims.h"
#include "common/hidden.h"
#include "common/random.h"
#include "common/rows.h"

namespace hubwarp {

// The edges of one block, by target. Rows past the live targets are empty.
struct Hop {
  int64_t targets, edges, sources;  // capacities; edges + the last hop's sources < kUnseen
  int64_t* sizes;                   // the live targets, edges and sources
  int64_t* indptr;                  // [targets + 1]
  int32_t* indices;                 // [edges]
  float* inverse_degree;            // [targets]: 1 / a row's edges, or 1 without any
};

// One of the graph's arrays, whose first items may have a copy in faster memory.
struct Cached {
  const void *all, *first;
  int64_t count;

  template <class T>
  HW_INLINE T at(int64_t i) const {
    return static_cast<const T*>(i < count ? first : all)[i];
  }
};

// A row's draw by layer-neighbour sampling (LABOR; Balin and Catalyurek, 2023), as a list for the
// pass `smallest`. A hop gives each node one random number, and every row takes the `count` sources
// of the smallest numbers. Each row's draw is uniform, but rows tend to draw the same sources.
struct LaborRow {
  VisibleRow visible;
  Cached graph_indices;
  uint64_t key;
  int64_t count;
  int32_t* chosen;  // [count]: the places in the visible row

  HW_INLINE int64_t length() const { return visible.degree; }
  HW_INLINE int32_t item(int64_t i) const { return graph_indices.at<int32_t>(visible.edge(i)); }
  HW_INLINE uint64_t value(int32_t source, int64_t i) const {
    return (derive(key, source) & ~uint64_t{UINT32_MAX}) | i;
  }
  HW_INLINE void keep(int64_t rank, uint64_t value) const { chosen[rank] = value & UINT32_MAX; }
};

struct DrawArgs {
  Cached graph_indptr, graph_indices;
  Cached graph_weights;  // all null without weights
  Hidden hidden;
  // [nodes]: a listed node's place in `nodes`; while a hop runs, `claims` plus the first edge
  // that reaches a new one; and else kUnseen.
  int32_t* position;
  int64_t claims;  // above every place
  int64_t fanout;  // or -1
  bool labor;      // whether rows draw as `LaborRow` does, or else each by itself
  const int64_t* key;
  int32_t* nodes;     // [sources]: the targets, to which the new sources are added
  float* degree;      // [targets]: each one's visible in-edges
  float* weights;     // [edges], with graph_weights
  int64_t* edge_ids;  // [edges]: the places in graph_indices; or null

  HW_INLINE VisibleRow row(int64_t v) const {
    return hidden.row(graph_indptr.at<int64_t>(v), graph_indptr.at<int64_t>(v + 1));
  }
};

// Ends a batch: clears the table, and looks up a value for each listed node.
struct ForgetArgs {
  const int32_t* nodes;
  int64_t capacity;
  const int64_t* size;
  int32_t* position;
  const float* by_id;  // or null
  float* by_node;
};

struct TransposeArgs {
  int64_t* indptr;    // [sources + 1]
  int32_t* indices;   // [edges]
  int32_t* edge_ids;  // [edges]
  int32_t* scratch;   // [3, edges]
};

// Tasks for rows of any length: first the pieces of hubs, and then a task a row.
struct ScheduleArgs {
  const int64_t* indptr;
  int64_t rows, edges, piece;
  Task* tasks;    // [slots + rows]
  Hub* hubs;      // [slots / 2]
  int64_t slots;  // 2 * (edges / piece) or more

  HW_INLINE int64_t first(int64_t row) const { return indptr[row] < edges ? indptr[row] : edges; }
};

HW_INLINE int32_t row_of_edge(const Hop& hop, int64_t edge) {
  return count_below(hop.indptr, hop.targets, edge + 1) - 1;
}

// Draw i of Floyd's algorithm, without the draws before it. Draw i takes a number up to last(i) =
// degree - count + i, or last(i) itself if that number is taken. It is taken if an earlier draw
// hit it too, or if it is last(j) of an earlier draw j whose own number was taken.
HW_INLINE int64_t floyd_draw(int64_t degree, int64_t count, uint64_t key, int64_t i) {
  const int64_t base = degree - count, wanted = below(derive(key, i), base + i + 1);
  for (int64_t j = i, number = wanted;;) {
    for (int64_t earlier = 0; earlier < j; ++earlier) {
      if (below(derive(key, earlier), base + earlier + 1) == number) return base + i;
    }
    if (number < base || number == base + j) return wanted;
    j = number - base;
    number = below(derive(key, j), base + j + 1);
  }
}

template <class Passes>
void run(Passes& passes, const Hop hop, const DrawArgs args) {
  passes.scan(
      hop.targets + 1,
      HW_LAMBDA(int64_t i) {
        int64_t degree = 0;
        if (i < smaller(hop.sizes[0], hop.targets)) {
          lower_to(args.position + args.nodes[i], i);  // A repeated target keeps its first place.
          degree = args.row(args.nodes[i]).degree;
        }
        if (i < hop.targets) args.degree[i] = degree;
        return args.fanout < 0 ? degree : smaller(degree, args.fanout);
      },
      HW_LAMBDA(int64_t i, int64_t first, int64_t count) {
        hop.indptr[i] = first;
        if (i < hop.targets) hop.inverse_degree[i] = 1.f / (count > 0 ? count : 1);
        if (i == hop.targets) hop.sizes[1] = first, hop.sizes[2] = smaller(hop.sizes[0], i);
      });
  if (args.fanout == 0) return;

  if (args.labor && args.fanout > 0) {
    passes.smallest(
        hop.targets, HW_LAMBDA(int64_t row) {
          const int64_t first = hop.indptr[row];
          const int64_t count = smaller(hop.indptr[row + 1], hop.edges) - first;
          const VisibleRow visible = count > 0 ? args.row(args.nodes[row]) : VisibleRow{};
          if (visible.degree <= args.fanout) return LaborRow{};
          return LaborRow{visible, args.graph_indices, uint64_t(*args.key), count,
                          hop.indices + first};
        });
  }

  // Where most rows are full, a thread for each possible draw is spared the search for its row.
  const bool by_draw =
      args.fanout > 0 && hop.targets * args.fanout < smaller(2 * hop.edges, kUnseen);
  passes.each(
      by_draw ? hop.targets * args.fanout : hop.edges, HW_LAMBDA(int64_t item) {
        const int32_t row = by_draw ? int32_t(item) / int32_t(args.fanout) : row_of_edge(hop, item);
        const int64_t e = by_draw ? hop.indptr[row] + item - row * args.fanout : item;
        if (e >= smaller(hop.indptr[row + 1], hop.edges)) return;
        const int32_t v = args.nodes[row];
        const VisibleRow visible = args.row(v);
        const int64_t degree = visible.degree;
        const int64_t count = hop.indptr[row + 1] - hop.indptr[row], i = e - hop.indptr[row];
        int64_t drawn = i;
        if (count < degree) {
          drawn = args.labor ? hop.indices[e] : floyd_draw(degree, count, derive(*args.key, v), i);
        }
        const int64_t edge = visible.edge(drawn);
        const int32_t u = args.graph_indices.at<int32_t>(edge);
        hop.indices[e] = u == v ? ~row : u;  // A loop stays one, in each copy of a target.
        if (args.graph_weights.all) args.weights[e] = args.graph_weights.at<float>(edge);
        if (args.edge_ids) args.edge_ids[e] = edge;
        lower_to(args.position + u, args.claims + e);
      });

  // New sources are listed in the order of their first edge.
  // That edge replaces its claim while others read it; neither value is their own claim.
  passes.scan(
      hop.edges + 1,
      HW_LAMBDA(int64_t e) {
        if (e >= smaller(hop.indptr[hop.targets], hop.edges) || hop.indices[e] < 0) return false;
        return args.position[hop.indices[e]] == args.claims + e;
      },
      HW_LAMBDA(int64_t e, int64_t rank, int64_t is_first) {
        const int64_t place = smaller(hop.sizes[0], hop.targets) + rank;
        if (e == hop.edges) hop.sizes[2] = place;
        if (!is_first) return;
        args.position[hop.indices[e]] = place < hop.sources ? place : kUnseen;
        if (place < hop.sources) args.nodes[place] = hop.indices[e];
      });

  passes.each(
      hop.edges, HW_LAMBDA(int64_t e) {
        if (e >= hop.sizes[1]) return;
        const int32_t u = hop.indices[e], place = u < 0 ? ~u : args.position[u];
        hop.indices[e] = place < hop.sources ? place : 0;
      });
}

template <class Passes>
void run(Passes& passes, const ForgetArgs args) {
  passes.each(
      args.capacity, HW_LAMBDA(int64_t i) {
        if (i >= *args.size) return;
        args.position[args.nodes[i]] = kUnseen;
        if (args.by_id) args.by_node[i] = args.by_id[args.nodes[i]];
      });
}

// Groups the edges by source, in their own order within each.
template <class Passes>
void run(Passes& passes, const Hop hop, const TransposeArgs out) {
  int32_t *sources = out.scratch, *ids = sources + hop.edges, *sorted = ids + hop.edges;
  passes.each(
      hop.edges, HW_LAMBDA(int64_t e) {
        sources[e] = e < hop.sizes[1] ? hop.indices[e] : hop.sources;
        ids[e] = e;
      });
  passes.sort_pairs(sources, sorted, ids, out.edge_ids, hop.edges, hop.sources);
  passes.each(
      hop.edges > hop.sources ? hop.edges : hop.sources + 1, HW_LAMBDA(int64_t i) {
        if (i <= hop.sources) out.indptr[i] = count_below(sorted, hop.edges, i);
        if (i < hop.edges) out.indices[i] = row_of_edge(hop, out.edge_ids[i]);
      });
}

template <class Passes>
void run(Passes& passes, const ScheduleArgs args) {
  // Pieces are counted in the low half of a sum, and hubs in the high one. The items after the rows
  // see the totals, and clear the slots that are left.
  passes.scan(
      args.rows + args.slots,
      HW_LAMBDA(int64_t i) {
        const int64_t degree = i < args.rows ? args.first(i + 1) - args.first(i) : 0;
        return degree > args.piece ? (int64_t{1} << 32) + (degree - 1) / args.piece + 1 : 0;
      },
      HW_LAMBDA(int64_t i, int64_t before, int64_t own) {
        const int32_t slot = before & INT32_MAX, hub = before >> 32, pieces = own & INT32_MAX;
        if (const int64_t left = i - args.rows; left >= 0) {
          if (left >= slot) args.tasks[left] = {0, -1, -1};
          if (left >= hub && left < args.slots / 2) args.hubs[left] = {};
          return;
        }
        const int32_t row = i;
        const int64_t first = args.first(row), degree = args.first(row + 1) - first;
        args.tasks[args.slots + row] =
            pieces ? Task{0, -1, -1} : Task{first << 16 | degree, row, -1};
        if (pieces) args.hubs[hub] = {row, slot, pieces};
        for (int32_t j = 0; j < pieces; ++j) {
          const int64_t begin = degree * j / pieces, end = degree * (j + 1) / pieces;
          args.tasks[slot + j] = {(first + begin) << 16 | (end - begin), row, slot + j};
        }
      });
}

namespace cpu {
template <class... Args>
void build(const Args&... args);
}

namespace cuda {
// The scratch for any of these, or `locate`, on up to `count` items. Only a transpose sorts.
const char* measure_scratch(int64_t count, bool sorts, size_t& bytes);

template <class... Args>
const char* build(void* scratch, size_t scratch_bytes, void* stream, const Args&... args);
}  // namespace cuda

}  // namespace hubwarp
