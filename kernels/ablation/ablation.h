// The kernels that TLPGNN (Fu, Ji and Huang, HPDC 2022) is compared with, and the steps towards it.
// They serve benchmarks only: fp32, forward, square graphs. Each returns null or CUDA's error.
#pragma once

#include <cstdint>

namespace hubwarp::cuda {

// In the order of hubwarp.benchmarks.ladder.RUNGS.
enum class Rung {
  kPush,             // a warp a source, with an atomic for each edge and column
  kEdgeCentric,      // a warp an edge, likewise
  kNeighbourGroup,   // GNNAdvisor: a warp sums some of a row's edges, then adds with atomics
  kThreadPerVertex,  // pull, with no atomics and no coalescing
  kUncached,         // a warp a node, with the row's bounds and sums left in memory
  kTlpgnnHardware,   // a warp a node, with those in registers
  kTlpgnnSoftware,   // the same, from a task pool
};

// In the order of hubwarp.benchmarks.ladder.OPERATIONS. Over v's sources u, out[v] is:
enum class Model {
  kMean,  // target_scale[v] * sum(x[u])
  kGcn,   // target_scale[v] * sum(source_scale[u] * x[u]) + self_scale[v] * x[v]
  kGin,   // sum(x[u]) + self_scale[v] * x[v]
  kGat,   // sum(coefficients[edge, head] * x[u]); not for push, whose edges are in another order
};

// What `indptr`, `indices` and `owners` describe depends on the rung: rows of out-edges for push;
// each edge's source and target for edge-centric; groups of in-edges and their targets for
// neighbour-group; and otherwise rows of in-edges.
struct LadderArgs {
  const int64_t* indptr;
  const int32_t* indices;
  const int32_t* owners;
  int64_t items, num_nodes;  // rows, edges or groups; and the rows of x and out
  unsigned long long* counter;
  int pool_chunk;  // rows that a warp takes from the pool at a time
  const float* x;
  float* out;
  int width;
  const float *source_scale, *target_scale, *self_scale, *coefficients;
  int heads;
};

const char* ladder(Model model, Rung rung, const LadderArgs& args, void* stream);

struct GatArgs {
  const int64_t* indptr;
  const int32_t* indices;
  int64_t num_nodes;
  const float *source_score, *target_score;  // [nodes, heads]
  int heads;
  float slope;
};

// The first two of unfused GAT's three kernels, which pass [edges, heads] through memory.
const char* coefficients(const GatArgs& args, const int32_t* targets, int64_t edges, float* out,
                         void* stream);
// All three in one, a warp a node.
const char* fused_gat(const GatArgs& args, const float* x, int width, float* out, void* stream);

}  // namespace hubwarp::cuda
