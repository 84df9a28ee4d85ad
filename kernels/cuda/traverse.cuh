// Runs a convolution's functor (common/rows.h) over a graph on the GPU, after TLPGNN.
//
// A team of threads, at most a warp, owns a task: a row, or a piece of a hub. Its lanes span the
// columns, so loads coalesce. Where a row is narrower than the team, several ways read different
// neighbours side by side and merge by shuffles. Columns past the lanes form further tiles.
#pragma once

#include <algorithm>

#include "common/convolve.h"
#include "common/pack.h"
#include "cuda/grid.cuh"

namespace hubwarp::cuda {

constexpr int kMaxThreads = 256;

struct Teams {
  int lane_bits, way_bits;

  __host__ __device__ int lanes() const { return 1 << lane_bits; }
  __host__ __device__ int ways() const { return 1 << way_bits; }
  __host__ __device__ int size_bits() const { return lane_bits + way_bits; }
  __device__ int way() const { return (threadIdx.x >> lane_bits) & (ways() - 1); }
  template <class Op>
  __device__ int column(int tile) const {
    return ((tile << lane_bits) + (threadIdx.x & (lanes() - 1))) * Op::kColumns;
  }
};

// The messages that a thread loads before it uses the first. A functor may set its own number.
template <class Op, class = void>
constexpr int kInFlightOf = Op::kLoadBytes > 16 ? 2 : 4;
template <class Op>
constexpr int kInFlightOf<Op, std::void_t<decltype(Op::kMostInFlight)>> = Op::kMostInFlight;

// A functor that waits on chains of short reads may ask for more resident blocks, and so for fewer
// registers. Turing holds four at most.
template <class Op, class = void>
constexpr int kBlocksAtOnceOf = 0;
#if __CUDA_ARCH__ >= 800
template <class Op>
constexpr int kBlocksAtOnceOf<Op, std::void_t<decltype(Op::kBlocksAtOnce)>> = Op::kBlocksAtOnce;
#endif

// A functor that keeps few messages in flight may have this many of a row's first neighbours
// prefetched at once, which takes no registers. It then gives their addresses by `upcoming`.
template <class Op, class = void>
constexpr int kPrefetchedOf = 0;
template <class Op>
constexpr int kPrefetchedOf<Op, std::void_t<decltype(Op::kPrefetched)>> = Op::kPrefetched;

// Whether a functor's lanes shuffle among themselves, so that every pass must lay them out alike.
template <class Op, class = void>
constexpr bool kLanesExchangeIn = false;
template <class Op>
constexpr bool kLanesExchangeIn<Op, std::void_t<decltype(Op::team_lanes)>> = true;

// Leaves the team's merged state in way 0. The whole warp must call it.
template <class Op>
__device__ __forceinline__ void merge_ways(const Op& op, typename Op::State& state, Teams teams) {
  constexpr int kFloats = sizeof(state) / sizeof(float);
  for (int step = teams.lanes(); step < (1 << teams.size_bits()); step <<= 1) {
    typename Op::State other;
#pragma unroll
    for (int j = 0; j < kFloats; ++j) {
      reinterpret_cast<float*>(&other)[j] =
          __shfl_xor_sync(kWholeWarp, reinterpret_cast<float*>(&state)[j], step);
    }
    op.merge(state, other);
  }
}

// Asks for the row itself, which a loop reads last, and for the first neighbours of this way.
template <class Op>
__device__ __forceinline__ void prefetch_first(const Rows& rows, const Op& op, const Work& work,
                                               int column, int way, int ways) {
  int ids[kPrefetchedOf<Op>];
#pragma unroll
  for (int k = 0; k < kPrefetchedOf<Op>; ++k) {
    ids[k] = way + k * ways < work.edges ? rows.indices[work.first_edge + way + k * ways] : -1;
  }
  const auto prefetch = [&](int row) {
    const size_t at = __cvta_generic_to_global(op.upcoming(row, column));
    asm volatile("prefetch.global.L2 [%0];" ::"l"(at));
  };
  if (work.row < op.self_rows) prefetch(work.row);
#pragma unroll
  for (const int id : ids) {
    if (id >= 0) prefetch(id);
  }
}

template <class Op>
__device__ __forceinline__ void run_task(const Rows& rows, const Op& op, Teams teams, int64_t task,
                                         int tile) {
  constexpr int kInFlight = kInFlightOf<Op>;
  const int column = teams.column<Op>(tile), way = teams.way(), ways = teams.ways();
  const Work work = task < rows.num_tasks && column < op.width ? rows.work(task) : Work{0, 0, -1};
  const bool live = work.row >= 0;
  auto state = op.empty();
  typename Op::Place place{};
  if (live) {
    if constexpr (kPrefetchedOf<Op> > 0) prefetch_first(rows, op, work, column, way, ways);
    place = op.enter(work.row, column);
    const int32_t* neighbours = rows.indices + work.first_edge;
    const int skipped = rows.skip_loops ? work.row : -1;

    // The ids of the next round are fetched while this round's rows are on their way.
    int next[kInFlight];
#pragma unroll
    for (int k = 0; k < kInFlight; ++k) {
      next[k] = way + k * ways < work.edges ? neighbours[way + k * ways] : skipped;
    }
    for (int i = way; i < work.edges; i += kInFlight * ways) {
      typename Op::Message messages[kInFlight];
      bool present[kInFlight];
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        present[k] = next[k] != skipped;
        if (present[k]) messages[k] = op.load(place, work.first_edge + i + k * ways, next[k]);
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        const int ahead = i + (kInFlight + k) * ways;
        next[k] = ahead < work.edges ? neighbours[ahead] : skipped;
      }
#pragma unroll
      for (int k = 0; k < kInFlight; ++k) {
        if (present[k]) op.add(state, place, messages[k]);
      }
    }
  }
  merge_ways(op, state, teams);
  if (!live || way != 0) return;
  if (work.slot < 0) {
    op.finish(state, place);
  } else {
    rows.partial(op, work.slot, column) = state;
  }
}

// Hardware assignment: a team for each task, placed by the block scheduler.
template <class Op>
__global__ void __launch_bounds__(kMaxThreads, kBlocksAtOnceOf<Op>)
    by_hardware(Rows rows, Op op, Teams teams) {
  run_task(rows, op, teams, thread_in_grid() >> teams.size_bits(), blockIdx.y);
}

// Software assignment: as many warps as fit on the chip take chunks of turns from a counter. In a
// turn each of a warp's teams does one task in one tile. Who does a task has no effect on its sum.
template <class Op>
__global__ void __launch_bounds__(kMaxThreads)
    by_pool(Rows rows, Op op, Teams teams, int tiles, int chunk, unsigned long long* counter) {
  const int lane = threadIdx.x % 32, teams_per_warp = 32 >> teams.size_bits();
  const int64_t chunks_per_tile = ceil_div(rows.num_tasks, teams_per_warp * chunk);
  for (int64_t taken; (taken = take_next(counter)) < chunks_per_tile * tiles;) {
    const int tile = taken / chunks_per_tile;
    const int64_t first = (taken - tile * chunks_per_tile) * chunk * teams_per_warp;
    for (int turn = 0; turn < chunk; ++turn) {
      run_task(rows, op, teams, first + turn * teams_per_warp + (lane >> teams.size_bits()), tile);
    }
  }
}

template <class Op>
__global__ void __launch_bounds__(kMaxThreads) merge_hubs(Rows rows, Op op, Teams teams) {
  const int64_t index = thread_in_grid() >> teams.size_bits();
  const int column = teams.column<Op>(blockIdx.y);
  const Hub hub = index < rows.num_hubs && column < op.width ? rows.hubs[index] : Hub{};
  auto state = op.empty();
#pragma unroll 4
  for (int i = teams.way(); i < hub.slots; i += teams.ways()) {
    op.merge(state, rows.partial(op, hub.first_slot + i, column));
  }
  merge_ways(op, state, teams);
  if (hub.slots > 0 && teams.way() == 0) op.finish(state, op.enter(hub.row, column));
}

template <class Op>
dim3 grid_for(int64_t items, const Op& op, Teams teams, int threads) {
  return dim3(ceil_div(items << teams.size_bits(), threads),
              ceil_div(op.width, teams.lanes() * Op::kColumns));
}

template <class Op>
cudaError_t traverse_with(const Rows& rows, Op op, const Launch& launch) {
  if constexpr (kLanesExchangeIn<Op>) op.team_lanes = launch.lanes;
  if (rows.num_tasks == 0 || op.width == 0) return cudaSuccess;
  const auto stream = static_cast<cudaStream_t>(launch.stream);
  const Teams teams{__builtin_ctz(launch.lanes), __builtin_ctz(launch.ways)};
  const int threads = launch.threads;
  const dim3 grid = grid_for(rows.num_tasks, op, teams, threads);
  if (launch.pool_chunk == 0) {
    by_hardware<<<grid, threads, 0, stream>>>(rows, op, teams);
  } else {
    int resident;
    auto* counter = static_cast<unsigned long long*>(launch.pool_counter);
    if (const auto error = open_pool(by_pool<Op>, threads, counter, stream, resident)) return error;
    const int blocks = std::min<int64_t>(resident, int64_t{grid.x} * grid.y);
    by_pool<<<blocks, threads, 0, stream>>>(rows, op, teams, grid.y, launch.pool_chunk, counter);
  }
  if (rows.num_hubs > 0) {
    const int lane_bits = kLanesExchangeIn<Op> ? teams.lane_bits : std::min(teams.lane_bits, 3);
    const Teams warps{lane_bits, 5 - lane_bits};
    merge_hubs<<<grid_for(rows.num_hubs, op, warps, threads), threads, 0, stream>>>(rows, op,
                                                                                    warps);
  }
  return cudaGetLastError();
}

template <class Op, int kBytes>
struct Sized : Op {
  static constexpr int kLoadBytes = kBytes;
};

// Runs the variant with the launch's vector length.
template <template <class, int> class Op, class T, int... Lengths, class Args>
const char* traverse_as(const Rows& rows, const Args& args, const Launch& launch) {
  cudaError_t error = cudaErrorInvalidValue;
  ((launch.vector == Lengths &&
    (error = traverse_with(rows, Sized<Op<T, Lengths>, Lengths * sizeof(T)>{{args}}, launch))),
   ...);
  return describe(error);
}

// With loads of 1 column, of 2, of 16 bytes, and of any `Longer` numbers of bytes.
template <template <class, int> class Op, int... Longer, class Args>
const char* traverse(const Rows& rows, const Args& args, const Launch& launch) {
  return launch.bf16 ? traverse_as<Op, BFloat16, 1, 2, 8, Longer / 2 ...>(rows, args, launch)
                     : traverse_as<Op, float, 1, 2, 4, Longer / 4 ...>(rows, args, launch);
}

}  // namespace hubwarp::cuda
