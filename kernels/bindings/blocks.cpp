#include "common/blocks.h"

#include "bindings/device.h"
#include "common/trees.h"

namespace hubwarp {
namespace {

template <class... Args>
void build(const Queue& queue, Scratch scratch, const Args&... args) {
  const auto [on_gpu, threads, stream] = queue;
  if (!on_gpu) return cpu::build(args...);
  HW_ON_CUDA(build(scratch.first, scratch.second, stream, args...));
}

void forget(const Queue& queue, const ForgetArgs& args) { build(queue, {}, args); }

void count_visible(const Queue& queue, const DegreeArgs& args) { build(queue, {}, args); }

struct Scheduling {
  Scratch scratch;
  ScheduleArgs args;
};

void schedule(const Queue& queue, const Scheduling& given) {
  build(queue, given.scratch, given.args);
}

template <class Args>
struct OnHop {
  Scratch scratch;
  Hop hop;
  Args args;
};

template <class Args>
void build_on_hop(const Queue& queue, const OnHop<Args>& given) {
  build(queue, given.scratch, given.hop, given.args);
}

void bind_trees(py::module_& module) {
  module.attr("AGE") = kAge;
  module.attr("RECENCY") = kRecency;
  module.attr("RELATION") = kRelation;
  module.attr("FIRST_FEATURE") = kFirstFeature;
  define_struct<Events>(module, "Events", Field<Cached>{"indptr"}, Field<Cached>{"indices"},
                        Field<Cached>{"times"}, Field<Cached>{"relations"},
                        Field<Cached>{"features"}, Field<int64_t>{"width"});
  define_struct<Trees>(module, "Trees", Field<Events>{"graph"}, Field<int64_t>{"relations"},
                       Field{"nodes"}, Field{"cutoffs"});
  define_struct<CountArgs>(module, "Runs", Field<Trees>{"trees"}, Field<int64_t>{"fanout"},
                           Field{"indptr"}, Field{"first"}, Field{"degree"});
  define_kernel<OnHop<CountArgs>>(module, "count_runs", build_on_hop<CountArgs>,
                                  Field<Scratch>{"scratch"}, Field<Hop>{"hop"},
                                  Field<CountArgs>{"runs"});
  define_kernel<OnHop<GrowArgs>>(module, "grow", build_on_hop<GrowArgs>, Field<Scratch>{"scratch"},
                                 Field<Hop>{"hop"}, Field<CountArgs>{"runs"}, Field<bool>{"latest"},
                                 Field{"key"}, Field{"degree"}, Field{"reached"},
                                 Field{"edge_ids"});
  define_kernel<OnHop<ReverseArgs>>(module, "reverse", build_on_hop<ReverseArgs>,
                                    Field<Scratch>{"scratch"}, Field<Hop>{"hop"}, Field{"indptr"},
                                    Field{"indices"}, Field{"edge_ids"});
  define_kernel<DegreeArgs>(module, "count_visible", count_visible, Field<Trees>{"trees"},
                            Field<int64_t>{"capacity"}, Field{"size"}, Field{"degree"});
}

}  // namespace

void bind_blocks(py::module_ module) {
  module.attr("UNSEEN") = kUnseen;
  const auto scratch_bytes = [](int64_t count, bool sorts) {
    size_t bytes = 0;
    HW_ON_CUDA(measure_scratch(count, sorts, bytes));
    return bytes;
  };
  define(module, "scratch_bytes", scratch_bytes, "count", "sorts");
  define_struct<Hop>(module, "Hop", Field<int64_t>{"targets"}, Field<int64_t>{"edges"},
                     Field<int64_t>{"sources"}, Field{"sizes"}, Field{"indptr"}, Field{"indices"},
                     Field{"inverse_degree"});
  define_struct<Cached>(module, "Cached", Field{"all"}, Field{"first"}, Field<int64_t>{"count"});
  define_struct<Hidden>(module, "Hidden", Field{"edges"}, Field<int64_t>{"count"});
  define_kernel<OnHop<DrawArgs>>(
      module, "draw", build_on_hop<DrawArgs>, Field<Scratch>{"scratch"}, Field<Hop>{"hop"},
      Field<Cached>{"graph_indptr"}, Field<Cached>{"graph_indices"}, Field<Cached>{"graph_weights"},
      Field<Hidden>{"hidden"}, Field{"position"}, Field<int64_t>{"claims"},
      Field<int64_t>{"fanout"}, Field<bool>{"labor"}, Field{"key"}, Field{"nodes"}, Field{"degree"},
      Field{"weights"}, Field{"edge_ids"});
  define_kernel<OnHop<TransposeArgs>>(module, "transpose", build_on_hop<TransposeArgs>,
                                      Field<Scratch>{"scratch"}, Field<Hop>{"hop"}, Field{"indptr"},
                                      Field{"indices"}, Field{"edge_ids"}, Field{"spare"});
  define_kernel<ForgetArgs>(module, "forget", forget, Field{"nodes"}, Field<int64_t>{"capacity"},
                            Field{"size"}, Field{"position"}, Field{"by_id"}, Field{"by_node"});
  define_kernel<Scheduling>(module, "schedule", schedule, Field<Scratch>{"scratch"},
                            Field{"indptr"}, Field<int64_t>{"rows"}, Field<int64_t>{"edges"},
                            Field<int64_t>{"piece"}, Field{"tasks"}, Field{"hubs"},
                            Field<int64_t>{"slots"});
  bind_trees(module);
}

}  // namespace hubwarp
