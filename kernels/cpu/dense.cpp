#include <algorithm>

#include "common/collect.h"
#include "common/epilogue.h"
#include "common/flatten.h"
#include "common/scores.h"
#include "cpu/machine.h"

namespace hubwarp::cpu {
namespace {

// A stripe is a run of adjacent rows.
template <int V, class Op>
HW_INLINE void run_stripe(const Op op, int64_t stripe) {
  float* sums = op.sums + stripe * Op::kSums * op.width;
  std::fill_n(sums, Op::kSums * op.width, 0.f);
  const int64_t last = op.rows * (stripe + 1) / op.stripes;
  for (int64_t row = op.rows * stripe / op.stripes; row < last; ++row) {
    for (int column = 0; column < op.width; column += V) {
      float sum[Op::kSums * V + 1] = {};
      op(row, column, sum);
      for (int k = 0; k < Op::kSums; ++k) {
        HW_SIMD
        for (int j = 0; j < V; ++j) sums[k * op.width + column + j] += sum[k * V + j];
      }
    }
  }
}

template <int V, class Op>
HW_AVX2 void run_stripe_avx2(const Op& op, int64_t stripe) {
  run_stripe<V>(op, stripe);
}

}  // namespace

template <template <class, int> class Op, class Args>
void sweep(const Args& args, int threads) {
  with_types(args, [&](auto element, auto length) {
    constexpr int kV = decltype(length)::value;
    const Op<decltype(element), kV> op{args};
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (args.stripes > 1)
    for (int64_t stripe = 0; stripe < args.stripes; ++stripe) {
      has_avx2() ? run_stripe_avx2<kV>(op, stripe) : run_stripe<kV>(op, stripe);
    }
  });
}

template <template <class, int> class Op, class Args>
void fold(const Args& args, int threads) {
  with_types(args, [&](auto element, auto length) {
    constexpr int kV = decltype(length)::value;
    const Op<decltype(element), kV> op{args};
    const int each = args.width / args.heads;
#pragma omp parallel for schedule(static) num_threads(threads) if (args.stripes > 1)
    for (int64_t row = 0; row < args.rows; ++row) {
      for (int head = 0; head < args.heads; ++head) {
        float sum[2] = {};
        for (int column = 0; column < each; column += kV) op.add(row, head * each + column, sum);
        op.finish(row, head, sum);
      }
    }
  });
}

template void sweep<ColumnTotal>(const ColumnTotalArgs&, int);
template void sweep<Collect>(const CollectArgs&, int);
template void sweep<Flatten>(const FlattenArgs&, int);
template void fold<Score>(const ScoreArgs&, int);
template void fold<HeadSum>(const HeadSumArgs&, int);
template void sweep<ScoreGrad>(const ScoreGradArgs&, int);
template void sweep<Activate>(const EpilogueArgs&, int);
template void sweep<ActivateGrad>(const EpilogueGradArgs&, int);
template void sweep<ReluGrad>(const EpilogueGradArgs&, int);
template void fold<RowMoments>(const EpilogueArgs&, int);
template void sweep<LayerNorm>(const EpilogueArgs&, int);
template void fold<RowGradMoments>(const EpilogueGradArgs&, int);
template void sweep<LayerNormGrad>(const EpilogueGradArgs&, int);
template void sweep<ColumnSums>(const EpilogueArgs&, int);
template void sweep<ColumnMoments>(const ColumnMomentsArgs&, int);
template void sweep<BatchNorm>(const EpilogueArgs&, int);
template void sweep<ColumnGradSums>(const EpilogueGradArgs&, int);
template void sweep<BatchNormGrad>(const EpilogueGradArgs&, int);

}  // namespace hubwarp::cpu
