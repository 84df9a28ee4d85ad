#include "common/convolve.h"

#include "bindings/device.h"
#include "common/activated.h"
#include "common/attention.h"
#include "common/head_attention.h"
#include "common/max.h"
#include "common/sum.h"

namespace hubwarp {
namespace {

// Binds the traversal of a functor, of which `Op` is any instance, with its `Args` as keywords.
template <class Args, class Op, class... Types>
void define_convolution(py::module_& module, const char* name, Field<Types>... fields) {
  const auto body = [](bool on_gpu, const Rows& rows, const Launch& launch, Types... values) {
    if (!on_gpu) return cpu::convolve(rows, Args{values...}, launch);
    HW_ON_CUDA(convolve(rows, Args{values...}, launch));
  };
  module.def(name, body, py::arg("on_gpu"), py::arg("rows"), py::arg("launch"), py::kw_only(),
             py::arg(fields.name)..., WithoutGil());
  module.attr("STATE_PER_COLUMN")[name] = Op::kStatePerColumn;
}

void edge_dot(const Queue& queue, const EdgeDotArgs& args) {
  const auto [on_gpu, threads, stream] = queue;
  if (!on_gpu) return cpu::edge_dot(args, threads);
  HW_ON_CUDA(edge_dot(args, stream));
}

}  // namespace

void bind_convolve(py::module_ module) {
#ifdef HUBWARP_WITH_CUDA
  module.attr("with_cuda") = true;
#else
  module.attr("with_cuda") = false;
#endif
  module.attr("STATE_PER_COLUMN") = py::dict();
  define_struct<Rows>(module, "Rows", Field{"indptr"}, Field{"indices"}, Field{"tasks"},
                      Field{"hubs"}, Field{"partials"}, Field<int64_t>{"size"},
                      Field<int64_t>{"num_tasks"}, Field<int64_t>{"num_hubs"},
                      Field<bool>{"skip_loops"});
  define_struct<Launch>(module, "Launch", Field<bool>{"bf16"}, Field<int>{"vector"},
                        Field<int>{"threads"}, Field<int>{"lanes"}, Field<int>{"ways"},
                        Field<int>{"pool_chunk"}, Field{"pool_counter"}, Field{"stream"});

  define_struct<SumArgs>(module, "Sum", Field{"x"}, Field{"out"}, Field<int>{"width"},
                         Field{"edge_weight"}, Field{"source_scale"}, Field{"target_scale"},
                         Field{"self_scale"}, Field<int64_t>{"self_rows"});
  const Field<SumArgs> sum{"sum"};
  define_convolution<SumArgs, PlainSum<float, 1>>(module, "sum", sum);
  define_struct<BlockSumArgs>(module, "BlockSum", sum, Field<Element>{"element"},
                              Field{"addresses"}, Field{"scales"}, Field<int>{"x_stride"},
                              Field<int>{"out_stride"}, Field<int>{"self_column"},
                              Field<bool>{"beside"}, Field<bool>{"out_bf16"}, Field<bool>{"ones"});
  module.attr("BIAS_COLUMNS") = BlockSumArgs::kBiasColumns;
  module.attr("ACTIVATED_COLUMNS") = kActivatedColumns;
  const Field<BlockSumArgs> block_sum{"sum"};
  const Field<EpilogueArgs> epilogue{"epilogue"};
  define_convolution<BlockSumArgs, BlockSum<float, 1, false, false>>(module, "block_sum",
                                                                     block_sum);
  define_convolution<ActivatedSumArgs, ActivatedSum<float, 1, Norm::kNone>>(
      module, "activated_sum", block_sum, epilogue, Field{"passed"});
  define_convolution<ActivatedGradArgs, ActivatedGrad<float, 1>>(
      module, "activated_grad", block_sum, epilogue, Field{"passed"});

  define_convolution<MaxArgs, Max<float, 1>>(module, "max", Field{"x"}, Field{"out"},
                                             Field<int>{"width"}, Field{"ties"});
  define_convolution<MaxGradArgs, MaxGrad<float, 1>>(module, "max_grad", Field{"x"}, Field{"out"},
                                                     Field<int>{"width"}, Field{"share"},
                                                     Field{"grad_x"});

  define_struct<EdgeDropout>(module, "EdgeDropout", Field<float>{"rate"}, Field{"seed"});
  define_struct<ForwardEdges>(module, "ForwardEdges", Field{"ids"}, Field<bool>{"wide"});
  const Field<EdgeDropout> dropout{"dropout"};
  const Field<ForwardEdges> forward_edges{"forward_edges"};
  define_struct<AttentionArgs>(module, "Attention", Field{"x"}, Field{"out"}, Field<int>{"width"},
                               Field<int>{"heads"}, Field{"source_score"}, Field{"target_score"},
                               Field{"softmax"}, Field<float>{"slope"}, dropout,
                               Field<int64_t>{"self_rows"});
  const Field<AttentionArgs> attention{"attention"};
  define_convolution<AttentionArgs, Attention<float, 1>>(module, "attention", attention);
  define_convolution<AttentionByTargetArgs, AttentionByTarget<float, 1>>(
      module, "attention_by_target", attention, Field{"grad_out"}, Field{"notes"},
      Field{"grad_score"});
  define_convolution<AttentionBySourceArgs, AttentionBySource<float, 1>>(
      module, "attention_by_source", attention, Field{"grad_out"}, Field{"notes"},
      Field{"grad_score"}, forward_edges, Field{"grad_x"});

  py::enum_<EdgeScore>(module, "EdgeScore")
      .value("dot", EdgeScore::kDot)
      .value("gatv2", EdgeScore::kGatv2)
      .value("gat", EdgeScore::kGat);
  define_struct<HeadAttentionArgs>(
      module, "HeadAttention", Field<EdgeScore>{"score"}, Field{"value"}, Field{"key"},
      Field{"query"}, Field{"vector"}, Field{"out"}, Field{"softmax"}, Field<int>{"heads"},
      Field<int>{"head_width"}, Field<int>{"span_bits"}, Field<int>{"width"}, Field<float>{"slope"},
      Field<float>{"scale"}, dropout, Field<int64_t>{"self_rows"});
  const Field<HeadAttentionArgs> by_heads{"attention"};
  define_convolution<HeadAttentionArgs, HeadAttention<EdgeScore::kDot, 8>>(module, "head_attention",
                                                                           by_heads);
  define_convolution<HeadAttentionByTargetArgs, HeadAttentionByTarget<EdgeScore::kDot, 8>>(
      module, "head_attention_by_target", by_heads, Field{"grad_out"}, Field{"notes"},
      Field{"grad_query"}, Field{"grad_vector"});
  define_convolution<HeadAttentionBySourceArgs, HeadAttentionBySource<EdgeScore::kDot, 8>>(
      module, "head_attention_by_source", by_heads, Field{"grad_out"}, Field{"notes"},
      forward_edges, Field{"grad_value"}, Field{"grad_key"});

  define_kernel<EdgeDotArgs>(module, "edge_dot", edge_dot, Field{"sources"}, Field{"targets"},
                             Field<int64_t>{"edges"}, Field{"at_source"}, Field{"at_target"},
                             Field<int>{"width"}, Field{"out"});
}

}  // namespace hubwarp
