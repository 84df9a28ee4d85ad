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

// A warp takes a stripe, and sweeps each row just after it has folded it, when the row is cached.
template <int kRuns, class Fold, class Op>
__global__ void __launch_bounds__(kThreads, kRuns > 2 ? 2 : kBlocksAtOnce) by_row(Op op) {
  constexpr int kV = 4;
  const Fold fold{{op}};
  const int first = threadIdx.x % 32 * kV;
  const int64_t stripe = thread_in_grid() / 32;
  if (stripe >= op.stripes) return;
  const auto for_each_run = [&](auto visit) {
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      if (const int column = first + run * 32 * kV; column < op.width) visit(run, column);
    }
  };
  float sums[kRuns][Op::kSums * kV + 1] = {};
  for (int64_t row = stripe; row < op.rows; row += op.stripes) {
    float of_row[2] = {};
    for_each_run([&](int, int column) { fold.add(row, column, of_row); });
    for (int step = 1; step < 32; step <<= 1) {
      for (float& part : of_row) part += __shfl_xor_sync(kWholeWarp, part, step);
    }
    alignas(8) float results[2];
    fold.conclude(row, of_row, results);
    for_each_run([&](int run, int column) { op.after_fold(row, column, results, sums[run]); });
    if (first == 0) fold.finish(row, 0, of_row);
  }
  for_each_run([&](int run, int column) {
#pragma unroll
    for (int k = 0; k < Op::kSums; ++k) {
      float* at = op.sums + (stripe * Op::kSums + k) * op.width + column;
      Pack<float, kV>::store(at, sums[run] + k * kV);
    }
  });
}

constexpr int kAddedColumns = 8, kAddingThreads = 1024;

__global__ void __launch_bounds__(kAddingThreads)
    by_column(const float* sums, int64_t stripes, int count, float* out) {
  __shared__ float of_warps[kAddingThreads / 32][kAddedColumns];
  const int own = threadIdx.x % kAddedColumns, column = blockIdx.x * kAddedColumns + own;
  float sum = 0;
  if (column < count) {
#pragma unroll 8
    for (int i = threadIdx.x / kAddedColumns; i < stripes; i += kAddingThreads / kAddedColumns) {
      sum += sums[int64_t{i} * count + column];
    }
  }
  for (int step = kAddedColumns; step < 32; step <<= 1) {
    sum += __shfl_xor_sync(kWholeWarp, sum, step);
  }
  if (threadIdx.x % 32 < kAddedColumns) of_warps[threadIdx.x / 32][own] = sum;
  __syncthreads();
  if (threadIdx.x >= kAddedColumns || column >= count) return;
  for (int warp = 1; warp < kAddingThreads / 32; ++warp) sum += of_warps[warp][own];
  out[column] = sum;
}

}  // namespace

const char* add_stripes(const float* sums, int64_t stripes, int count, float* out, void* stream) {
  if (count == 0) return nullptr;
  by_column<<<ceil_div(count, kAddedColumns), kAddingThreads, 0,
              static_cast<cudaStream_t>(stream)>>>(sums, stripes, count, out);
  return describe(cudaGetLastError());
}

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

template <template <class, int> class Fold, template <class, int> class Op, class Args>
const char* fold_and_sweep(const Args& args, void* stream) {
  if (args.vector != 4 || args.width <= 64 || args.width > kWidestInOnePass) {
    const char* error = fold<Fold>(args, stream);
    return error ? error : sweep<Op>(args, stream);
  }
  const auto launch = [&](auto element) {
    using Folding = Fold<decltype(element), 4>;
    using Sweeping = Op<decltype(element), 4>;
    const auto kernel =
        args.width <= 256 ? by_row<2, Folding, Sweeping> : by_row<4, Folding, Sweeping>;
    kernel<<<ceil_div(32 * args.stripes, kThreads), kThreads, 0,
             static_cast<cudaStream_t>(stream)>>>(Sweeping{args});
  };
  args.element == Element::kBFloat16 ? launch(BFloat16{}) : launch(float{});
  return describe(cudaGetLastError());
}

template const char* sweep<ColumnTotal>(const ColumnTotalArgs&, void*);
template const char* sweep<Collect>(const CollectArgs&, void*);
template const char* sweep<Flatten>(const FlattenArgs&, void*);
template const char* fold<Score>(const ScoreArgs&, void*);
template const char* fold<HeadSum>(const HeadSumArgs&, void*);
template const char* sweep<ScoreGrad>(const ScoreGradArgs&, void*);
template const char* sweep<Activate>(const EpilogueArgs&, void*);
template const char* sweep<ActivateGrad>(const EpilogueGradArgs&, void*);
template const char* sweep<ReluGrad>(const EpilogueGradArgs&, void*);
template const char* fold<RowMoments>(const EpilogueArgs&, void*);
template const char* fold_and_sweep<RowMoments, LayerNorm>(const EpilogueArgs&, void*);
template const char* fold_and_sweep<RowGradMoments, LayerNormGrad>(const EpilogueGradArgs&, void*);
template const char* sweep<ColumnSums>(const EpilogueArgs&, void*);
template const char* sweep<ColumnMoments>(const ColumnMomentsArgs&, void*);
template const char* sweep<BatchNorm>(const EpilogueArgs&, void*);
template const char* sweep<ColumnGradSums>(const EpilogueGradArgs&, void*);
template const char* sweep<BatchNormGrad>(const EpilogueGradArgs&, void*);

}  // namespace hubwarp::cuda
