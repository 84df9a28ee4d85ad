#include "common/communities.h"

#include "bindings/device.h"

namespace hubwarp {

void bind_communities(py::module_ module) {
  module.def(
      "vote",
      [](bool on_gpu, int threads, Address stream, Address indptr, Address indices,
         int64_t vertices, Address labels, Address next_labels, int round) {
        const VoteArgs args{at(indptr), at(indices), vertices, at(labels), at(next_labels), round};
        if (!on_gpu) return cpu::vote_all(args, threads);
        HW_ON_CUDA(vote_all(args, at(stream)));
      },
      WithoutGil());
}

}  // namespace hubwarp
