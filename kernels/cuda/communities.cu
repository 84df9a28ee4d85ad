#include "common/communities.h"
#include "cuda/grid.cuh"

namespace hubwarp::cuda {

__global__ void vote_by_vertex(VoteArgs args) {
  if (thread_in_grid() < args.vertices) vote(args, thread_in_grid());
}

const char* vote_all(const VoteArgs& args, void* stream) {
  constexpr int kThreads = 128;
  if (args.vertices == 0) return nullptr;
  const int64_t blocks = ceil_div(args.vertices, kThreads);
  vote_by_vertex<<<blocks, kThreads, 0, static_cast<cudaStream_t>(stream)>>>(args);
  return describe(cudaGetLastError());
}

}  // namespace hubwarp::cuda
