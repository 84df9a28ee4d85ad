#include "common/attention.h"
#include "common/max.h"
#include "common/sum.h"
#include "cpu/traverse.h"

namespace hubwarp::cpu {

template <>
void convolve(const Rows& rows, const SumArgs& given, const Launch& launch) {
  SumArgs args = given;
  // An output of this size would only push the rows that are being read out of the cache.
  args.streamed = !launch.bf16 && args.width % 16 == 0 && rows.size * args.width >= 4 << 20 &&
                  reinterpret_cast<uintptr_t>(args.out) % 64 == 0;
  if (args.edge_weight || args.source_scale) {
    traverse<WeightedSum, 64, 32, 16, 4, 1>(rows, args, launch);
  } else {
    traverse<PlainSum, 64, 32, 16, 4, 1>(rows, args, launch);
  }
}

template <>
void convolve(const Rows& rows, const BlockSumArgs& args, const Launch& launch) {
  using Dense = BlockSums<false, true>;
  using Scattered = BlockSums<true, true>;
  Launch typed = launch;
  typed.bf16 = args.element == Element::kBFloat16;
  if (!args.addresses) return traverse<Dense::Op, 64, 32, 4, 1>(rows, args, typed);
  switch (args.element) {
    case Element::kHalf:
      return traverse_with<Columns<Scattered::Op, Half, 32, 4, 1>>(rows, args, launch.threads);
    case Element::kInt8:
      return traverse_with<Columns<Scattered::Op, int8_t, 32, 4, 1>>(rows, args, launch.threads);
    default:
      return traverse<Scattered::Op, 64, 32, 4, 1>(rows, args, typed);
  }
}

template <>
void convolve(const Rows& rows, const MaxArgs& args, const Launch& launch) {
  traverse<Max, 32, 8, 1>(rows, args, launch);
}

template <>
void convolve(const Rows& rows, const MaxGradArgs& args, const Launch& launch) {
  traverse<MaxGrad, 32, 8, 1>(rows, args, launch);
}

template <>
void convolve(const Rows& rows, const AttentionArgs& args, const Launch& launch) {
  traverse_by_vector<Attention>(rows, args, launch);
}

template <>
void convolve(const Rows& rows, const AttentionByTargetArgs& args, const Launch& launch) {
  traverse_by_vector<AttentionByTarget>(rows, args, launch);
}

template <>
void convolve(const Rows& rows, const AttentionBySourceArgs& args, const Launch& launch) {
  traverse_by_vector<AttentionBySource>(rows, args, launch);
}

void edge_dot(const EdgeDotArgs& args, int threads) {
#pragma omp parallel for schedule(static) num_threads(threads) if (args.edges > 1024)
  for (int64_t e = 0; e < args.edges; ++e) {
    const float* a = args.at_source + int64_t{args.sources[e]} * args.width;
    const float* b = args.at_target + int64_t{args.targets[e]} * args.width;
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int j = 0; j < args.width; ++j) sum += a[j] * b[j];
    args.out[e] = sum;
  }
}

}  // namespace hubwarp::cpu
