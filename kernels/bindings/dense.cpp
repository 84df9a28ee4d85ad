#include "bindings/device.h"
#include "common/elementwise.h"
#include "common/norm.h"
#include "common/scores.h"

namespace hubwarp {
namespace {

using SweepTuple = std::tuple<int64_t, int, int, int, int, int64_t, Address>;

// What every call here begins with.
struct Call {
  bool on_gpu;
  int threads;
  Address stream;
  Sweep shape;

  template <template <class, int> class Op, class Args>
  void sweep(const Args& args) const {
    if (!on_gpu) return cpu::sweep<Op>(args, threads);
    HW_ON_CUDA(sweep<Op>(args, at(stream)));
  }

  template <template <class, int> class Op, class Args>
  void fold(const Args& args) const {
    if (!on_gpu) return cpu::fold<Op>(args, threads);
    HW_ON_CUDA(fold<Op>(args, at(stream)));
  }
};

template <class... Rest>
void define(py::module_& module, const char* name, void (*body)(const Call&, Rest...)) {
  const auto unpacked = [body](bool on_gpu, int threads, Address stream, SweepTuple shape,
                               Rest... rest) {
    const auto [rows, width, heads, element, vector, stripes, sums] = shape;
    const Sweep sweep{rows, width, heads, Element{element}, vector, stripes, at(sums)};
    body({on_gpu, threads, stream, sweep}, rest...);
  };
  module.def(name, unpacked, WithoutGil());
}

void collect(const Call& call, Address addresses, Address out, bool out_bf16) {
  call.sweep<Collect>(CollectArgs{call.shape, at(addresses), at(out), out_bf16});
}

void activate(const Call& call, Address x, Address bias, Address out, Address key, uint32_t dropped,
              float scale) {
  call.sweep<Activate>(ActivateArgs{call.shape, at(x), at(bias), at(out), at(key), dropped, scale});
}

void activate_grad(const Call& call, Address out, Address grad_out, Address grad_x, float scale) {
  call.sweep<ActivateGrad>(ActivateGradArgs{call.shape, at(out), at(grad_out), at(grad_x), scale});
}

void score(const Call& call, Address x, int64_t targets, Address source, Address target,
           Address scores) {
  call.fold<Score>(ScoreArgs{call.shape, at(x), targets, at(source), at(target), at(scores)});
}

void score_grad(const Call& call, Address x, int64_t targets, Address source, Address target,
                Address scores, Address grad_x) {
  const ScoreArgs args{call.shape, at(x), targets, at(source), at(target), at(scores)};
  call.sweep<ScoreGrad>(ScoreGradArgs{args, at(grad_x)});
}

void head_sum(const Call& call, Address x, Address out) {
  call.fold<HeadSum>(HeadSumArgs{call.shape, at(x), at(out)});
}

void norm(const Call& call, Address x, Address parameters, float eps, Address moments,
          Address out) {
  const NormArgs args{call.shape, at(x), at(parameters), eps, at(moments), at(out)};
  call.fold<Moments>(args);
  call.sweep<Norm>(args);
}

void norm_grad(const Call& call, Address x, Address parameters, Address moments, Address grad_x,
               Address grad_out, Address grad_moments) {
  const NormGradArgs args{{call.shape, at(x), at(parameters), 0, at(moments), at(grad_x)},
                          at(grad_out),
                          at(grad_moments)};
  call.fold<GradMoments>(args);
  call.sweep<NormGrad>(args);
}

}  // namespace

void bind_dense(py::module_ module) {
  define(module, "collect", collect);
  define(module, "activate", activate);
  define(module, "activate_grad", activate_grad);
  define(module, "score", score);
  define(module, "score_grad", score_grad);
  define(module, "head_sum", head_sum);
  define(module, "norm", norm);
  define(module, "norm_grad", norm_grad);
}

}  // namespace hubwarp
