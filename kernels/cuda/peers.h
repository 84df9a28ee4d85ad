// GPU memory that the other processes of a host can read, and the GPUs that there are.
#pragma once

#include <array>
#include <cstddef>

namespace hubwarp::cuda {

using IpcHandle = std::array<char, 64>;

// It is not torch's memory, since CUDA IPC cannot export an expandable segment.
const char* lend(size_t bytes, void*& at, IpcHandle& handle);
const char* release(void* at);

// Maps what another process lends, for the current GPU to read.
const char* borrow(const IpcHandle& handle, void*& at);
const char* give_back(void* at);

// 0 without a driver.
int count_gpus();

}  // namespace hubwarp::cuda
