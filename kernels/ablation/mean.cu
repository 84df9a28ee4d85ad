#include "ablation/ablation.h"
#include "cuda/grid.cuh"

namespace hubwarp::cuda {
namespace {

constexpr int kThreads = 128;

__device__ int64_t warp_in_grid() { return thread_in_grid() / 32; }
__device__ int lane() { return threadIdx.x % 32; }

__global__ void push(MeanArgs a) {
  const int64_t source = warp_in_grid();
  if (source >= a.items) return;
  const int64_t first = a.indptr[source], last = a.indptr[source + 1];
  for (int column = lane(); column < a.width; column += 32) {
    const float value = a.x[source * a.width + column];
    for (int64_t e = first; e < last; ++e) {
      const int64_t target = a.indices[e];
      atomicAdd(a.out + target * a.width + column, value * a.scale[target]);
    }
  }
}

__global__ void edge_centric(MeanArgs a) {
  const int64_t edge = warp_in_grid();
  if (edge >= a.items) return;
  const int64_t source = a.indices[edge], target = a.owners[edge];
  const float scale = a.scale[target];
  for (int column = lane(); column < a.width; column += 32) {
    atomicAdd(a.out + target * a.width + column, a.x[source * a.width + column] * scale);
  }
}

__device__ __forceinline__ float sum_column(const MeanArgs& a, int64_t first, int64_t last,
                                            int column) {
  float sum = 0;
#pragma unroll 4
  for (int64_t e = first; e < last; ++e) {
    sum += __ldg(a.x + int64_t{__ldg(a.indices + e)} * a.width + column);
  }
  return sum;
}

__global__ void neighbour_group(MeanArgs a) {
  const int64_t group = warp_in_grid();
  if (group >= a.items) return;
  const int64_t first = a.indptr[group], last = a.indptr[group + 1], target = a.owners[group];
  const float scale = a.scale[target];
  for (int column = lane(); column < a.width; column += 32) {
    atomicAdd(a.out + target * a.width + column, sum_column(a, first, last, column) * scale);
  }
}

// One row, of which this thread does every `step`th column.
__device__ __forceinline__ void pull(const MeanArgs& a, int64_t row, int first_column, int step) {
  const int64_t first = a.indptr[row], last = a.indptr[row + 1];
  const float scale = a.scale[row];
  for (int column = first_column; column < a.width; column += step) {
    a.out[row * a.width + column] = sum_column(a, first, last, column) * scale;
  }
}

__global__ void thread_per_vertex(MeanArgs a) {
  if (thread_in_grid() < a.items) pull(a, thread_in_grid(), 0, 1);
}

// The barrier stops the compiler from keeping the sum and the bound in registers.
__global__ void uncached(MeanArgs a) {
  const int64_t row = warp_in_grid();
  if (row >= a.items) return;
  for (int column = lane(); column < a.width; column += 32) {
    float* sum = a.out + row * a.width + column;
    *sum = 0;
    for (int64_t e = a.indptr[row]; e < a.indptr[row + 1]; ++e) {
      *sum += a.x[int64_t{a.indices[e]} * a.width + column];
      asm volatile("" ::: "memory");
    }
    *sum *= a.scale[row];
  }
}

__global__ void tlpgnn_hardware(MeanArgs a) {
  if (warp_in_grid() < a.items) pull(a, warp_in_grid(), lane(), 32);
}

__global__ void tlpgnn_software(MeanArgs a) {
  for (int64_t first; (first = take_next(a.counter) * a.pool_chunk) < a.items;) {
    for (int64_t row = first; row < first + a.pool_chunk && row < a.items; ++row) {
      pull(a, row, lane(), 32);
    }
  }
}

}  // namespace

const char* ablation_mean(Rung rung, const MeanArgs& args, void* given_stream) {
  const auto stream = static_cast<cudaStream_t>(given_stream);
  if (rung <= Rung::kNeighbourGroup) {
    const size_t bytes = sizeof(float) * args.vertices * args.width;
    if (const auto error = cudaMemsetAsync(args.out, 0, bytes, stream)) return describe(error);
  }
  if (args.items == 0) return nullptr;

  int blocks = ceil_div(args.items * (rung == Rung::kThreadPerVertex ? 1 : 32), kThreads);
  if (rung == Rung::kTlpgnnSoftware) {
    const auto error = open_pool(tlpgnn_software, kThreads, args.counter, stream, blocks);
    if (error) return describe(error);
  }
  void (*const kernels[])(MeanArgs) = {
      push,     edge_centric,    neighbour_group, thread_per_vertex,
      uncached, tlpgnn_hardware, tlpgnn_software};
  kernels[static_cast<int>(rung)]<<<blocks, kThreads, 0, stream>>>(args);
  return describe(cudaGetLastError());
}

}  // namespace hubwarp::cuda
