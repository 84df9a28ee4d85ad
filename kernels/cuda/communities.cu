#include "common/communities.h"
#include "cuda/grid.cuh"

namespace hubwarp::cuda {

__global__ void vote_by_node(VoteArgs args) {
  if (thread_in_grid() < args.num_nodes) vote(args, thread_in_grid());
}

const char* vote_all(const VoteArgs& args, void* stream) {
  constexpr int kThreads = 128;
  if (args.num_nodes == 0) return nullptr;
  const int64_t blocks = ceil_div(args.num_nodes, kThreads);
  vote_by_node<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(args);
  return describe(cudaGetLastError());
}

}  // namespace hubwarp::cuda
