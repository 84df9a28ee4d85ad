#include "common/convolve.h"

#include "bindings/bindings.h"

namespace hubwarp {
namespace {

// Python passes each struct as a tuple of its fields, with a tensor as its address and 0 for null.
using Address = uintptr_t;
using RowsTuple = std::tuple<Address, Address, Address, Address, Address, int64_t, int64_t, bool>;
using LaunchTuple = std::tuple<bool, bool, int, int, int, int, int, Address, Address>;

struct Pointer {
  Address address;

  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(address);
  }
};

Pointer at(Address address) { return {address}; }

#ifdef HUBWARP_WITH_CUDA
constexpr bool kWithCuda = true;
#else
constexpr bool kWithCuda = false;
#endif

template <class Args>
void run(const RowsTuple& given_rows, const LaunchTuple& given_launch, const Args& args) {
  const auto [indptr, indices, tasks, hubs, partials, num_tasks, num_hubs, skip_loops] = given_rows;
  const auto [on_gpu, bf16, vector, threads, lanes, ways, chunk, counter, stream] = given_launch;
  const Rows rows{at(indptr),   at(indices), at(tasks), at(hubs),
                  at(partials), num_tasks,   num_hubs,  skip_loops};
  const Launch launch{bf16, vector, threads, lanes, ways, chunk, at(counter), at(stream)};
  if (!on_gpu) {
    const py::gil_scoped_release released;
    cpu::convolve(rows, args, launch);
  } else if constexpr (kWithCuda) {
    if (const char* error = cuda::convolve(rows, args, launch)) {
      throw std::runtime_error(std::string("a hubwarp CUDA kernel failed: ") + error);
    }
  } else {
    throw std::runtime_error(
        "hubwarp was built without CUDA; put nvcc on the PATH and install it again");
  }
}

}  // namespace

void bind_convolve(py::module_ module) {
  module.attr("with_cuda") = kWithCuda;
  module.def("sum", [](RowsTuple rows, LaunchTuple launch, Address x, Address out, int width,
                       Address edge_weight, Address source_scale, Address target_scale,
                       Address self_scale, int64_t self_rows) {
    run(rows, launch,
        SumArgs{at(x), at(out), width, at(edge_weight), at(source_scale), at(target_scale),
                at(self_scale), self_rows});
  });
}

}  // namespace hubwarp
