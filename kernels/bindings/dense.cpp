#include "common/dense.h"

#include "bindings/device.h"

namespace hubwarp {
namespace {

using SweepTuple = std::tuple<int64_t, int, int, int, int64_t, Address>;

Sweep sweep_of(const SweepTuple& given) {
  const auto [rows, width, element, vector, stripes, sums] = given;
  return {rows, width, Element{element}, vector, stripes, at(sums)};
}

template <template <class, int> class Op, class Args>
void run(bool on_gpu, int threads, Address stream, const Args& args) {
  const py::gil_scoped_release released;
  if (!on_gpu) return cpu::sweep<Op>(args, threads);
  HW_ON_CUDA(sweep<Op>(args, at(stream)));
}

}  // namespace

void bind_dense(py::module_ module) {
  module.def("collect", [](bool on_gpu, int threads, Address stream, SweepTuple sweep,
                           Address addresses, Address out, bool out_bf16) {
    run<Collect>(on_gpu, threads, stream,
                 CollectArgs{sweep_of(sweep), at(addresses), at(out), out_bf16});
  });
  module.def("activate", [](bool on_gpu, int threads, Address stream, SweepTuple sweep, Address x,
                            Address bias, Address out, Address key, uint32_t dropped, float scale) {
    run<Activate>(on_gpu, threads, stream,
                  ActivateArgs{sweep_of(sweep), at(x), at(bias), at(out), at(key), dropped, scale});
  });
  module.def("activate_grad", [](bool on_gpu, int threads, Address stream, SweepTuple sweep,
                                 Address out, Address grad_out, Address grad_x, float scale) {
    run<ActivateGrad>(on_gpu, threads, stream,
                      ActivateGradArgs{sweep_of(sweep), at(out), at(grad_out), at(grad_x), scale});
  });
  module.def(
      "score",
      [](bool on_gpu, int threads, Address stream, SweepTuple sweep, Address x, int heads,
         int64_t targets, Address source, Address target, Address scores) {
        const ScoreArgs args{sweep_of(sweep), at(x),      heads,     targets,
                             at(source),      at(target), at(scores)};
        if (!on_gpu) return cpu::score(args, threads);
        HW_ON_CUDA(score(args, at(stream)));
      },
      WithoutGil());
  module.def("score_grad",
             [](bool on_gpu, int threads, Address stream, SweepTuple sweep, Address x, int heads,
                int64_t targets, Address source, Address target, Address scores, Address grad_x) {
               const ScoreArgs args{sweep_of(sweep), at(x),      heads,     targets,
                                    at(source),      at(target), at(scores)};
               run<ScoreGrad>(on_gpu, threads, stream, ScoreGradArgs{args, at(grad_x)});
             });
}

}  // namespace hubwarp
