#include "common/communities.h"

namespace hubwarp::cpu {

void vote_all(const VoteArgs& args, int threads) {
#pragma omp parallel for schedule(dynamic, 1024) num_threads(threads)
  for (int64_t vertex = 0; vertex < args.vertices; ++vertex) vote(args, vertex);
}

}  // namespace hubwarp::cpu
