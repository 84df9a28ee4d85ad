// Edges that a sampler must treat as absent, such as the links that its batch is to predict.
#pragma once

#include "common/portable.h"

namespace hubwarp {

// How many of the ascending values are below `bound`.
template <class T>
HW_INLINE int64_t count_below(const T* values, int64_t count, int64_t bound) {
  int64_t low = 0;
  for (int64_t high = count; low < high;) {
    const int64_t middle = (low + high) / 2;
    values[middle] < bound ? low = middle + 1 : high = middle;
  }
  return low;
}

// A row of the graph without its hidden edges.
struct VisibleRow {
  int64_t first, degree;
  const int64_t* hidden;  // the row's own
  int64_t num_hidden;

  // The place in the graph of its i-th edge. Hidden edge k has hidden[k] - k - first visible ones
  // before it, which never falls with k.
  HW_INLINE int64_t edge(int64_t i) const {
    int64_t skipped = 0;
    for (int64_t high = num_hidden; skipped < high;) {
      const int64_t k = (skipped + high) / 2;
      hidden[k] - k <= first + i ? skipped = k + 1 : high = k;
    }
    return first + i + skipped;
  }
};

struct Hidden {
  const int64_t* edges;  // ascending places in the graph's indices; those past its end are padding
  int64_t count;

  HW_INLINE VisibleRow row(int64_t first, int64_t end) const {
    const int64_t before = count_below(edges, count, first);
    const bool any = before < count && edges[before] < end;
    const int64_t inside = any ? count_below(edges + before, count - before, end) : 0;
    return {first, end - first - inside, edges + before, inside};
  }
};

}  // namespace hubwarp
