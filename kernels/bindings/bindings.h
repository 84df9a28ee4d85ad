// What the submodules' bindings share. Python checks shapes and ids before it calls any of them.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <cstdint>

namespace hubwarp {

namespace py = pybind11;

// A contiguous NumPy array of exactly this type. It is never converted, since a kernel would then
// write to, or keep a pointer into, a temporary copy.
template <class T>
struct Array {
  T* data;
  int64_t size;
};

}  // namespace hubwarp

template <class T>
struct pybind11::detail::type_caster<hubwarp::Array<T>> {
  PYBIND11_TYPE_CASTER(hubwarp::Array<T>, const_name("numpy.ndarray"));

  bool load(handle source, bool) {
    if (!array_t<std::remove_const_t<T>, array::c_style>::check_(source)) return false;
    const auto given = reinterpret_borrow<array>(source);
    value = {static_cast<T*>(const_cast<void*>(given.data())), given.size()};
    return std::is_const_v<T> || given.writeable();
  }
};

namespace hubwarp {

using Offsets = Array<const int64_t>;
using Ids = Array<const int32_t>;
using Weights = std::optional<Array<const float>>;
using WithoutGil = py::call_guard<py::gil_scoped_release>;

template <class T>
T* or_null(const std::optional<Array<T>>& array) {
  return array ? array->data : nullptr;
}

// Binds a function under its arguments' names. It runs without the GIL.
template <class Body, class... Names>
void define(py::module_& module, const char* name, Body body, Names... names) {
  module.def(name, body, py::arg(names)..., WithoutGil());
}

}  // namespace hubwarp
