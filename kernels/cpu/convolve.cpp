#include "common/sum.h"
#include "cpu/traverse.h"

namespace hubwarp::cpu {

template <>
void convolve(const Rows& rows, const SumArgs& args, const Launch& launch) {
  if (args.edge_weight || args.source_scale) {
    traverse<WeightedSum, 64, 32, 16, 4, 1>(rows, args, launch);
  } else {
    traverse<PlainSum, 64, 32, 16, 4, 1>(rows, args, launch);
  }
}

}  // namespace hubwarp::cpu
