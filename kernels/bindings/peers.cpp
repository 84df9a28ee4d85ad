#include "cuda/peers.h"

#include "bindings/device.h"

namespace hubwarp {

void bind_peers(py::module_ module) {
  module.def(
      "lend",
      [](size_t bytes) {
        void* address = nullptr;
        cuda::IpcHandle handle{};
        HW_ON_CUDA(lend(bytes, address, handle));
        return std::pair(reinterpret_cast<uintptr_t>(address),
                         py::bytes(handle.data(), handle.size()));
      },
      py::arg("bytes"));
  module.def("release", [](Pointer address) { HW_ON_CUDA(release(address)); }, py::arg("address"));
  module.def(
      "borrow",
      [](const py::bytes& given) {
        void* address = nullptr;
        cuda::IpcHandle handle{};
        std::string(given).copy(handle.data(), handle.size());
        HW_ON_CUDA(borrow(handle, address));
        return reinterpret_cast<uintptr_t>(address);
      },
      py::arg("handle"));
  module.def(
      "give_back", [](Pointer address) { HW_ON_CUDA(give_back(address)); }, py::arg("address"));
  module.def("count_gpus", [] {
#ifdef HUBWARP_WITH_CUDA
    return cuda::count_gpus();
#else
    return 0;
#endif
  });
}

}  // namespace hubwarp
