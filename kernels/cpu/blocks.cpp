// Training on the CPU has no use for fixed capacities. These let the tests run the same passes.
#include "common/blocks.h"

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

}  // namespace hubwarp::cpu
