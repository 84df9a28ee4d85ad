// Many binary searches that go in step, so that their cache misses overlap.
#pragma once

#include <algorithm>
#include <cstdint>

namespace hubwarp::cpu {

// A search among the ascending values[first, end).
struct Search {
  int64_t first, end, wanted;
};

// Writes, for each search_of(i), the first place whose value is not below the wanted one.
template <class T, class SearchOf>
void lower_bounds(const T* values, int64_t count, SearchOf search_of, int64_t* places,
                  int threads = 1) {
  constexpr int64_t kLanes = 32;
#pragma omp parallel for num_threads(threads) if (threads > 1)
  for (int64_t first = 0; first < count; first += kLanes) {
    const int64_t lanes = std::min(kLanes, count - first);
    int64_t *at = places + first, left[kLanes], wanted[kLanes], longest = 0;
    for (int64_t i = 0; i < lanes; ++i) {
      const Search search = search_of(first + i);
      at[i] = search.first, left[i] = search.end - search.first, wanted[i] = search.wanted;
      longest = std::max(longest, left[i]);
      __builtin_prefetch(values + at[i] + left[i] / 2);
    }
    for (; longest > 0; longest /= 2) {
      for (int64_t i = 0; i < lanes; ++i) {
        if (left[i] == 0) continue;
        const int64_t half = left[i] / 2, later = values[at[i] + half] < wanted[i];
        at[i] += later * (half + 1);
        left[i] = half - (later & ~left[i]);  // An even run has one fewer after its middle.
        __builtin_prefetch(values + at[i] + left[i] / 2);
      }
    }
  }
}

}  // namespace hubwarp::cpu
