// Label propagation, which finds groups of rows that read mostly the same neighbours.
#pragma once

#include "common/random.h"

namespace hubwarp {

struct VoteArgs {
  const int64_t* indptr;
  const int32_t* indices;
  int64_t num_nodes;
  const int32_t* labels;
  int32_t* next_labels;
  int round;
};

// The commonest label among at most kVoters of a node's neighbours; ties are drawn by lot.
HW_INLINE void vote(const VoteArgs& args, int64_t node) {
  constexpr int kVoters = 32;
  const int64_t first = args.indptr[node], degree = args.indptr[node + 1] - first;
  const uint64_t lot = derive(args.round, node);
  const int voters = degree < kVoters ? degree : kVoters;
  // Voters lie evenly along the row, from a place that changes with the round.
  const int64_t shift = degree > kVoters ? below(lot, degree) : 0;
  const int64_t stride = degree > kVoters ? degree : kVoters;
  int32_t votes[kVoters];
#pragma unroll
  for (int i = 0; i < kVoters; ++i) {
    votes[i] = i < voters ? args.labels[args.indices[first + (i * stride + shift) / kVoters]] : -1;
  }

  int32_t winner = args.labels[node];
  uint32_t best = 0;
#pragma unroll
  for (int i = 0; i < kVoters; ++i) {
    if (i >= voters) break;
    uint32_t count = 0;
#pragma unroll
    for (int j = 0; j < kVoters; ++j) count += votes[j] == votes[i];
    const uint32_t rank =
        count << 24 | ((votes[i] ^ static_cast<uint32_t>(lot)) * 0x9e3779b1u) >> 8;
    if (rank > best) best = rank, winner = votes[i];
  }
  args.next_labels[node] = winner;
}

namespace cpu {
void vote_all(const VoteArgs& args, int threads);
}

namespace cuda {
// Returns null, or CUDA's description of the error.
const char* vote_all(const VoteArgs& args, void* stream);
}  // namespace cuda

}  // namespace hubwarp
