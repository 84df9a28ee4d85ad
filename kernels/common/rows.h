// A graph as a traversal sees it, and the functor that a traversal runs.
//
// A convolution is a functor Op<T, V> over V adjacent columns of one row:
//
//   State    running values in fp32, at most V * kStatePerColumn floats, and nothing else
//   Place    what stays fixed for a row and its columns
//   Message  what one edge reads from memory
//
//   Place   enter(row, column)
//   State   empty()
//   Message load(place, edge, neighbour)    only reads, so that several can be in flight
//   void    add(state, place, message)
//   void    merge(state, other)             joins the states of two runs of edges
//   void    finish(state, place)            writes the row; called exactly once for each
//
// cpu/traverse.h and cuda/traverse.cuh run it. Every row pulls from its neighbours and all
// merges have a fixed order, so there are no floating-point atomics and results repeat.
#pragma once

#include "common/portable.h"

namespace hubwarp {

// A run of one row's edges. hubwarp.graph.schedule and common/blocks.h write these.
struct alignas(16) Task {
  int64_t span;  // first edge << 16 | number of edges
  int32_t row;   // -1 for a task that is only padding
  int32_t slot;  // where a piece of a hub leaves its state; -1 for a whole row
};

// A row cut into pieces, whose states lie in consecutive slots. Padding has no slots.
struct Hub {
  int32_t row, first_slot, slots;
};

struct Work {
  int64_t first_edge;
  int32_t edges, row, slot;
};

struct Rows {
  const int64_t* indptr;   // [size + 1]
  const int32_t* indices;  // [edges]
  const Task* tasks;       // [num_tasks], or null: then task i is the whole of row i
  const Hub* hubs;         // [num_hubs]
  float* partials;         // [slots, width, kStatePerColumn]
  int64_t size, num_tasks, num_hubs;
  bool skip_loops;  // leave out the edges whose neighbour is the row itself

  HW_INLINE Work work(int64_t i) const {
    if (!tasks) {
      return {indptr[i], static_cast<int32_t>(indptr[i + 1] - indptr[i]), static_cast<int32_t>(i),
              -1};
    }
    const Task task = tasks[i];
    return {task.span >> 16, static_cast<int32_t>(task.span & 0xffff), task.row, task.slot};
  }

  template <class Op>
  HW_INLINE typename Op::State& partial(const Op& op, int64_t slot, int column) const {
    float* at = partials + (slot * op.width + column) * Op::kStatePerColumn;
    return *reinterpret_cast<typename Op::State*>(at);
  }
};

}  // namespace hubwarp
