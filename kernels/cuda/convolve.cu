#include "common/attention.h"
#include "common/max.h"
#include "common/sum.h"
#include "cuda/traverse.cuh"

namespace hubwarp::cuda {

template <>
const char* convolve(const Rows& rows, const SumArgs& args, const Launch& launch) {
  return args.edge_weight || args.source_scale ? traverse<WeightedSum>(rows, args, launch)
                                               : traverse<PlainSum>(rows, args, launch);
}

template <bool kWeighted>
const char* block_sum(const Rows& rows, const BlockSumArgs& args, const Launch& launch) {
  using Dense = BlockSums<false, kWeighted>;
  using Scattered = BlockSums<true, kWeighted>;
  const bool narrow = args.element != Element::kFloat;
  if (!args.addresses) {
    return narrow ? traverse_as<Dense::template Op, BFloat16, 1, 2, 4, 16>(rows, args, launch)
                  : traverse_as<Dense::template Op, float, 1, 2, 4, 8>(rows, args, launch);
  }
  switch (args.element) {
    case Element::kBFloat16:
      return traverse_as<Scattered::template Op, BFloat16, 1, 2, 4>(rows, args, launch);
    case Element::kHalf:
      return traverse_as<Scattered::template Op, Half, 1, 2, 4>(rows, args, launch);
    case Element::kInt8:
      return traverse_as<Scattered::template Op, int8_t, 1, 2, 4, 8>(rows, args, launch);
    default:
      return traverse_as<Scattered::template Op, float, 1, 2, 4>(rows, args, launch);
  }
}

template <>
const char* convolve(const Rows& rows, const BlockSumArgs& args, const Launch& launch) {
  return args.edge_weight || args.source_scale ? block_sum<true>(rows, args, launch)
                                               : block_sum<false>(rows, args, launch);
}

template <>
const char* convolve(const Rows& rows, const MaxArgs& args, const Launch& launch) {
  return traverse<Max>(rows, args, launch);
}

template <>
const char* convolve(const Rows& rows, const MaxGradArgs& args, const Launch& launch) {
  return traverse<MaxGrad>(rows, args, launch);
}

template <>
const char* convolve(const Rows& rows, const AttentionArgs& args, const Launch& launch) {
  return traverse<Attention, 32>(rows, args, launch);
}

template <>
const char* convolve(const Rows& rows, const AttentionByTargetArgs& args, const Launch& launch) {
  return traverse<AttentionByTarget, 32>(rows, args, launch);
}

template <>
const char* convolve(const Rows& rows, const AttentionBySourceArgs& args, const Launch& launch) {
  return traverse<AttentionBySource, 32>(rows, args, launch);
}

constexpr int kLanesPerEdge = 8;

__global__ void dot_by_edge(EdgeDotArgs args) {
  const int64_t edge = thread_in_grid() / kLanesPerEdge;
  const int lane = threadIdx.x % kLanesPerEdge;
  float sum = 0;
  if (edge < args.edges) {
    const float* a = args.at_source + int64_t{args.sources[edge]} * args.width;
    const float* b = args.at_target + int64_t{args.targets[edge]} * args.width;
    for (int j = lane; j < args.width; j += kLanesPerEdge) sum += a[j] * b[j];
  }
  for (int step = 1; step < kLanesPerEdge; step <<= 1)
    sum += __shfl_xor_sync(kWholeWarp, sum, step);
  if (edge < args.edges && lane == 0) args.out[edge] = sum;
}

const char* edge_dot(const EdgeDotArgs& args, void* stream) {
  if (args.edges == 0) return nullptr;
  const int64_t blocks = ceil_div(args.edges * kLanesPerEdge, kMaxThreads);
  dot_by_edge<<<blocks, kMaxThreads, 0, static_cast<cudaStream_t>(stream)>>>(args);
  return describe(cudaGetLastError());
}

}  // namespace hubwarp::cuda
