#include "ablation/ablation.h"
#include "cuda/grid.cuh"

namespace hubwarp::cuda {
namespace {

constexpr int kThreads = 128;

__device__ float score_of(const GatArgs& a, int64_t source, int64_t target, int head) {
  const float score = __ldg(a.source_score + source * a.heads + head) +
                      __ldg(a.target_score + target * a.heads + head);
  return score > 0 ? score : score * a.slope;
}

// A thread for each edge and head.
__global__ void score_edges(GatArgs a, const int32_t* targets, int64_t edges, float* out) {
  const int64_t at = thread_in_grid(), edge = at / a.heads;
  if (edge < edges) out[at] = score_of(a, a.indices[edge], targets[edge], at - edge * a.heads);
}

// A warp for each target and head, its lanes along the edges.
__global__ void softmax_rows(GatArgs a, float* out) {
  const int64_t warp = thread_in_grid() / 32, row = warp / a.heads;
  if (row >= a.num_nodes) return;
  float* scores = out + warp % a.heads;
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

// A warp for each target, its lanes along the columns. The softmax is rescaled as it goes.
__global__ void attend_rows(GatArgs a, const float* x, int width, float* out) {
  const int64_t row = thread_in_grid() / 32;
  if (row >= a.num_nodes) return;
  const int64_t first = a.indptr[row], last = a.indptr[row + 1];
  for (int column = threadIdx.x % 32; column < width; column += 32) {
    const int head = column / (width / a.heads);
    float largest = -INFINITY, total = 0, sum = 0;
#pragma unroll 4
    for (int64_t e = first; e < last; ++e) {
      const int64_t source = __ldg(a.indices + e);
      const float score = score_of(a, source, row, head), next = fmaxf(largest, score);
      const float kept = __expf(largest - next), weight = __expf(score - next);
      total = total * kept + weight;
      sum = sum * kept + weight * __ldg(x + source * width + column);
      largest = next;
    }
    out[row * width + column] = first < last ? sum / total : 0.f;
  }
}

template <class Kernel, class... Given>
void launch(Kernel kernel, int64_t threads, void* stream, Given... given) {
  if (threads == 0) return;
  kernel<<<ceil_div(threads, kThreads), kThreads, 0, static_cast<cudaStream_t>(stream)>>>(given...);
}

}  // namespace

const char* coefficients(const GatArgs& args, const int32_t* targets, int64_t edges, float* out,
                         void* stream) {
  launch(score_edges, edges * args.heads, stream, args, targets, edges, out);
  launch(softmax_rows, args.num_nodes * args.heads * 32, stream, args, out);
  return describe(cudaGetLastError());
}

const char* fused_gat(const GatArgs& args, const float* x, int width, float* out, void* stream) {
  launch(attend_rows, args.num_nodes * 32, stream, args, x, width, out);
  return describe(cudaGetLastError());
}

}  // namespace hubwarp::cuda
