#include "common/gather.h"
#include "cuda/passes.cuh"

namespace hubwarp::cuda {
namespace {

constexpr int kThreads = 1024, kRowsInFlight = 4;

// A team of lanes reads a row at once, so PCIe sees the fewest and longest requests.
template <class Unit>
__global__ void __launch_bounds__(kThreads) pull(CopyArgs args, int lane_bits) {
  const int64_t units = args.row_bytes / sizeof(Unit);
  const int64_t teams = int64_t{gridDim.x} * kThreads >> lane_bits;
  const int lanes = 1 << lane_bits;
  // Eight lanes make one request, so a warp is shifted until they share a line of 128 bytes.
  const int slack = sizeof(Unit) == 16 && lanes == 32 ? 7 : 0;
  const Unit* table = static_cast<const Unit*>(args.table);
  for (int64_t i = thread_in_grid() >> lane_bits; i < args.count; i += kRowsInFlight * teams) {
    const Unit* rows[kRowsInFlight];
    int first[kRowsInFlight];
#pragma unroll
    for (int k = 0; k < kRowsInFlight; ++k) {
      rows[k] = i + k * teams < args.count ? table + args.rows[i + k * teams] * units : nullptr;
      first[k] = (threadIdx.x & (lanes - 1)) - (reinterpret_cast<uintptr_t>(rows[k]) / 16 & slack);
    }
    for (int offset = 0; offset < units + slack; offset += lanes) {
      Unit values[kRowsInFlight];
      const auto inside = [&](int k) { return rows[k] && unsigned(first[k] + offset) < units; };
#pragma unroll
      for (int k = 0; k < kRowsInFlight; ++k) {
        if (inside(k)) values[k] = rows[k][first[k] + offset];
      }
#pragma unroll
      for (int k = 0; k < kRowsInFlight; ++k) {
        Unit* out = static_cast<Unit*>(args.out) + (i + k * teams) * units;
        if (inside(k)) out[first[k] + offset] = values[k];
      }
    }
  }
}

template <class Unit>
bool try_pull(const CopyArgs& args, int blocks, cudaStream_t stream) {
  const auto ends = reinterpret_cast<uintptr_t>(args.table) | reinterpret_cast<uintptr_t>(args.out);
  if ((ends | args.row_bytes) % sizeof(Unit)) return false;
  int lane_bits = 0;
  while (lane_bits < 5 && sizeof(Unit) << lane_bits < args.row_bytes) ++lane_bits;
  pull<Unit><<<blocks, kThreads, 0, stream>>>(args, lane_bits);
  return true;
}

}  // namespace

const char* locate(const LocateArgs& args, void* scratch, size_t scratch_bytes, void* stream) {
  Passes passes{scratch, scratch_bytes, static_cast<cudaStream_t>(stream)};
  run(passes, args);
  return describe(passes.error);
}

const char* copy_rows(const CopyArgs& args, int blocks, void* given_stream) {
  if (args.count == 0) return nullptr;
  const auto stream = static_cast<cudaStream_t>(given_stream);
  const bool launched =
      try_pull<uint4>(args, blocks, stream) || try_pull<uint2>(args, blocks, stream) ||
      try_pull<uint32_t>(args, blocks, stream) || try_pull<uint16_t>(args, blocks, stream);
  return describe(launched ? cudaGetLastError() : cudaErrorMisalignedAddress);
}

const char* map_host(void* at, size_t bytes, bool read_only, void*& on_device) {
  const unsigned flags = cudaHostRegisterMapped | cudaHostRegisterPortable |
                         (read_only ? cudaHostRegisterReadOnly : 0);
  cudaError_t error = cudaHostRegister(at, bytes, flags);
  if (!error && (error = cudaHostGetDevicePointer(&on_device, at, 0))) cudaHostUnregister(at);
  cudaGetLastError();  // A refusal must not be blamed on the next launch.
  return describe(error);
}

const char* unmap_host(void* at) { return describe(cudaHostUnregister(at)); }

}  // namespace hubwarp::cuda
