// The CPU samples trees with these passes. The others are here so that tests can run them.
#include "common/blocks.h"

#include "common/trees.h"
#include "cpu/passes.h"

namespace hubwarp::cpu {

template <class... Args>
void build(const Args&... args) {
  Passes passes;
  run(passes, args...);
}

template void build(const Hop&, const DrawArgs&);
template void build(const Hop&, const TransposeArgs&);
template void build(const ForgetArgs&);
template void build(const ScheduleArgs&);
template void build(const Hop&, const CountArgs&);
template void build(const Hop&, const GrowArgs&);
template void build(const Hop&, const ReverseArgs&);
template void build(const DegreeArgs&);

}  // namespace hubwarp::cpu
