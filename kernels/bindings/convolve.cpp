#include "common/convolve.h"

#include "bindings/device.h"

namespace hubwarp {
namespace {

// Python passes each struct as a tuple of its fields. A launch's begins with "on the GPU".
using RowsTuple =
    std::tuple<Address, Address, Address, Address, Address, int64_t, int64_t, int64_t, bool>;
using LaunchTuple = std::tuple<bool, bool, int, int, int, int, int, Address, Address>;
using AttentionTuple = std::tuple<Address, Address, int, int, Address, Address, Address, float,
                                  float, Address, int64_t>;

template <class Args>
void run(const RowsTuple& given_rows, const LaunchTuple& given_launch, const Args& args) {
  const auto [indptr, indices, tasks, hubs, partials, size, num_tasks, num_hubs, skip_loops] =
      given_rows;
  const auto [on_gpu, bf16, vector, threads, lanes, ways, chunk, counter, stream] = given_launch;
  const Rows rows{at(indptr), at(indices), at(tasks), at(hubs),  at(partials),
                  size,       num_tasks,   num_hubs,  skip_loops};
  const Launch launch{bf16, vector, threads, lanes, ways, chunk, at(counter), at(stream)};
  const py::gil_scoped_release released;
  if (!on_gpu) return cpu::convolve(rows, args, launch);
  HW_ON_CUDA(convolve(rows, args, launch));
}

AttentionArgs attention_args(const AttentionTuple& given) {
  const auto [x, out, width, heads, source, target, softmax, slope, dropout, seed, loops] = given;
  return {at(x),       at(out), width,   heads,    at(source), at(target),
          at(softmax), slope,   dropout, at(seed), loops};
}

}  // namespace

void bind_convolve(py::module_ module) {
#ifdef HUBWARP_WITH_CUDA
  module.attr("with_cuda") = true;
#else
  module.attr("with_cuda") = false;
#endif
  module.def("sum", [](RowsTuple rows, LaunchTuple launch, Address x, Address out, int width,
                       Address edge_weight, Address source_scale, Address target_scale,
                       Address self_scale, int64_t self_rows) {
    run(rows, launch,
        SumArgs{at(x), at(out), width, at(edge_weight), at(source_scale), at(target_scale),
                at(self_scale), self_rows});
  });
  module.def("block_sum",
             [](RowsTuple rows, LaunchTuple launch, Address x, Address out, int width,
                Address edge_weight, Address source_scale, Address target_scale, Address self_scale,
                int64_t self_rows, int element, Address addresses, int x_stride, int out_stride,
                int self_column, bool beside, bool out_bf16) {
               const SumArgs sum{at(x),           at(out),          width,
                                 at(edge_weight), at(source_scale), at(target_scale),
                                 at(self_scale),  self_rows};
               run(rows, launch,
                   BlockSumArgs{sum, Element{element}, at(addresses), x_stride, out_stride,
                                self_column, beside, out_bf16});
             });
  module.def("max",
             [](RowsTuple rows, LaunchTuple launch, Address x, Address out, int width,
                Address ties) { run(rows, launch, MaxArgs{at(x), at(out), width, at(ties)}); });
  module.def("max_grad", [](RowsTuple rows, LaunchTuple launch, Address x, Address out, int width,
                            Address share, Address grad_x) {
    run(rows, launch, MaxGradArgs{at(x), at(out), width, at(share), at(grad_x)});
  });
  module.def("attention", [](RowsTuple rows, LaunchTuple launch, AttentionTuple shared) {
    run(rows, launch, attention_args(shared));
  });
  module.def("attention_by_target", [](RowsTuple rows, LaunchTuple launch, AttentionTuple shared,
                                       Address grad_out, Address notes, Address grad_score) {
    const AttentionGradArgs grad{attention_args(shared), at(grad_out), at(notes), at(grad_score)};
    run(rows, launch, AttentionByTargetArgs{grad});
  });
  module.def("attention_by_source", [](RowsTuple rows, LaunchTuple launch, AttentionTuple shared,
                                       Address grad_out, Address notes, Address grad_score,
                                       Address edge_ids, bool wide_edge_ids, Address grad_x) {
    const AttentionGradArgs grad{attention_args(shared), at(grad_out), at(notes), at(grad_score)};
    run(rows, launch, AttentionBySourceArgs{grad, at(edge_ids), wide_edge_ids, at(grad_x)});
  });
  module.def(
      "edge_dot",
      [](bool on_gpu, int threads, Address stream, Address sources, Address targets, int64_t edges,
         Address at_source, Address at_target, int width, Address out) {
        const EdgeDotArgs args{at(sources),   at(targets), edges,  at(at_source),
                               at(at_target), width,       at(out)};
        if (!on_gpu) return cpu::edge_dot(args, threads);
        HW_ON_CUDA(edge_dot(args, at(stream)));
      },
      WithoutGil());
}

}  // namespace hubwarp
