#include "common/dense.h"

#include <algorithm>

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
  with_types<std::is_same_v<Args, CollectArgs>>(args, [&](auto element, auto length) {
    constexpr int kV = decltype(length)::value;
    const Op<decltype(element), kV> op{args};
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (args.stripes > 1)
    for (int64_t stripe = 0; stripe < args.stripes; ++stripe) {
      has_avx2() ? run_stripe_avx2<kV>(op, stripe) : run_stripe<kV>(op, stripe);
    }
  });
}

template void sweep<Collect>(const CollectArgs&, int);
template void sweep<Activate>(const ActivateArgs&, int);
template void sweep<ActivateGrad>(const ActivateGradArgs&, int);
template void sweep<ScoreGrad>(const ScoreGradArgs&, int);

void score(const ScoreArgs& args, int threads) {
  with_types<false>(args, [&](auto element, auto length) {
#pragma omp parallel for schedule(static) num_threads(threads) if (args.rows > 1024)
    for (int64_t row = 0; row < args.rows; ++row) {
      for (int head = 0; head < args.heads; ++head) {
        float source = 0, target = 0;
        score_part<decltype(element), decltype(length)::value>(args, row, head, 0, 1, source,
                                                               target);
        store_scores(args, row, head, source, target);
      }
    }
  });
}

}  // namespace hubwarp::cpu
