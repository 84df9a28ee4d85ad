#include "ablation/ablation.h"
#include "cuda/grid.cuh"

namespace hubwarp::cuda {
namespace {

constexpr int kThreads = 128;

// A thread for each edge and head.
__global__ void score_edges(UnfusedGatArgs a) {
  const int64_t at = thread_in_grid(), edge = at / a.heads;
  if (edge >= a.edges) return;
  const int head = at - edge * a.heads;
  const float score = a.source_score[int64_t{a.indices[edge]} * a.heads + head] +
                      a.target_score[int64_t{a.targets[edge]} * a.heads + head];
  a.coefficients[at] = score > 0 ? score : score * a.slope;
}

// A warp for each target and head, its lanes along the edges.
__global__ void softmax_rows(UnfusedGatArgs a) {
  const int64_t warp = thread_in_grid() / 32, row = warp / a.heads;
  if (row >= a.vertices) return;
  float* scores = a.coefficients + warp % a.heads;
  const int64_t first = a.indptr[row] + threadIdx.x % 32, last = a.indptr[row + 1];
  float largest = -INFINITY, total = 0;
  for (int64_t e = first; e < last; e += 32) largest = fmaxf(largest, scores[e * a.heads]);
  for (int step = 1; step < 32; step <<= 1) {
    largest = fmaxf(largest, __shfl_xor_sync(kWholeWarp, largest, step));
  }
  for (int64_t e = first; e < last; e += 32) total += __expf(scores[e * a.heads] - largest);
  for (int step = 1; step < 32; step <<= 1) total += __shfl_xor_sync(kWholeWarp, total, step);
  for (int64_t e = first; e < last; e += 32) {
    scores[e * a.heads] = __expf(scores[e * a.heads] - largest) / total;
  }
}

// A warp for each target, its lanes along the columns.
__global__ void sum_rows(UnfusedGatArgs a) {
  const int64_t row = thread_in_grid() / 32;
  if (row >= a.vertices) return;
  const int64_t first = a.indptr[row], last = a.indptr[row + 1];
  for (int column = threadIdx.x % 32; column < a.width; column += 32) {
    const int head = column / (a.width / a.heads);
    float sum = 0;
#pragma unroll 4
    for (int64_t e = first; e < last; ++e) {
      sum += a.coefficients[e * a.heads + head] * a.x[int64_t{a.indices[e]} * a.width + column];
    }
    a.out[row * a.width + column] = sum;
  }
}

}  // namespace

const char* unfused_gat(const UnfusedGatArgs& args, void* given_stream) {
  const auto stream = static_cast<cudaStream_t>(given_stream);
  const auto launch = [&](auto kernel, int64_t threads) {
    if (threads > 0) kernel<<<ceil_div(threads, kThreads), kThreads, 0, stream>>>(args);
  };
  launch(score_edges, args.edges * args.heads);
  launch(softmax_rows, args.vertices * args.heads * 32);
  launch(sum_rows, args.vertices * 32);
  return describe(cudaGetLastError());
}

}  // namespace hubwarp::cuda
