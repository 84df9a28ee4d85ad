#include "common/sum.h"
#include "cuda/traverse.cuh"

namespace hubwarp::cuda {

template <>
const char* convolve(const Rows& rows, const SumArgs& args, const Launch& launch) {
  return args.edge_weight || args.source_scale ? traverse<WeightedSum>(rows, args, launch)
                                               : traverse<PlainSum>(rows, args, launch);
}

}  // namespace hubwarp::cuda
