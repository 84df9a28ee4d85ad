// Passes over arrays, queued on a stream: what common/blocks.h and common/gather.h are made of.
#pragma once

#include <cub/device/device_radix_sort.cuh>

#include "cuda/scan.cuh"
#include "cuda/smallest.cuh"

namespace hubwarp::cuda {

template <class Body>
__global__ void run_each(int64_t count, Body body) {
  if (thread_in_grid() < count) body(thread_in_grid());
}

// After an error, later passes do nothing. Counts are below 2^31.
struct Passes {
  void* scratch;  // It begins as zeros. Scans use its start, and sorts its end.
  size_t scratch_bytes;
  cudaStream_t stream;
  cudaError_t error = cudaSuccess;

  template <class Body>
  void each(int64_t count, Body body) {
    if (error || count == 0) return;
    run_each<<<ceil_div(count, 256), 256, 0, stream>>>(count, body);
    error = cudaGetLastError();
  }

  // Calls emit(i, the sum of the values before i, value(i)), while later values are still found.
  template <class Value, class Emit>
  void scan(int64_t count, Value value, Emit emit) {
    if (error || count == 0) return;
    run_scan<<<ceil_div(count, kScanTile), kScanThreads, 0, stream>>>(
        count, static_cast<ScanState*>(scratch), value, emit);
    error = cudaGetLastError();
  }

  // For each list that list_of(i) gives, calls keep(rank, value) with its `count` smallest values,
  // which are distinct. A list has `length()` values, each of which is value(item(j), j).
  template <class ListOf>
  void smallest(int64_t lists, ListOf list_of) {
    if (error || lists == 0) return;
    run_smallest<<<ceil_div(lists, kSmallestWarps), 32 * kSmallestWarps, 0, stream>>>(lists,
                                                                                      list_of);
    error = cudaGetLastError();
  }

  // Stable. Returns the scratch that it needs, and without any does nothing else.
  size_t sort_pairs(const int32_t* keys, int32_t* sorted_keys, const int32_t* values,
                    int32_t* sorted_values, int64_t count, int64_t largest_key) {
    size_t bytes = 0;
    const auto sort = [&](void* space) {
      if (error) return;
      error = cub::DeviceRadixSort::SortPairs(space, bytes, reinterpret_cast<const uint32_t*>(keys),
                                              reinterpret_cast<uint32_t*>(sorted_keys), values,
                                              sorted_values, int(count), 0,
                                              64 - __builtin_clzll(largest_key | 1), stream);
    };
    sort(nullptr);
    if (scratch) sort(static_cast<char*>(scratch) + scratch_bytes - bytes);
    return bytes;
  }
};

}  // namespace hubwarp::cuda
