#include "common/dense.h"
#include "cuda/grid.cuh"

namespace hubwarp::cuda {
namespace {

constexpr int kThreads = 256;

// A stripe is every `stripes`-th row, so that at each turn the grid covers adjacent memory.
template <int V, class Op>
__global__ void __launch_bounds__(kThreads) by_stripe(Op op) {
  const int runs = op.width / V, column = thread_in_grid() % runs * V;
  const int64_t stripe = thread_in_grid() / runs;
  if (stripe >= op.stripes) return;
  float sum[Op::kSums * V + 1] = {};
  for (int64_t row = stripe; row < op.rows; row += op.stripes) op(row, column, sum);
#pragma unroll
  for (int k = 0; k < Op::kSums; ++k) {
    Pack<float, V>::store(op.sums + (stripe * Op::kSums + k) * op.width + column, sum + k * V);
  }
}

template <class T, int V>
__global__ void __launch_bounds__(kThreads) score_by_head(ScoreArgs args, int lane_bits) {
  const int64_t team = thread_in_grid() >> lane_bits, row = team / args.heads;
  const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1), head = team % args.heads;
  float source = 0, target = 0;
  if (row < args.rows) score_part<T, V>(args, row, head, lane, lanes, source, target);
  for (int step = 1; step < lanes; step <<= 1) {
    source += __shfl_xor_sync(kWholeWarp, source, step);
    target += __shfl_xor_sync(kWholeWarp, target, step);
  }
  if (row < args.rows && lane == 0) store_scores(args, row, head, source, target);
}

}  // namespace

template <template <class, int> class Op, class Args>
const char* sweep(const Args& args, void* stream) {
  with_types<std::is_same_v<Args, CollectArgs>>(args, [&](auto element, auto length) {
    constexpr int kV = decltype(length)::value;
    const int64_t blocks = ceil_div(args.stripes * (args.width / kV), kThreads);
    const Op<decltype(element), kV> op{args};
    if (blocks > 0) by_stripe<kV><<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(op);
  });
  return describe(cudaGetLastError());
}

template const char* sweep<Collect>(const CollectArgs&, void*);
template const char* sweep<Activate>(const ActivateArgs&, void*);
template const char* sweep<ActivateGrad>(const ActivateGradArgs&, void*);
template const char* sweep<ScoreGrad>(const ScoreGradArgs&, void*);

const char* score(const ScoreArgs& args, void* stream) {
  if (args.rows == 0) return nullptr;
  int lane_bits = 0;  // Up to 4 lanes, which read whole sectors and keep their loops long.
  while (lane_bits < 2 && args.vector << lane_bits < args.width / args.heads) ++lane_bits;
  const int64_t blocks = ceil_div(args.rows * args.heads << lane_bits, kThreads);
  with_types<false>(args, [&](auto element, auto length) {
    score_by_head<decltype(element), decltype(length)::value>
        <<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(args, lane_bits);
  });
  return describe(cudaGetLastError());
}

}  // namespace hubwarp::cuda
