#include "common/communities.h"

namespace hubwarp::cpu {

void vote_all(const VoteArgs& args, int threads) {
#pragma omp parallel for schedule(dynamic, 1024) num_threads(threads)
  for (int64_t node = 0; node < args.num_nodes; ++node) vote(args, node);
}

}  // namespace hubwarp::cpu
