// A prefix sum in one launch, with the work before and after it inside (Merrill and Garland's
// decoupled look-back). A tile publishes its own sum, adds up those before it back to one that
// knows its prefix, and then publishes its own prefix.
#pragma once

#include <cub/block/block_scan.cuh>

#include "cuda/grid.cuh"

namespace hubwarp::cuda {

constexpr int kScanThreads = 256, kScanItems = 4, kScanTile = kScanThreads * kScanItems;

// All zeros before a scan, and again after it.
struct ScanState {
  unsigned begun, ended;  // tiles

  static constexpr uint64_t kOwnSum = 1ull << 62, kPrefix = 1ull << 63, kValue = kOwnSum - 1;

  static size_t bytes(int64_t count) { return 8 * (1 + ceil_div(count, kScanTile)); }
  __device__ volatile uint64_t* published() { return reinterpret_cast<uint64_t*>(this + 1); }

  // The sum of the tiles before this one. The whole warp must call it.
  __device__ int64_t look_back(int tile) {
    const int lane = threadIdx.x;
    int64_t sum = 0;
    for (int nearest = tile - 1;; nearest -= 32) {
      uint64_t word = nearest < lane ? kPrefix : 0;
      while (!word) word = published()[nearest - lane];
      const unsigned knowing = __ballot_sync(kWholeWarp, word >= kPrefix);
      int64_t part = knowing && lane >= __ffs(knowing) ? 0 : word & kValue;
      for (int step = 1; step < 32; step <<= 1) part += __shfl_xor_sync(kWholeWarp, part, step);
      sum += part;
      if (knowing) return sum;
    }
  }
};

template <class Value, class Emit>
__global__ void __launch_bounds__(kScanThreads)
    run_scan(int64_t count, ScanState* state, Value value, Emit emit) {
  using BlockScan = cub::BlockScan<int64_t, kScanThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename BlockScan::TempStorage storage;
  __shared__ int64_t before_tile;
  __shared__ int tile;
  __shared__ bool is_last;
  // Tiles are taken in order, so those that one waits for are running.
  if (threadIdx.x == 0) tile = atomicAdd(&state->begun, 1);
  __syncthreads();

  const int64_t first = int64_t{tile} * kScanTile + threadIdx.x * kScanItems;
  int64_t values[kScanItems], before[kScanItems], own_sum;
#pragma unroll
  for (int k = 0; k < kScanItems; ++k) values[k] = first + k < count ? value(first + k) : 0;
  BlockScan(storage).ExclusiveSum(values, before, own_sum);
  if (threadIdx.x < 32) {
    if (threadIdx.x == 0) state->published()[tile] = ScanState::kOwnSum | own_sum;
    const int64_t sum = state->look_back(tile);
    if (threadIdx.x == 0) {
      state->published()[tile] = ScanState::kPrefix | (sum + own_sum);
      __threadfence();
      before_tile = sum;
      is_last = atomicAdd(&state->ended, 1) == gridDim.x - 1;
    }
  }
  __syncthreads();

#pragma unroll
  for (int k = 0; k < kScanItems; ++k) {
    if (first + k < count) emit(first + k, before_tile + before[k], values[k]);
  }
  if (!is_last) return;
  for (unsigned i = threadIdx.x; i < gridDim.x; i += kScanThreads) state->published()[i] = 0;
  if (threadIdx.x == 0) *state = {};
}

}  // namespace hubwarp::cuda
