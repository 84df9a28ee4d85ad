// Finds the smallest few values of each of many lists, whose lengths differ widely.
//
// A warp keeps the smallest values so far in its lanes, in ascending order, so that most values are
// turned away by one comparison. Each warp takes a short list, and a block shares a long one.
#pragma once

#include "cuda/grid.cuh"

namespace hubwarp::cuda {

constexpr int kSmallestWarps = 8, kItemsInFlight = 4, kLongList = 2048;
constexpr uint64_t kNoValue = UINT64_MAX;

// Merges each lane's `value` into the lanes' `best`, of which the first `count` are kept.
__device__ __forceinline__ void offer(uint64_t& best, uint64_t value, int count) {
  const int lane = threadIdx.x % 32;
  while (const unsigned entering =
             __ballot_sync(kWholeWarp, value < __shfl_sync(kWholeWarp, best, count - 1))) {
    const int from = __ffs(entering) - 1;
    const uint64_t taken = __shfl_sync(kWholeWarp, value, from);
    const uint64_t before = __shfl_up_sync(kWholeWarp, best, 1);
    if (best > taken) best = lane > 0 && before > taken ? before : taken;
    if (lane == from) value = kNoValue;
  }
}

// Returns the `count` smallest values from `floor` upward, in one warp's share of a list.
template <class List>
__device__ __forceinline__ uint64_t smallest_in_share(const List& list, int count, uint64_t floor,
                                                      int warp, int warps) {
  constexpr int kAtOnce = 32 * kItemsInFlight;
  const int lane = threadIdx.x % 32;
  uint64_t best = kNoValue;
  for (int64_t first = warp * kAtOnce; first < list.length(); first += warps * kAtOnce) {
    int32_t items[kItemsInFlight];
#pragma unroll
    for (int k = 0; k < kItemsInFlight; ++k) {
      const int64_t i = first + 32 * k + lane;
      items[k] = i < list.length() ? list.item(i) : 0;
    }
#pragma unroll
    for (int k = 0; k < kItemsInFlight; ++k) {
      if (first + 32 * k >= list.length()) break;
      const int64_t i = first + 32 * k + lane;
      const uint64_t value = list.value(items[k], i);
      offer(best, i < list.length() && value >= floor ? value : kNoValue, count);
    }
  }
  return best;
}

// Each round finds the next 32 values. With `shares`, all the block's warps must call it.
template <class List>
__device__ __forceinline__ void keep_smallest(const List& list, uint64_t (*shares)[32]) {
  const int lane = threadIdx.x % 32, warp = shares ? threadIdx.x / 32 : 0;
  uint64_t floor = 0;
  for (int64_t done = 0; done < list.count; done += 32) {
    const int count = list.count - done < 32 ? list.count - done : 32;
    uint64_t best = smallest_in_share(list, count, floor, warp, shares ? kSmallestWarps : 1);
    if (shares) {
      shares[warp][lane] = lane < count ? best : kNoValue;
      __syncthreads();
      for (int other = 0; other < kSmallestWarps; ++other) {
        if (other != warp) offer(best, shares[other][lane], count);
      }
      __syncthreads();
    }
    if (warp == 0 && lane < count) list.keep(done + lane, best);
    floor = __shfl_sync(kWholeWarp, best, count - 1) + 1;
  }
}

template <class ListOf>
__global__ void __launch_bounds__(32 * kSmallestWarps) run_smallest(int64_t lists, ListOf list_of) {
  __shared__ uint64_t shares[kSmallestWarps][32];
  __shared__ bool is_long[kSmallestWarps];
  const int warp = threadIdx.x / 32;
  // Long lists tend to lie together, so a block's lists lie far apart.
  const auto list_of_warp = [&](int each) { return int64_t{each} * gridDim.x + blockIdx.x; };
  bool own_is_long = false;
  if (list_of_warp(warp) < lists) {
    const auto own = list_of(list_of_warp(warp));
    own_is_long = own.length() > kLongList;
    if (!own_is_long) keep_smallest(own, nullptr);
  }
  if (threadIdx.x % 32 == 0) is_long[warp] = own_is_long;
  __syncthreads();
  for (int each = 0; each < kSmallestWarps; ++each) {
    if (is_long[each]) keep_smallest(list_of(list_of_warp(each)), shares);
  }
}

}  // namespace hubwarp::cuda
