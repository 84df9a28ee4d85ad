#include "common/blocks.h"

#include "bindings/device.h"

namespace hubwarp {
namespace {

using HopTuple = std::tuple<int64_t, int64_t, int64_t, Address, Address, Address>;

Hop hop_of(const HopTuple& given) {
  const auto [targets, edges, sources, sizes, indptr, indices] = given;
  return {targets, edges, sources, at(sizes), at(indptr), at(indices)};
}

template <class... Args>
void build(bool on_gpu, Address stream, Scratch scratch, const Args&... args) {
  if (!on_gpu) return cpu::build(args...);
  HW_ON_CUDA(build(at(scratch.first), scratch.second, at(stream), args...));
}

}  // namespace

void bind_blocks(py::module_ module) {
  module.attr("UNSEEN") = kUnseen;
  module.def("scratch_bytes", [](int64_t count) {
    size_t bytes = 0;
    HW_ON_CUDA(measure_scratch(count, bytes));
    return bytes;
  });
  module.def("draw", [](bool on_gpu, int, Address stream, Scratch scratch, HopTuple hop,
                        Address indptr, Address indices, Address graph_weights, Address position,
                        int64_t claims, int64_t fanout, Address key, Address nodes, Address degree,
                        Address weights, Address rank) {
    build(on_gpu, stream, scratch, hop_of(hop),
          DrawArgs{at(indptr), at(indices), at(graph_weights), at(position), claims, fanout,
                   at(key), at(nodes), at(degree), at(weights), at(rank)});
  });
  module.def("forget", [](bool on_gpu, int, Address stream, Address nodes, int64_t capacity,
                          Address size, Address position, Address by_vertex, Address by_node) {
    build(on_gpu, stream, {},
          ForgetArgs{at(nodes), capacity, at(size), at(position), at(by_vertex), at(by_node)});
  });
  module.def("transpose", [](bool on_gpu, int, Address stream, Scratch scratch, HopTuple hop,
                             Address indptr, Address indices, Address edge_ids, Address spare) {
    build(on_gpu, stream, scratch, hop_of(hop),
          TransposeArgs{at(indptr), at(indices), at(edge_ids), at(spare)});
  });
  module.def(
      "schedule", [](bool on_gpu, int, Address stream, Address indptr, int64_t rows, int64_t edges,
                     int64_t piece, Address tasks, Address hubs, int64_t slots, Address taken) {
        build(on_gpu, stream, {},
              ScheduleArgs{at(indptr), rows, edges, piece, at(tasks), at(hubs), slots, at(taken)});
      });
}

}  // namespace hubwarp
