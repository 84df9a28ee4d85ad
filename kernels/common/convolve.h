// The entry points of the fused convolutions. They neither allocate nor synchronize.
#pragma once

#include "common/pack.h"
#include "common/rows.h"
#include "common/softmax.h"

namespace hubwarp {

// How one call is laid on the hardware. hubwarp.ops.launch chooses it.
struct Launch {
  bool bf16;    // the features' type; fp32 otherwise
  int vector;   // columns to a load: 1, 2, or else 8 on the CPU and 16 bytes' worth on CUDA,
                // where attention also takes 32
  int threads;  // CPU threads, or threads to a CUDA block
  // The rest is for CUDA. A team of lanes * ways threads, at most a warp, owns a task.
  int lanes;           // threads across the columns; a power of two
  int ways;            // neighbours read side by side; a power of two
  int pool_chunk;      // 0: the hardware assigns tasks; else warps take this many turns at a time
  void* pool_counter;  // 8 bytes of device memory, if pool_chunk is set
  void* stream;
};

HW_INLINE const void* row_at(const void* matrix, int64_t row, int64_t row_bytes) {
  return static_cast<const char*>(matrix) + row * row_bytes;
}

// Each of these has `width`, and tells the CPU what to prefetch, given an element's `size` in
// bytes: `gathered` is read at each neighbour, and `own` is written or read at the row itself.

// out[v] = target_scale[v] * sum(edge_weight[e] * source_scale[u] * x[u]) + self_scale[v] * x[v]
// over the edges e from u to v. A null scale or weight is 1, but a null self_scale is 0.
struct SumArgs {
  const void* x;  // [sources, width]
  void* out;      // [targets, width]
  int width;
  const float* edge_weight;   // [edges]
  const float* source_scale;  // [sources]
  const float* target_scale;  // [targets]
  const float* self_scale;    // [self_rows]; later rows have no term of their own
  int64_t self_rows;
  bool streamed = false;  // set by the CPU's entry point: `out` is written past the caches

  const void* gathered(int64_t row, int size) const { return row_at(x, row, width * size); }
  const void* own(int64_t row, int size) const { return row_at(out, row, width * size); }
};

// The same sum for a training step, on rows that need not lie together. On CUDA, `Launch::vector`
// is 1, 2 or 4, or 8 for int8, or 32 bytes' worth without `addresses`. `Launch::bf16` is not read.
struct BlockSumArgs : SumArgs {
  Element element;           // of x
  const int64_t* addresses;  // [sources]: where each row lies, in place of x; or null
  const float* scales;       // of int8 rows, which need `addresses`, as `Decoder` reads them
  int x_stride, out_stride;  // in elements
  int self_column;           // if not 0: the first of further columns of x[v], which out[v] adds
  bool beside;               // a copy of x[v] follows the sum, in columns of its own
  bool out_bf16;
  bool ones;  // a row of `out` ends in a 1 and zeros, by which a product can add its bias

  static constexpr int kBiasColumns = 8;

  HW_INLINE const void* gathered(int64_t row, int size) const {
    return addresses ? reinterpret_cast<const void*>(addresses[row])
                     : row_at(x, row, int64_t{x_stride} * size);
  }
  const void* own(int64_t row, int) const {
    return row_at(out, row, int64_t{out_stride} * (out_bf16 ? 2 : 4));
  }
};

// out[v] is the largest x[u] in each column, or 0 without in-edges.
struct MaxArgs {
  const void* x;  // [sources, width]
  void* out;      // [targets, width]
  int width;
  float* ties;  // [targets, width]: how many edges hold the largest value, at least 1; or null

  const void* gathered(int64_t row, int size) const { return row_at(x, row, width * size); }
  const void* own(int64_t row, int size) const { return row_at(out, row, width * size); }
};

// Over the transposed graph: each edge that held a largest value gets its share of the gradient.
struct MaxGradArgs {
  const void* x;
  const void* out;
  int width;
  const float* share;  // [targets, width]: the gradient of out, divided by the ties
  void* grad_x;

  const void* gathered(int64_t row, int size) const { return row_at(out, row, width * size); }
  const void* own(int64_t row, int size) const { return row_at(grad_x, row, width * size); }
};

// out[v] = sum(dropout(softmax(leaky_relu(source_score[u] + target_score[v]))) * x[u]), by head.
// `Launch::vector` must divide the width of a head.
struct AttentionArgs {
  const void* x;  // [sources, width]
  void* out;      // [targets, width]
  int width, heads;
  const float* source_score;  // [sources, heads]
  const float* target_score;  // [targets, heads]
  float* softmax;             // [targets, heads, 2]: the largest score, and 1 / sum(exp(s - that))
  float slope;
  EdgeDropout dropout;
  int64_t self_rows;  // the first rows, to each of which a loop is added

  const void* gathered(int64_t row, int size) const { return row_at(x, row, width * size); }
  const void* own(int64_t row, int size) const { return row_at(out, row, width * size); }
};

// What the two backward passes share. A load's `vector` columns are one of a row's `loads`.
struct AttentionGradArgs : AttentionArgs {
  const void* grad_out;  // [targets, width]
  float* notes;          // [targets, loads, 4], from the pass by target to the pass by source
  float* grad_score;     // [rows, loads]; summed over a head's loads, the score's gradient
};

struct AttentionByTargetArgs : AttentionGradArgs {};

// Over the transposed graph.
struct AttentionBySourceArgs : AttentionGradArgs {
  ForwardEdges forward_edges;
  void* grad_x;

  const void* gathered(int64_t row, int size) const { return row_at(grad_out, row, width * size); }
  const void* own(int64_t row, int size) const { return row_at(grad_x, row, width * size); }
};

// out[e] = dot(at_source[u], at_target[v]) for each edge e from u to v: a weight's gradient.
struct EdgeDotArgs {
  const int32_t* sources;
  const int32_t* targets;
  int64_t edges;
  const float* at_source;
  const float* at_target;
  int width;
  float* out;
};

namespace cpu {
void edge_dot(const EdgeDotArgs& args, int threads);

template <class Args>
void convolve(const Rows& rows, const Args& args, const Launch& launch);
}  // namespace cpu

// These return null, or CUDA's description of the error.
namespace cuda {
const char* edge_dot(const EdgeDotArgs& args, void* stream);

template <class Args>
const char* convolve(const Rows& rows, const Args& args, const Launch& launch);
}  // namespace cuda

}  // namespace hubwarp
