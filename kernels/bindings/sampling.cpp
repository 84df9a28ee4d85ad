#include "bindings/bindings.h"
#include "common/random.h"
#include "cpu/links.h"
#include "cpu/sampler.h"

namespace hubwarp {
namespace {

// Hands the vector's memory to NumPy without a copy.
template <class T>
py::array_t<T> release(std::vector<T>&& values) {
  auto* owned = new std::vector<T>(std::move(values));
  const py::capsule owner(owned, [](void* at) { delete static_cast<std::vector<T>*>(at); });
  return py::array_t<T>(owned->size(), owned->data(), owner);
}

}  // namespace

void bind_sampling(py::module_ module) {
  module.def(
      "key",
      [](const std::vector<uint64_t>& counters) {
        uint64_t key = 0;
        for (const uint64_t counter : counters) key = derive(key, counter);
        return key;
      },
      py::arg("counters"));
  module.def(
      "link_batch",
      [](Offsets starts, Offsets indptr, Ids indices, bool directed,
         std::optional<Array<const int8_t>> sides, Ids candidates, Offsets numbers,
         int64_t negatives, uint64_t key, bool hides) {
        const cpu::LinkGraph graph{starts.data, indptr.data,    indices.data,    indptr.size - 1,
                                   directed,    or_null(sides), candidates.data, candidates.size};
        cpu::LinkBatch batch;
        {
          const py::gil_scoped_release released;
          batch = cpu::link_batch(graph, numbers.data, numbers.size, negatives, key, hides);
        }
        return py::make_tuple(release(std::move(batch.targets)), release(std::move(batch.ends)),
                              release(std::move(batch.hidden)),
                              release(std::move(batch.hidden_rows)));
      },
      py::kw_only(), py::arg("starts"), py::arg("indptr"), py::arg("indices"), py::arg("directed"),
      py::arg("sides"), py::arg("candidates"), py::arg("numbers"), py::arg("negatives"),
      py::arg("key"), py::arg("hides"));
  // The calls keep the GIL, which is what stops two threads from sharing a sampler's table.
  py::class_<cpu::Sampler>(module, "Sampler")
      .def(py::init([](Offsets indptr, Ids indices, Weights weights) {
             return cpu::Sampler(indptr.data, indices.data, or_null(weights), indptr.size - 1);
           }),
           py::arg("indptr"), py::arg("indices"), py::arg("weights"), py::keep_alive<1, 2>(),
           py::keep_alive<1, 3>(), py::keep_alive<1, 4>())
      .def(
          "draw",
          [](cpu::Sampler& self, Ids targets, int64_t fanout, bool labor, uint64_t key,
             Offsets hidden, bool with_edge_ids, int threads) {
            cpu::Block block = self.draw(targets.data, targets.size, fanout, labor, key,
                                         {hidden.data, hidden.size}, with_edge_ids, threads);
            return py::make_tuple(
                release(std::move(block.indptr)), release(std::move(block.indices)),
                release(std::move(block.weights)), release(std::move(block.edge_ids)),
                release(std::move(block.nodes)));
          },
          py::arg("targets"), py::arg("fanout"), py::arg("labor"), py::arg("key"),
          py::arg("hidden"), py::arg("with_edge_ids"), py::arg("threads"))
      .def(
          "cut",
          [](cpu::Sampler& self, Ids targets, int64_t max_sources, int64_t max_edges) {
            return release(self.cut(targets.data, targets.size, max_sources, max_edges));
          },
          py::arg("targets"), py::arg("max_sources"), py::arg("max_edges"));
}

}  // namespace hubwarp
