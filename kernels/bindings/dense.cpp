#include "bindings/device.h"
#include "common/collect.h"
#include "common/epilogue.h"
#include "common/flatten.h"
#include "common/scores.h"

namespace hubwarp {
namespace {

template <template <class, int> class Op, class Args>
void sweep(const Queue& queue, const Args& args) {
  const auto [on_gpu, threads, stream] = queue;
  if (!on_gpu) return cpu::sweep<Op>(args, threads);
  HW_ON_CUDA(sweep<Op>(args, stream));
}

template <template <class, int> class Op, class Args>
void fold(const Queue& queue, const Args& args) {
  const auto [on_gpu, threads, stream] = queue;
  if (!on_gpu) return cpu::fold<Op>(args, threads);
  HW_ON_CUDA(fold<Op>(args, stream));
}

template <template <class, int> class Fold, template <class, int> class Op, class Args>
void fold_and_sweep(const Queue& queue, const Args& args) {
  const auto [on_gpu, threads, stream] = queue;
  if (on_gpu) {
    HW_ON_CUDA(fold_and_sweep<Fold, Op>(args, stream));
  } else {
    cpu::fold<Fold>(args, threads);
    cpu::sweep<Op>(args, threads);
  }
}

void add_stripes(const Queue& queue, Pointer sums, int64_t stripes, int count, Pointer out) {
  HW_ON_CUDA(add_stripes(sums, stripes, count, out, std::get<2>(queue)));
}

// A batch norm's moments must be there already. A layer norm's are written.
void epilogue(const Queue& queue, const EpilogueArgs& args) {
  if (args.norm == Norm::kNone) return sweep<Activate>(queue, args);
  if (args.norm == Norm::kBatch) return sweep<BatchNorm>(queue, args);
  fold_and_sweep<RowMoments, LayerNorm>(queue, args);
}

void column_moments(const Queue& queue, ColumnMomentsArgs args) {
  args.rows = args.stripes = 1;
  sweep<ColumnMoments>(queue, args);
}

// A batch norm's `grad_moments` must be there already.
void epilogue_grad(const Queue& queue, const EpilogueGradArgs& args) {
  if (args.norm == Norm::kNone) return sweep<ActivateGrad>(queue, args);
  if (args.norm == Norm::kBatch) return sweep<BatchNormGrad>(queue, args);
  fold_and_sweep<RowGradMoments, LayerNormGrad>(queue, args);
}

void flatten(const Queue& queue, const std::vector<StridedMatrix>& matrices, int values,
             Pointer out) {
  FlattenArgs args{{1, values, 1, Element::kFloat, 1, 1, nullptr}, out, int(matrices.size()), {}};
  std::copy(matrices.begin(), matrices.end(), args.matrices);
  sweep<Flatten>(queue, args);
}

}  // namespace

void bind_dense(py::module_ module) {
  define_struct<StridedMatrix>(module, "StridedMatrix", Field{"at"}, Field<int>{"columns"},
                               Field<int>{"row_stride"}, Field<int>{"column_stride"},
                               Field<int>{"first"});
  module.attr("MOST_FLATTENED") = FlattenArgs::kMost;
  define(module, "flatten", flatten, "queue", "matrices", "values", "out");
  py::enum_<Element>(module, "Element")
      .value("float32", Element::kFloat)
      .value("bfloat16", Element::kBFloat16)
      .value("float16", Element::kHalf)
      .value("int8", Element::kInt8);
  py::enum_<Norm>(module, "Norm")
      .value("none", Norm::kNone)
      .value("layer", Norm::kLayer)
      .value("batch", Norm::kBatch);
  py::enum_<Activation>(module, "Activation")
      .value("identity", Activation::kIdentity)
      .value("relu", Activation::kRelu)
      .value("gelu", Activation::kGelu)
      .value("elu", Activation::kElu)
      .value("leaky_relu", Activation::kLeakyRelu);
  define_struct<Sweep>(module, "Sweep", Field<int64_t>{"rows"}, Field<int>{"width"},
                       Field<int>{"heads"}, Field<Element>{"element"}, Field<int>{"vector"},
                       Field<int64_t>{"stripes"}, Field{"sums"});

  module.attr("WIDEST_IN_ONE_PASS") = kWidestInOnePass;
  define(module, "add_stripes", add_stripes, "queue", "sums", "stripes", "count", "out");
  define_kernel<ColumnTotalArgs>(module, "column_total", sweep<ColumnTotal, ColumnTotalArgs>,
                                 Field<Sweep>{"sweep"}, Field{"x"});
  define_kernel<CollectArgs>(module, "collect", sweep<Collect, CollectArgs>, Field<Sweep>{"sweep"},
                             Field{"addresses"}, Field{"scales"}, Field{"out"},
                             Field<bool>{"out_bf16"});

  define_kernel<ScoreArgs>(module, "score", fold<Score, ScoreArgs>, Field<Sweep>{"sweep"},
                           Field{"x"}, Field<int64_t>{"targets"}, Field{"source_vector"},
                           Field{"target_vector"}, Field{"scores"});
  define_kernel<ScoreGradArgs>(module, "score_grad", sweep<ScoreGrad, ScoreGradArgs>,
                               Field<Sweep>{"sweep"}, Field{"x"}, Field<int64_t>{"targets"},
                               Field{"source_vector"}, Field{"target_vector"}, Field{"scores"},
                               Field{"grad_x"});
  define_kernel<HeadSumArgs>(module, "head_sum", fold<HeadSum, HeadSumArgs>, Field<Sweep>{"sweep"},
                             Field{"x"}, Field{"out"});

  define_struct<EpilogueArgs>(
      module, "Epilogue", Field<Sweep>{"sweep"}, Field{"x"}, Field{"shift"}, Field<Norm>{"norm"},
      Field{"weight"}, Field{"bias"}, Field<float>{"eps"}, Field{"moments"}, Field{"live"},
      Field<Activation>{"activation"}, Field{"key"}, Field<uint32_t>{"dropped"}, Field{"out"});
  const Field<EpilogueArgs> shared{"epilogue"};
  define_kernel<EpilogueArgs>(module, "epilogue", epilogue, shared);
  define_kernel<EpilogueArgs>(module, "row_moments", fold<RowMoments, EpilogueArgs>, shared);
  define_kernel<EpilogueArgs>(module, "column_sums", sweep<ColumnSums, EpilogueArgs>, shared);
  define_kernel<ColumnMomentsArgs>(
      module, "column_moments", column_moments, shared, Field<int64_t>{"all_rows"}, Field{"totals"},
      Field{"running_mean"}, Field{"running_var"}, Field{"batches"}, Field<float>{"momentum"});
  const Field grad_out{"grad_out"}, grad_moments{"grad_moments"};
  define_kernel<EpilogueGradArgs>(module, "epilogue_grad", epilogue_grad, shared, grad_out,
                                  grad_moments);
  define_kernel<EpilogueGradArgs>(module, "relu_grad", sweep<ReluGrad, EpilogueGradArgs>, shared,
                                  grad_out, grad_moments);
  define_kernel<EpilogueGradArgs>(module, "column_grad_sums",
                                  sweep<ColumnGradSums, EpilogueGradArgs>, shared, grad_out,
                                  grad_moments);
}

}  // namespace hubwarp
