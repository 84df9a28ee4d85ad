// Runs a convolution's functor (common/rows.h) over a graph on CPU threads.
#pragma once

#include <algorithm>
#include <atomic>

#include "common/convolve.h"
#include "common/pack.h"
#include "cpu/machine.h"

namespace hubwarp::cpu {

constexpr int kEdgesAhead = 32, kTasksAhead = 2, kIndexTasksAhead = 8;

template <class T>
HW_INLINE void prefetch(const void* row, int column, int elements) {
  const T* at = static_cast<const T*>(row) + column;
  for (int i = 0; i < elements; i += 64 / sizeof(T)) __builtin_prefetch(at + i);
}

template <class T, class Op>
HW_INLINE void visit(const Rows& rows, const Op& op, const Work& work, int column) {
  const auto place = op.enter(work.row, column);
  auto state = op.empty();
  const int skipped = rows.skip_loops ? work.row : -1;
  const int32_t* neighbours = rows.indices + work.first_edge;
  for (int i = 0; i < work.edges; ++i) {
    if (i + kEdgesAhead < work.edges) {
      prefetch<T>(op.gathered(neighbours[i + kEdgesAhead], sizeof(T)), column, Op::kColumns);
    }
    if (neighbours[i] == skipped) continue;
    op.add(state, place, op.load(place, work.first_edge + i, neighbours[i]));
  }
  if (work.slot < 0) {
    op.finish(state, place);
  } else {
    rows.partial(op, work.slot, column) = state;
  }
}

template <class T, class Op>
HW_INLINE void visit(const Rows& rows, const Op& op, const Hub& hub, int column) {
  auto state = op.empty();
  for (int i = 0; i < hub.slots; ++i) op.merge(state, rows.partial(op, hub.first_slot + i, column));
  op.finish(state, op.enter(hub.row, column));
}

// Covers a row with runs of each width in turn, so that the running values stay in registers.
template <template <class, int> class Op, class T, int... Widths>
struct Columns {
  using Element = T;

  template <class Args, class Item>
  static HW_INLINE void cover(const Rows& rows, const Args& args, const Item& item) {
    int column = 0;
    (run(rows, Op<T, Widths>{args}, item, column), ...);
  }

  template <class Sized, class Item>
  static HW_INLINE void run(const Rows& rows, const Sized& op, const Item& item, int& column) {
    for (; column + Sized::kColumns <= op.width; column += Sized::kColumns) {
      visit<T>(rows, op, item, column);
    }
  }
};

// Asks for what a functor touches at the row itself.
template <class T, class Args>
HW_INLINE void prefetch_own(const Args& args, int64_t row, int elements) {
  if constexpr (std::is_same_v<Args, SumArgs>) {
    if (args.target_scale) __builtin_prefetch(args.target_scale + row);
    if (args.streamed) return;
  }
  prefetch<T>(args.own(row, sizeof(T)), 0, elements);
}

template <class Cover, class Args>
HW_INLINE void run_tasks(const Rows rows, const Args args, int64_t first, int64_t last) {
  using T = typename Cover::Element;
  const int leading = std::min<int>(args.width, 512 / sizeof(T));
  for (int64_t i = first; i < last; ++i) {
    // Most rows are too short to hide their own latency, so later tasks' reads begin now.
    if (i + kIndexTasksAhead < last) {
      const Work far = rows.work(i + kIndexTasksAhead);
      __builtin_prefetch(rows.indices + far.first_edge);
      __builtin_prefetch(rows.indices + far.first_edge + std::min(far.edges, 16));
      prefetch_own<T>(args, far.row, leading);
    }
    if (i + kTasksAhead < last) {
      const Work near = rows.work(i + kTasksAhead);
      for (int j = 0; j < std::min(near.edges, kEdgesAhead); ++j) {
        prefetch<T>(args.gathered(rows.indices[near.first_edge + j], sizeof(T)), 0, leading);
      }
    }
    if (const Work work = rows.work(i); work.row >= 0) Cover::cover(rows, args, work);
  }
}

template <class Cover, class Args>
HW_AVX2 void run_tasks_avx2(const Rows& rows, const Args& args, int64_t first, int64_t last) {
  run_tasks<Cover>(rows, args, first, last);
}

template <class Cover, class Args>
void run_tasks_plain(const Rows& rows, const Args& args, int64_t first, int64_t last) {
  run_tasks<Cover>(rows, args, first, last);
}

template <class Cover, class Args>
void traverse_with(const Rows& rows, const Args& args, int threads) {
  constexpr int kSize = sizeof(typename Cover::Element);
  ask_for_huge_pages(args.own(0, kSize), args.own(rows.size, kSize));
  const auto run = has_avx2() ? run_tasks_avx2<Cover, Args> : run_tasks_plain<Cover, Args>;
  // Long runs keep a community's rows in one core's cache; short ones balance the threads.
  const int64_t at_once = std::clamp<int64_t>(rows.num_tasks / (16 * threads), 32, 1024);
#pragma omp parallel num_threads(threads) if (rows.num_tasks > at_once)
  {
#pragma omp for schedule(dynamic)
    for (int64_t first = 0; first < rows.num_tasks; first += at_once) {
      run(rows, args, first, std::min(first + at_once, rows.num_tasks));
    }
#pragma omp for schedule(dynamic, 16) nowait
    for (int64_t i = 0; i < rows.num_hubs; ++i) {
      if (rows.hubs[i].slots > 0) Cover::cover(rows, args, rows.hubs[i]);
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);  // Streamed stores are weakly ordered.
  }
}

template <template <class, int> class Op, int... Widths, class Args>
void traverse(const Rows& rows, const Args& args, const Launch& launch) {
  if (launch.bf16) {
    traverse_with<Columns<Op, BFloat16, Widths...>>(rows, args, launch.threads);
  } else {
    traverse_with<Columns<Op, float, Widths...>>(rows, args, launch.threads);
  }
}

// For a functor whose runs must all have the launch's vector length: 1, 2 or 8 on the CPU.
template <template <class, int> class Op, class Args>
void traverse_by_vector(const Rows& rows, const Args& args, const Launch& launch) {
  if (launch.vector == 1) return traverse<Op, 1>(rows, args, launch);
  if (launch.vector == 2) return traverse<Op, 2>(rows, args, launch);
  traverse<Op, 8>(rows, args, launch);
}

}  // namespace hubwarp::cpu
