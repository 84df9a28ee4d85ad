#include "common/blocks.h"
#include "common/trees.h"
#include "cuda/passes.cuh"

namespace hubwarp::cuda {

const char* measure_scratch(int64_t count, bool sorts, size_t& bytes) {
  Passes passes{nullptr, 0, nullptr};
  // A schedule scans its rows and its slots, which are fewer.
  bytes = ScanState::bytes(2 * count + 2);
  if (sorts) bytes += passes.sort_pairs(nullptr, nullptr, nullptr, nullptr, count, INT32_MAX);
  return describe(passes.error);
}

template <class... Args>
const char* build(void* scratch, size_t scratch_bytes, void* stream, const Args&... args) {
  Passes passes{scratch, scratch_bytes, static_cast<cudaStream_t>(stream)};
  run(passes, args...);
  return describe(passes.error);
}

template const char* build(void*, size_t, void*, const Hop&, const DrawArgs&);
template const char* build(void*, size_t, void*, const Hop&, const TransposeArgs&);
template const char* build(void*, size_t, void*, const ForgetArgs&);
template const char* build(void*, size_t, void*, const ScheduleArgs&);
template const char* build(void*, size_t, void*, const Hop&, const CountArgs&);
template const char* build(void*, size_t, void*, const Hop&, const GrowArgs&);
template const char* build(void*, size_t, void*, const Hop&, const ReverseArgs&);
template const char* build(void*, size_t, void*, const DegreeArgs&);

}  // namespace hubwarp::cuda
