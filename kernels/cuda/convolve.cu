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

template <>
const char* convolve(const Rows& rows, const BlockSumArgs& args, const Launch& launch) {
  switch (args.element) {
    case Element::kHalf:
      return describe(traverse_as<BlockSum, Half, 4>(rows, args, launch));
    case Element::kBFloat16:
      return describe(traverse_as<BlockSum, BFloat16, 4>(rows, args, launch));
    default:
      return describe(traverse_as<BlockSum, float, 4>(rows, args, launch));
  }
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
  return traverse<Attention>(rows, args, launch);
}

template <>
const char* convolve(const Rows& rows, const AttentionByTargetArgs& args, const Launch& launch) {
  return traverse<AttentionByTarget>(rows, args, launch);
}

template <>
const char* convolve(const Rows& rows, const AttentionBySourceArgs& args, const Launch& launch) {
  return traverse<AttentionBySource>(rows, args, launch);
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
