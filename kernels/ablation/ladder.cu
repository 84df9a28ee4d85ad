#include "ablation/ablation.h"
#include "cuda/grid.cuh"

namespace hubwarp::cuda {
namespace {

constexpr int kThreads = 128;

__device__ int64_t warp_in_grid() { return thread_in_grid() / 32; }
__device__ int lane() { return threadIdx.x % 32; }

// What the models differ in. A factor that a model lacks is compiled away.
template <Model kModel>
struct Terms : LadderArgs {
  static constexpr bool kHasOwn = kModel == Model::kGcn || kModel == Model::kGin;

  __device__ float message(int64_t edge, int64_t source, int column) const {
    const float value = __ldg(x + source * width + column);
    if (kModel == Model::kGcn) return value * __ldg(source_scale + source);
    if (kModel != Model::kGat) return value;
    return value * __ldg(coefficients + edge * heads + column / (width / heads));
  }
  __device__ float scale(int64_t target) const {
    return kModel == Model::kMean || kModel == Model::kGcn ? target_scale[target] : 1.f;
  }
  __device__ float own(int64_t target, int column) const {
    return kHasOwn ? self_scale[target] * x[target * width + column] : 0.f;
  }
};

// What the atomics add to.
template <class T>
__global__ void start(T a) {
  const int64_t at = thread_in_grid();
  if (at < a.num_nodes * a.width) a.out[at] = a.own(at / a.width, at % a.width);
}

template <class T>
__global__ void push(T a) {
  const int64_t source = warp_in_grid();
  if (source >= a.items) return;
  const int64_t first = a.indptr[source], last = a.indptr[source + 1];
  for (int column = lane(); column < a.width; column += 32) {
    const float value = a.message(0, source, column);
    for (int64_t e = first; e < last; ++e) {
      const int64_t target = a.indices[e];
      atomicAdd(a.out + target * a.width + column, value * a.scale(target));
    }
  }
}

template <class T>
__global__ void edge_centric(T a) {
  const int64_t edge = warp_in_grid();
  if (edge >= a.items) return;
  const int64_t source = a.indices[edge], target = a.owners[edge];
  const float scale = a.scale(target);
  for (int column = lane(); column < a.width; column += 32) {
    atomicAdd(a.out + target * a.width + column, a.message(edge, source, column) * scale);
  }
}

template <class T>
__device__ __forceinline__ float sum_column(const T& a, int64_t first, int64_t last, int column) {
  float sum = 0;
#pragma unroll 4
  for (int64_t e = first; e < last; ++e) sum += a.message(e, __ldg(a.indices + e), column);
  return sum;
}

template <class T>
__global__ void neighbour_group(T a) {
  const int64_t group = warp_in_grid();
  if (group >= a.items) return;
  const int64_t first = a.indptr[group], last = a.indptr[group + 1], target = a.owners[group];
  const float scale = a.scale(target);
  for (int column = lane(); column < a.width; column += 32) {
    atomicAdd(a.out + target * a.width + column, sum_column(a, first, last, column) * scale);
  }
}

// One row, of which this thread does every `step`th column.
template <class T>
__device__ __forceinline__ void pull(const T& a, int64_t row, int first_column, int step) {
  const int64_t first = a.indptr[row], last = a.indptr[row + 1];
  const float scale = a.scale(row);
  for (int column = first_column; column < a.width; column += step) {
    a.out[row * a.width + column] = sum_column(a, first, last, column) * scale + a.own(row, column);
  }
}

template <class T>
__global__ void thread_per_vertex(T a) {
  if (thread_in_grid() < a.items) pull(a, thread_in_grid(), 0, 1);
}

// The barrier stops the compiler from keeping the sum and the bound in registers.
template <class T>
__global__ void uncached(T a) {
  const int64_t row = warp_in_grid();
  if (row >= a.items) return;
  for (int column = lane(); column < a.width; column += 32) {
    float* sum = a.out + row * a.width + column;
    *sum = 0;
    for (int64_t e = a.indptr[row]; e < a.indptr[row + 1]; ++e) {
      *sum += a.message(e, a.indices[e], column);
      asm volatile("" ::: "memory");
    }
    *sum = *sum * a.scale(row) + a.own(row, column);
  }
}

template <class T>
__global__ void tlpgnn_hardware(T a) {
  if (warp_in_grid() < a.items) pull(a, warp_in_grid(), lane(), 32);
}

template <class T>
__global__ void tlpgnn_software(T a) {
  for (int64_t first; (first = take_next(a.counter) * a.pool_chunk) < a.items;) {
    for (int64_t row = first; row < first + a.pool_chunk && row < a.items; ++row) {
      pull(a, row, lane(), 32);
    }
  }
}

template <Model kModel>
cudaError_t launch(Rung rung, const LadderArgs& given, cudaStream_t stream) {
  using T = Terms<kModel>;
  const T args{given};
  const int64_t values = args.num_nodes * args.width;
  if (rung <= Rung::kNeighbourGroup && values > 0) {
    if (T::kHasOwn) {
      start<<<ceil_div(values, kThreads), kThreads, 0, stream>>>(args);
    } else if (const auto error = cudaMemsetAsync(args.out, 0, sizeof(float) * values, stream)) {
      return error;
    }
  }
  if (args.items == 0) return cudaGetLastError();

  int blocks = ceil_div(args.items * (rung == Rung::kThreadPerVertex ? 1 : 32), kThreads);
  if (rung == Rung::kTlpgnnSoftware) {
    const auto error = open_pool(tlpgnn_software<T>, kThreads, args.counter, stream, blocks);
    if (error) return error;
  }
  void (*const kernels[])(T) = {
      push<T>,     edge_centric<T>,    neighbour_group<T>, thread_per_vertex<T>,
      uncached<T>, tlpgnn_hardware<T>, tlpgnn_software<T>};
  kernels[static_cast<int>(rung)]<<<blocks, kThreads, 0, stream>>>(args);
  return cudaGetLastError();
}

}  // namespace

const char* ladder(Model model, Rung rung, const LadderArgs& args, void* stream) {
  if (model == Model::kGat && rung == Rung::kPush) return describe(cudaErrorInvalidValue);
  constexpr decltype(&launch<Model::kMean>) launchers[] = {
      launch<Model::kMean>, launch<Model::kGcn>, launch<Model::kGin>, launch<Model::kGat>};
  return describe(
      launchers[static_cast<int>(model)](rung, args, static_cast<cudaStream_t>(stream)));
}

}  // namespace hubwarp::cuda
