// Runs a convolution's functor (common/rows.h) over a graph on CPU threads.
#pragma once

#include <algorithm>

#include "common/convolve.h"
#include "common/pack.h"

namespace hubwarp::cpu {

constexpr int64_t kTasksAtOnce = 128;

template <class Op>
HW_INLINE void visit(const Rows& rows, const Op& op, const Work& work, int column) {
  const auto place = op.enter(work.row, column);
  auto state = op.empty();
  const int skipped = rows.skip_loops ? work.row : -1;
  for (int64_t edge = work.first_edge; edge < work.first_edge + work.edges; ++edge) {
    const int neighbour = rows.indices[edge];
    if (neighbour != skipped) op.add(state, place, op.load(place, edge, neighbour));
  }
  if (work.slot < 0) {
    op.finish(state, place);
  } else {
    rows.partial(op, work.slot, column) = state;
  }
}

template <class Op>
HW_INLINE void visit(const Rows& rows, const Op& op, const Hub& hub, int column) {
  auto state = op.empty();
  for (int i = 0; i < hub.slots; ++i) op.merge(state, rows.partial(op, hub.first_slot + i, column));
  op.finish(state, op.enter(hub.row, column));
}

// Covers a row with runs of each width in turn, so that the running values stay in registers.
template <template <class, int> class Op, class T, int... Widths>
struct Columns {
  template <class Args, class Item>
  static HW_INLINE void cover(const Rows& rows, const Args& args, const Item& item) {
    int column = 0;
    (run(rows, Op<T, Widths>{args}, item, column), ...);
  }

  template <class Sized, class Item>
  static HW_INLINE void run(const Rows& rows, const Sized& op, const Item& item, int& column) {
    for (; column + Sized::kColumns <= op.width; column += Sized::kColumns) {
      visit(rows, op, item, column);
    }
  }
};

template <class Cover, class Args>
HW_INLINE void run_tasks(const Rows rows, const Args args, int64_t first, int64_t last) {
  for (int64_t i = first; i < last; ++i) Cover::cover(rows, args, rows.work(i));
}

// The same loop is compiled twice, and chosen at run time, so one build suits every x86-64.
#ifdef __x86_64__
#define HW_AVX2 __attribute__((target("avx2,fma")))
inline bool has_avx2() { return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"); }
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

template <class Cover, class Args>
void traverse_with(const Rows& rows, const Args& args, int threads) {
  const auto run = has_avx2() ? run_tasks_avx2<Cover, Args> : run_tasks_plain<Cover, Args>;
#pragma omp parallel num_threads(threads) if (rows.num_tasks > kTasksAtOnce)
  {
#pragma omp for schedule(dynamic)
    for (int64_t first = 0; first < rows.num_tasks; first += kTasksAtOnce) {
      run(rows, args, first, std::min(first + kTasksAtOnce, rows.num_tasks));
    }
#pragma omp for schedule(dynamic, 16)
    for (int64_t i = 0; i < rows.num_hubs; ++i) Cover::cover(rows, args, rows.hubs[i]);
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

}  // namespace hubwarp::cpu
