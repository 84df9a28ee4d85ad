#include <cstring>

#include "cuda/grid.cuh"
#include "cuda/peers.h"

namespace hubwarp::cuda {
namespace {

static_assert(sizeof(IpcHandle) == sizeof(cudaIpcMemHandle_t));

// A refusal must not be blamed on the next launch.
const char* cleared(cudaError_t error) {
  cudaGetLastError();
  return describe(error);
}

}  // namespace

const char* lend(size_t bytes, void*& at, IpcHandle& handle) {
  cudaIpcMemHandle_t exported{};
  cudaError_t error = cudaMalloc(&at, bytes);
  if (!error && (error = cudaIpcGetMemHandle(&exported, at))) cudaFree(at);
  memcpy(handle.data(), &exported, sizeof(exported));
  return cleared(error);
}

const char* release(void* at) { return cleared(cudaFree(at)); }

const char* borrow(const IpcHandle& handle, void*& at) {
  cudaIpcMemHandle_t exported;
  memcpy(&exported, handle.data(), sizeof(exported));
  return cleared(cudaIpcOpenMemHandle(&at, exported, cudaIpcMemLazyEnablePeerAccess));
}

const char* give_back(void* at) { return cleared(cudaIpcCloseMemHandle(at)); }

int count_gpus() {
  int count = 0;
  return cleared(cudaGetDeviceCount(&count)) ? 0 : count;
}

}  // namespace hubwarp::cuda
