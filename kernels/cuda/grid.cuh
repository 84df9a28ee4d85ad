// Small things that all CUDA sources need.
#pragma once

#include <cuda_runtime.h>

#include <cstdint>

namespace hubwarp::cuda {

constexpr unsigned kWholeWarp = 0xffffffffu;

__host__ __device__ inline int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }

__device__ __forceinline__ int64_t thread_in_grid() {
  return int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
}

// The next number from a task pool's counter. The whole warp must call it, and gets the same one.
__device__ __forceinline__ int64_t take_next(unsigned long long* counter) {
  const unsigned long long taken = threadIdx.x % 32 == 0 ? atomicAdd(counter, 1) : 0;
  return __shfl_sync(kWholeWarp, taken, 0);
}

// Zeroes a pool's counter, and finds how many blocks of its kernel the current device holds.
template <class Kernel>
cudaError_t open_pool(Kernel kernel, int threads, unsigned long long* counter, cudaStream_t stream,
                      int& blocks) {
  int device, processors, each;
  cudaError_t error = cudaGetDevice(&device);
  if (!error) error = cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, device);
  if (!error) error = cudaOccupancyMaxActiveBlocksPerMultiprocessor(&each, kernel, threads, 0);
  if (error) return error;
  blocks = processors * each;
  return cudaMemsetAsync(counter, 0, sizeof *counter, stream);
}

inline const char* describe(cudaError_t error) {
  return error == cudaSuccess ? nullptr : cudaGetErrorString(error);
}

}  // namespace hubwarp::cuda
