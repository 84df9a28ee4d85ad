#include "bindings/bindings.h"
#include "cpu/pagraph.h"

namespace hubwarp {

void bind_partition(py::module_ module) {
  py::class_<cpu::PaGraph>(module, "PaGraph")
      .def(py::init([](Offsets indptr, Ids indices, int64_t num_train, int parts, int hops) {
             return cpu::PaGraph(indptr.data, indices.data, indptr.size - 1, num_train, parts,
                                 hops);
           }),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def(
          "assign",
          [](cpu::PaGraph& self, Ids vertices, Array<int32_t> owners) {
            for (int64_t i = 0; i < vertices.size; ++i) {
              owners.data[i] = self.assign(vertices.data[i]);
            }
          },
          WithoutGil());
}

}  // namespace hubwarp
