// Bindings for kernels that take torch's memory: a tensor comes as its address, and 0 is null.
#pragma once

#include "bindings/bindings.h"

namespace hubwarp {

using Address = uintptr_t;
using Scratch = std::pair<Address, size_t>;  // device memory for cuda/passes.cuh, and its bytes

struct Pointer {
  Address address;

  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(address);
  }
};

inline Pointer at(Address address) { return {address}; }

inline void raise_if(const char* cuda_error) {
  if (cuda_error) throw std::runtime_error(std::string("a CUDA kernel failed: ") + cuda_error);
}

}  // namespace hubwarp

// Makes a call into hubwarp::cuda, or raises if this build has none.
#ifdef HUBWARP_WITH_CUDA
#define HW_ON_CUDA(...) hubwarp::raise_if(hubwarp::cuda::__VA_ARGS__)
#else
#define HW_ON_CUDA(...)                                                     \
  (void)sizeof(hubwarp::cuda::__VA_ARGS__);                                 \
  throw std::runtime_error(                                                 \
      "hubwarp was built without CUDA; put nvcc on the PATH and reinstall " \
      "it")
#endif
