#include "ablation/ablation.h"

#include "bindings/device.h"

namespace hubwarp {

void bind_ablation(py::module_ module) {
  module.def("mean", [](Address stream, int rung, Address indptr, Address indices, Address owners,
                        int64_t items, int64_t vertices, Address scale, Address x, Address out,
                        int width, Address counter, int pool_chunk) {
    const cuda::MeanArgs args{at(indptr), at(indices), at(owners), items,
                              vertices,   at(scale),   at(x),      at(out),
                              width,      at(counter), pool_chunk};
    HW_ON_CUDA(ablation_mean(static_cast<cuda::Rung>(rung), args, at(stream)));
  });
  module.def("unfused_gat", [](Address stream, Address indptr, Address indices, Address targets,
                               int64_t vertices, int64_t edges, Address x, Address source_score,
                               Address target_score, Address coefficients, Address out, int width,
                               int heads, float slope) {
    const cuda::UnfusedGatArgs args{
        at(indptr),       at(indices),      at(targets), vertices, edges, at(x), at(source_score),
        at(target_score), at(coefficients), at(out),     width,    heads, slope};
    HW_ON_CUDA(unfused_gat(args, at(stream)));
  });
}

}  // namespace hubwarp
