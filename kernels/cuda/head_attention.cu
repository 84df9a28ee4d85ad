#include "common/head_attention.h"
#include "cuda/traverse.cuh"

namespace hubwarp::cuda {
namespace {

template <template <EdgeScore, int> class Pass, class Args>
const char* attend(const Rows& rows, const Args& args, const Launch& launch) {
  return with_score<Pass>(args, [&](auto scored) {
    return traverse_as<decltype(scored)::template Op, float, 8, 16, 32>(rows, args, launch);
  });
}

}  // namespace

template <>
const char* convolve(const Rows& rows, const HeadAttentionArgs& args, const Launch& launch) {
  return attend<HeadAttention>(rows, args, launch);
}

template <>
const char* convolve(const Rows& rows, const HeadAttentionByTargetArgs& args,
                     const Launch& launch) {
  return attend<HeadAttentionByTarget>(rows, args, launch);
}

template <>
const char* convolve(const Rows& rows, const HeadAttentionBySourceArgs& args,
                     const Launch& launch) {
  return attend<HeadAttentionBySource>(rows, args, launch);
}

}  // namespace hubwarp::cuda
