// Passes over arrays, queued on a stream: what common/blocks.h and common/gather.h are made of.
#pragma once

#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cuda/grid.cuh"

namespace hubwarp::cuda {

template <class Body>
__global__ void run_each(int64_t count, Body body) {
  if (thread_in_grid() < count) body(thread_in_grid());
}

// After an error, later passes do nothing. Counts are below 2^31.
struct Passes {
  void*
      scratch;  // Null only measures: the sums and sorts then raise `scratch_bytes` to their need.
  size_t scratch_bytes;
  cudaStream_t stream;
  cudaError_t error = cudaSuccess;

  template <class Body>
  void each(int64_t count, Body body) {
    if (error || count == 0) return;
    run_each<<<ceil_div(count, 256), 256, 0, stream>>>(count, body);
    error = cudaGetLastError();
  }

  template <class T>
  void exclusive_sum(T* values, int64_t count) {
    size_t bytes = scratch_bytes;
    if (!error) error = cub::DeviceScan::ExclusiveSum(scratch, bytes, values, int(count), stream);
    scratch_bytes = std::max(scratch_bytes, bytes);
  }

  // Stable.
  template <class T>
  void sort_pairs(const T* keys, T* sorted_keys, const T* values, T* sorted_values, int64_t count,
                  int64_t largest_key) {
    using Key = std::make_unsigned_t<T>;
    size_t bytes = scratch_bytes;
    if (error) return;
    error = cub::DeviceRadixSort::SortPairs(
        scratch, bytes, reinterpret_cast<const Key*>(keys), reinterpret_cast<Key*>(sorted_keys),
        values, sorted_values, int(count), 0, 64 - __builtin_clzll(largest_key | 1), stream);
    scratch_bytes = std::max(scratch_bytes, bytes);
  }
};

}  // namespace hubwarp::cuda
