// Bindings for kernels that take torch's memory.
#pragma once

#include "bindings/bindings.h"

namespace hubwarp {

// A tensor, an address, or None for null. It does not keep the tensor alive.
struct Pointer {
  uintptr_t address;

  template <class T>
  operator T*() const {
    return reinterpret_cast<T*>(address);
  }
};

}  // namespace hubwarp

template <>
struct pybind11::detail::type_caster<hubwarp::Pointer> {
  PYBIND11_TYPE_CASTER(hubwarp::Pointer, const_name("torch.Tensor | int | None"));

  bool load(handle source, bool) {
    static const handle data_ptr = PyUnicode_InternFromString("data_ptr");
    if (source.is_none()) return value = {0}, true;
    if (isinstance<int_>(source)) return value = {source.cast<uintptr_t>()}, true;
    value = {source.attr(data_ptr)().cast<uintptr_t>()};
    return true;
  }
};

namespace hubwarp {

// Where a call runs: on a GPU or not, the CPU's threads, and the GPU's stream.
using Queue = std::tuple<bool, int, Pointer>;
// Device memory for cuda/passes.cuh, and its bytes.
using Scratch = std::pair<Pointer, size_t>;

// The name and the type under which Python gives one field of a struct. A binding lists them in the
// struct's order.
template <class T = Pointer>
struct Field {
  const char* name;
};
Field(const char*) -> Field<Pointer>;

// Binds a struct that several calls share, to be made with keywords.
template <class Struct, class... Types>
void define_struct(py::module_& module, const char* name, Field<Types>... fields) {
  py::class_<Struct>(module, name)
      .def(py::init([](Types... values) { return Struct{values...}; }), py::kw_only(),
           py::arg(fields.name)...);
}

// Binds `run(queue, Args{fields...})`, with the fields as keywords.
template <class Args, class Run, class... Types>
void define_kernel(py::module_& module, const char* name, Run run, Field<Types>... fields) {
  const auto body = [run](Queue queue, Types... values) { run(queue, Args{values...}); };
  module.def(name, body, py::arg("queue"), py::kw_only(), py::arg(fields.name)..., WithoutGil());
}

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
