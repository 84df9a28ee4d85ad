// Runs a convolution's functor (common/rows.h) over a graph on CPU threads.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <atomic>

#include "common/convolve.h"
#include "common/pack.h"

namespace hubwarp::cpu {

constexpr int kEdgesAhead = 32, kTasksAhead = 2, kIndexTasksAhead = 8;

template <class T>
HW_INLINE void prefetch(const void* matrix, int64_t first_element, int elements) {
  const T* at = static_cast<const T*>(matrix) + first_element;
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
      const int64_t ahead = neighbours[i + kEdgesAhead];
      prefetch<T>(op.gathered(), ahead * op.width + column, Op::kColumns);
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
  prefetch<T>(args.own(), row * args.width, elements);
}

template <class Cover, class Args>
HW_INLINE void run_tasks(const Rows rows, const Args args, int64_t first, int64_t last) {
  using T = typename Cover::Element;
  const int64_t width = args.width;
  const int leading = std::min<int>(width, 512 / sizeof(T));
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
        prefetch<T>(args.gathered(), rows.indices[near.first_edge + j] * width, leading);
      }
    }
    Cover::cover(rows, args, rows.work(i));
  }
}

// The same loop is compiled twice, and chosen at run time, so one build suits every x86-64.
#ifdef __x86_64__
#define HW_AVX2 __attribute__((target("avx2")))
inline bool has_avx2() { return __builtin_cpu_supports("avx2"); }
#else
#define HW_AVX2
inline bool has_avx2() { return false; }
#endif

template <class Cover, class Args>
HW_AVX2 void run_tasks_avx2(const Rows& rows, const Args& args, int64_t first, int64_t last) {
  run_tasks<Cover>(rows, args, first, last);
}

template <class Cover, class Args>
void run_tasks_plain(const Rows& rows, const Args& args, int64_t first, int64_t last) {
  run_tasks<Cover>(rows, args, first, last);
}

// A large output is fresh memory, and faulting it in 4 KiB at a time costs as much as the sums.
inline void ask_for_huge_pages([[maybe_unused]] const void* at, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kPage = 2 << 20;
  const uintptr_t first = (reinterpret_cast<uintptr_t>(at) + kPage - 1) & ~(kPage - 1);
  const uintptr_t last = (reinterpret_cast<uintptr_t>(at) + bytes) & ~(kPage - 1);
  if (last > first + kPage) madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
#endif
}

template <class Cover, class Args>
void traverse_with(const Rows& rows, const Args& args, int threads) {
  ask_for_huge_pages(args.own(), rows.size * args.width * sizeof(typename Cover::Element));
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
    for (int64_t i = 0; i < rows.num_hubs; ++i) Cover::cover(rows, args, rows.hubs[i]);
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
