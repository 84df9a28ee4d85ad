#include "ablation/ablation.h"

#include "bindings/device.h"

namespace hubwarp {
namespace {

struct Ladder {
  int model, rung;
  cuda::LadderArgs args;
};

void ladder(const Queue& queue, const Ladder& given) {
  HW_ON_CUDA(ladder(cuda::Model(given.model), cuda::Rung(given.rung), given.args,
                    std::get<Pointer>(queue)));
}

void coefficients(Queue queue, const cuda::GatArgs& gat, Pointer targets, int64_t edges,
                  Pointer out) {
  HW_ON_CUDA(coefficients(gat, targets, edges, out, std::get<Pointer>(queue)));
}

void fused_gat(Queue queue, const cuda::GatArgs& gat, Pointer x, int width, Pointer out) {
  HW_ON_CUDA(fused_gat(gat, x, width, out, std::get<Pointer>(queue)));
}

}  // namespace

void bind_ablation(py::module_ module) {
  define_kernel<Ladder>(module, "ladder", ladder, Field<int>{"model"}, Field<int>{"rung"},
                        Field{"indptr"}, Field{"indices"}, Field{"owners"}, Field<int64_t>{"items"},
                        Field<int64_t>{"num_nodes"}, Field{"counter"}, Field<int>{"pool_chunk"},
                        Field{"x"}, Field{"out"}, Field<int>{"width"}, Field{"source_scale"},
                        Field{"target_scale"}, Field{"self_scale"}, Field{"coefficients"},
                        Field<int>{"heads"});
  define_struct<cuda::GatArgs>(module, "Gat", Field{"indptr"}, Field{"indices"},
                               Field<int64_t>{"num_nodes"}, Field{"source_score"},
                               Field{"target_score"}, Field<int>{"heads"}, Field<float>{"slope"});
  define(module, "coefficients", coefficients, "queue", "gat", "targets", "edges", "out");
  define(module, "fused_gat", fused_gat, "queue", "gat", "x", "width", "out");
}

}  // namespace hubwarp
