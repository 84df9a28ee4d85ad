#include "common/communities.h"

#include "bindings/device.h"

namespace hubwarp {

void bind_communities(py::module_ module) {
  const auto vote = [](const Queue& queue, const VoteArgs& args) {
    const auto [on_gpu, threads, stream] = queue;
    if (!on_gpu) return cpu::vote_all(args, threads);
    HW_ON_CUDA(vote_all(args, stream));
  };
  define_kernel<VoteArgs>(module, "vote", vote, Field{"indptr"}, Field{"indices"},
                          Field<int64_t>{"num_nodes"}, Field{"labels"}, Field{"next_labels"},
                          Field<int>{"round"});
}

}  // namespace hubwarp
