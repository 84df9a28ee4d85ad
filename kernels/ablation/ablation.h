// The kernels that TLPGNN (Fu, Ji and Huang, HPDC 2022) is compared with, and the steps towards it.
// They serve benchmarks only: fp32, forward, square graphs. Each returns null or CUDA's error.
#pragma once

#include <cstdint>

namespace hubwarp::cuda {

// In the order of hubwarp.benchmarks.ablation.RUNGS.
enum class Rung {
  kPush,             // a warp a source, with an atomic for each edge and column
  kEdgeCentric,      // a warp an edge, likewise
  kNeighbourGroup,   // GNNAdvisor: a warp sums some of a row's edges, then adds with atomics
  kThreadPerVertex,  // pull, with no atomics and no coalescing
  kUncached,         // a warp a vertex, with the row's bounds and sums left in memory
  kTlpgnnHardware,   // a warp a vertex, with those in registers
  kTlpgnnSoftware,   // the same, from a task pool
};

// out[v] = scale[v] * sum(x[u]). What `indptr`, `indices` and `owners` describe depends on the
// rung: rows of out-edges for push; each edge's source and target for edge-centric; groups of
// in-edges and their targets for neighbour-group; and otherwise rows of in-edges.
struct MeanArgs {
  const int64_t* indptr;
  const int32_t* indices;
  const int32_t* owners;
  int64_t items, vertices;  // rows, edges or groups; and the rows of x and out
  const float* scale;
  const float* x;
  float* out;
  int width;
  unsigned long long* counter;
  int pool_chunk;  // rows that a warp takes from the pool at a time
};

const char* ablation_mean(Rung rung, const MeanArgs& args, void* stream);

// GAT's attention in three kernels, which pass an edges-by-heads array through memory.
struct UnfusedGatArgs {
  const int64_t* indptr;
  const int32_t* indices;
  const int32_t* targets;  // of each edge
  int64_t vertices, edges;
  const float* x;
  const float* source_score;
  const float* target_score;
  float* coefficients;  // [edges, heads]
  float* out;
  int width, heads;
  float slope;
};

const char* unfused_gat(const UnfusedGatArgs& args, void* stream);

}  // namespace hubwarp::cuda
