#include "common/activated.h"

#include "cpu/traverse.h"

namespace hubwarp::cpu {

template <>
void convolve(const Rows& rows, const ActivatedSumArgs& args, const Launch& launch) {
  switch (args.epilogue.norm) {
    case Norm::kLayer:
      return traverse<ActivatedSums<Norm::kLayer>::Op, 32, kActivatedColumns>(rows, args, launch);
    case Norm::kBatch:
      return traverse<ActivatedSums<Norm::kBatch>::Op, 32, kActivatedColumns>(rows, args, launch);
    default:
      return traverse<ActivatedSums<Norm::kNone>::Op, 32, kActivatedColumns>(rows, args, launch);
  }
}

template <>
void convolve(const Rows& rows, const ActivatedGradArgs& args, const Launch& launch) {
  traverse<ActivatedGrad, 32, kActivatedColumns>(rows, args, launch);
}

}  // namespace hubwarp::cpu
