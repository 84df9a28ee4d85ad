#include "common/gather.h"

#include "bindings/device.h"

namespace hubwarp {
namespace {

struct Locate {
  Scratch scratch;
  LocateArgs args;
};

void locate(const Queue& queue, const Locate& given) {
  const auto [on_gpu, threads, stream] = queue;
  if (!on_gpu) return cpu::locate(given.args);
  HW_ON_CUDA(locate(given.args, given.scratch.first, given.scratch.second, stream));
}

struct Copy {
  int blocks;  // of a GPU's threads
  CopyArgs args;
};

void copy_rows(const Queue& queue, const Copy& given) {
  const auto [on_gpu, threads, stream] = queue;
  if (!on_gpu) return cpu::copy_rows(given.args, threads);
  HW_ON_CUDA(copy_rows(given.args, given.blocks, stream));
}

uintptr_t map_host(Pointer address, size_t bytes, bool read_only) {
  void* on_device = nullptr;
  HW_ON_CUDA(map_host(address, bytes, read_only, on_device));
  return reinterpret_cast<uintptr_t>(on_device);
}

}  // namespace

void bind_gather(py::module_ module) {
  define_kernel<Locate>(module, "locate", locate, Field<Scratch>{"scratch"}, Field{"nodes"},
                        Field<int64_t>{"capacity"}, Field{"size"}, Field{"slot"},
                        Field<bool>{"all_cached"}, Field<int64_t>{"row_bytes"}, Field{"shards"},
                        Field<int32_t>{"shard_rows"}, Field<int64_t>{"misses"},
                        Field<int64_t>{"zeros"}, Field<bool>{"packed"}, Field{"addresses"},
                        Field{"missed"}, Field{"num_missed"}, Field{"first_place"});
  define_kernel<Copy>(module, "copy_rows", copy_rows, Field<int>{"blocks"}, Field{"table"},
                      Field<int64_t>{"row_bytes"}, Field{"rows"}, Field<int64_t>{"count"},
                      Field{"out"});
  define(module, "map_host", map_host, "address", "bytes", "read_only");
  define(module, "unmap_host", [](Pointer address) { HW_ON_CUDA(unmap_host(address)); }, "address");
}

}  // namespace hubwarp
