// The entry points of the fused convolutions. They neither allocate nor synchronize.
#pragma once

#include "common/rows.h"

namespace hubwarp {

// How one call is laid on the hardware. hubwarp.ops.launch chooses it.
struct Launch {
  bool bf16;   // the features' type; fp32 otherwise
  int vector;  // columns to a load: 1, 2 or 16 bytes' worth; divides the width and the address
  int threads;  // CPU threads, or threads to a CUDA block
  // The rest is for CUDA. A team of lanes * ways threads, at most a warp, owns a task.
  int lanes;           // threads across the columns; a power of two
  int ways;            // neighbours read side by side; a power of two
  int pool_chunk;      // 0: the hardware assigns tasks; else warps take this many turns at a time
  void* pool_counter;  // 8 bytes of device memory, if pool_chunk is set
  void* stream;
};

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
};

namespace cpu {
template <class Args>
void convolve(const Rows& rows, const Args& args, const Launch& launch);
}

namespace cuda {
// Returns null, or CUDA's description of the error.
template <class Args>
const char* convolve(const Rows& rows, const Args& args, const Launch& launch);
}

}  // namespace hubwarp
