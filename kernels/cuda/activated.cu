#include "common/activated.h"
#include "cuda/traverse.cuh"

namespace hubwarp::cuda {

template <template <class, int> class Op, class Args>
static const char* of_either_type(const Rows& rows, const Args& args, const Launch& launch) {
  return args.element == Element::kFloat
             ? traverse_as<Op, float, kActivatedColumns>(rows, args, launch)
             : traverse_as<Op, BFloat16, kActivatedColumns>(rows, args, launch);
}

template <>
const char* convolve(const Rows& rows, const ActivatedSumArgs& args, const Launch& launch) {
  switch (args.epilogue.norm) {
    case Norm::kLayer:
      return of_either_type<ActivatedSums<Norm::kLayer>::Op>(rows, args, launch);
    case Norm::kBatch:
      return of_either_type<ActivatedSums<Norm::kBatch>::Op>(rows, args, launch);
    default:
      return of_either_type<ActivatedSums<Norm::kNone>::Op>(rows, args, launch);
  }
}

template <>
const char* convolve(const Rows& rows, const ActivatedGradArgs& args, const Launch& launch) {
  return of_either_type<ActivatedGrad>(rows, args, launch);
}

}  // namespace hubwarp::cuda
