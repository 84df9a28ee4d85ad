#include "common/collect.h"
#include "common/epilogue.h"
#include "common/flatten.h"
#include "common/scores.h"
#include "cuda/grid.cuh"

namespace hubwarp::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kBlocksAtOnce = 4;  // on a multiprocessor, so that all stripes with sums run together

// A stripe is every `stripes`-th row, so that at each turn the grid covers adjacent memory.
template <int V, class Op>
__global__ void __launch_bounds__(kThreads, kBlocksAtOnce) by_stripe(Op op) {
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

template <int V, class Op>
__global__ void __launch_bounds__(kThreads) by_head(Op op, int lane_bits) {
  const int64_t team = thread_in_grid() >> lane_bits, row = team / op.heads;
  const int lanes = 1 << lane_bits, lane = threadIdx.x & (lanes - 1), head = team % op.heads;
  const int each = row < op.rows ? op.width / op.heads : 0;
  float sum[2] = {};
#pragma unroll 4
  for (int column = lane * V; column < each; column += lanes * V) {
    op.add(row, head * each + column, sum);
  }
  for (int step = 1; step < lanes; step <<= 1) {
    for (float& part : sum) part += __shfl_xor_sync(kWholeWarp, part, step);
  }
  if (row < op.rows && lane == 0) op.finish(row, head, sum);
}

}  // namespace

template <template <class, int> class Op, class Args>
const char* sweep(const Args& args, void* stream) {
  with_types(args, [&](auto element, auto length) {
    constexpr int kV = decltype(length)::value;
    const int64_t blocks = ceil_div(args.stripes * (args.width / kV), kThreads);
    const Op<decltype(element), kV> op{args};
    if (blocks > 0) by_stripe<kV><<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(op);
  });
  return describe(cudaGetLastError());
}

template <template <class, int> class Op, class Args>
const char* fold(const Args& args, void* stream) {
  if (args.rows == 0) return nullptr;
  int lane_bits = 0;  // As many lanes as leave each four loads.
  while (lane_bits < 5 && 8 * args.vector << lane_bits <= args.width / args.heads) ++lane_bits;
  const int64_t blocks = ceil_div(args.rows * args.heads << lane_bits, kThreads);
  with_types(args, [&](auto element, auto length) {
    constexpr int kV = decltype(length)::value;
    const Op<decltype(element), kV> op{args};
    by_head<kV><<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(op, lane_bits);
  });
  return describe(cudaGetLastError());
}

template const char* sweep<Collect>(const CollectArgs&, void*);
template const char* sweep<Flatten>(const FlattenArgs&, void*);
template const char* fold<Score>(const ScoreArgs&, void*);
template const char* fold<HeadSum>(const HeadSumArgs&, void*);
template const char* sweep<ScoreGrad>(const ScoreGradArgs&, void*);
template const char* sweep<Activate>(const EpilogueArgs&, void*);
template const char* sweep<ActivateGrad>(const EpilogueGradArgs&, void*);
template const char* sweep<ReluGrad>(const EpilogueGradArgs&, void*);
template const char* fold<RowMoments>(const EpilogueArgs&, void*);
template const char* sweep<LayerNorm>(const EpilogueArgs&, void*);
template const char* fold<RowGradMoments>(const EpilogueGradArgs&, void*);
template const char* sweep<LayerNormGrad>(const EpilogueGradArgs&, void*);
template const char* sweep<ColumnSums>(const EpilogueArgs&, void*);
template const char* sweep<ColumnMoments>(const ColumnMomentsArgs&, void*);
template const char* sweep<BatchNorm>(const EpilogueArgs&, void*);
template const char* sweep<ColumnGradSums>(const EpilogueGradArgs&, void*);
template const char* sweep<BatchNormGrad>(const EpilogueGradArgs&, void*);

}  // namespace hubwarp::cuda
