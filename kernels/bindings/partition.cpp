#include "bindings/bindings.h"
#include "cpu/pagraph.h"
#include "cpu/stream.h"

namespace hubwarp {

void bind_partition(py::module_ module) {
  py::class_<cpu::PaGraph>(module, "PaGraph")
      .def(py::init([](Offsets indptr, Ids indices, Ids visits, int parts, int hops, int threads) {
             return cpu::PaGraph(indptr.data, indices.data, indptr.size - 1, visits.data,
                                 visits.size, parts, hops, threads);
           }),
           py::arg("indptr"), py::arg("indices"), py::arg("visits"), py::arg("parts"),
           py::arg("hops"), py::arg("threads"), py::keep_alive<1, 2>(), py::keep_alive<1, 3>(),
           py::keep_alive<1, 4>())
      .def(
          "advance",
          [](cpu::PaGraph& self, Array<int32_t> owners) { return self.advance(owners.data); },
          py::arg("owners"), WithoutGil());
  py::class_<cpu::Stream>(module, "Stream")
      .def(py::init([](Offsets indptr, Ids indices, Ids train, int parts, int hops, int budget,
                       int threads) {
             return cpu::Stream(indptr.data, indices.data, indptr.size - 1, train.data, train.size,
                                parts, hops, budget, threads);
           }),
           py::arg("indptr"), py::arg("indices"), py::arg("train"), py::arg("parts"),
           py::arg("hops"), py::arg("budget"), py::arg("threads"))
      .def(
          "run",
          [](cpu::Stream& self, Ids order, Array<int32_t> owners, double price) {
            self.pass(order.data, owners.data, price);
          },
          py::arg("order"), py::arg("owners"), py::arg("price"), WithoutGil());
}

}  // namespace hubwarp
