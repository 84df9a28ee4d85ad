#include "common/head_attention.h"

#include "cpu/traverse.h"

namespace hubwarp::cpu {
namespace {

template <class Scored, int... Spans, class Args>
void traverse_heads(const Rows& rows, const Args& args, int threads) {
  ((1 << args.span_bits == Spans
        ? traverse_with<Columns<Scored::template Op, float, Spans>>(rows, args, threads)
        : void()),
   ...);
}

template <template <EdgeScore, int> class Pass, class Args>
void attend(const Rows& rows, const Args& args, const Launch& launch) {
  with_score<Pass>(args, [&](auto scored) {
    traverse_heads<decltype(scored), 8, 16, 32, 64, 128, 256, 512, 1024>(rows, args,
                                                                         launch.threads);
  });
}

}  // namespace

template <>
void convolve(const Rows& rows, const HeadAttentionArgs& args, const Launch& launch) {
  attend<HeadAttention>(rows, args, launch);
}

template <>
void convolve(const Rows& rows, const HeadAttentionByTargetArgs& args, const Launch& launch) {
  attend<HeadAttentionByTarget>(rows, args, launch);
}

template <>
void convolve(const Rows& rows, const HeadAttentionBySourceArgs& args, const Launch& launch) {
  attend<HeadAttentionBySource>(rows, args, launch);
}

}  // namespace hubwarp::cpu
