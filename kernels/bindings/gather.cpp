#include "cpu/gather.h"

#include "bindings/bindings.h"

namespace hubwarp {

void bind_gather(py::module_ module) {
  module.def(
      "gather_rows",
      [](Array<const float> table, int64_t width, Ids rows, std::optional<Offsets> positions,
         Array<float> out, int threads) {
        cpu::gather_rows(table.data, width, rows.data, or_null(positions), rows.size, out.data,
                         threads);
      },
      WithoutGil());
}

}  // namespace hubwarp
