#include "cpu/csr.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/search.h"

namespace hubwarp::cpu {

// Calls visit(i) for each of the ids, in order among equal ones. Every thread reads them all and
// takes its own runs of 64 values, so the random writes, which are the cost, need no atomics.
template <class Visit>
static void by_owner(const int32_t* ids, int64_t size, int threads, Visit visit) {
  int owners = 1;
  while (threads >= 4 && 2 * owners <= threads) owners *= 2;  // Two would gain nothing.
#pragma omp parallel for num_threads(owners)
  for (int owner = 0; owner < owners; ++owner) {
    // Choosing first, without a branch, lets the visits' cache misses overlap.
    constexpr int64_t kAtOnce = 4096;
    int64_t own[kAtOnce];
    for (int64_t first = 0; first < size; first += kAtOnce) {
      int count = 0;
      for (int64_t i = first; i < std::min(first + kAtOnce, size); ++i) {
        own[count] = i;
        count += ((ids[i] >> 6) & (owners - 1)) == owner;
      }
      for (int j = 0; j < count; ++j) visit(own[j]);
    }
  }
}

void count_ids(const int32_t* ids, int64_t size, int64_t* counts, int threads) {
  by_owner(ids, size, threads, [=](int64_t i) { ++counts[ids[i]]; });
}

void scatter_edges(const int32_t* sources, const int32_t* targets, const float* weights,
                   int64_t edges, int64_t* cursor, int32_t* out_indices, float* out_weights,
                   int threads) {
  by_owner(targets, edges, threads, [=](int64_t e) {
    const int64_t at = cursor[targets[e]]++;
    out_indices[at] = sources[e];
    if (weights) out_weights[at] = weights[e];
  });
}

static int64_t sort_weighted_row(int32_t* ids, float* weights, int64_t length) {
  std::vector<std::pair<int32_t, float>> edges(length);
  for (int64_t i = 0; i < length; ++i) edges[i] = {ids[i], weights[i]};
  std::sort(edges.begin(), edges.end());
  int64_t kept = 0;
  for (const auto& [id, weight] : edges) {
    if (kept == 0 || ids[kept - 1] != id) {
      ids[kept] = id;
      weights[kept++] = weight;
    } else if (weights[kept - 1] != weight) {
      weights[kept - 1] = NAN;
    }
  }
  return kept;
}

void sort_rows(const int64_t* indptr, int64_t rows, int32_t* indices, float* weights,
               int64_t* distinct, int threads) {
#pragma omp parallel for schedule(dynamic, 256) num_threads(threads)
  for (int64_t row = 0; row < rows; ++row) {
    int32_t *first = indices + indptr[row], *last = indices + indptr[row + 1];
    if (weights) {
      distinct[row] = sort_weighted_row(first, weights + indptr[row], last - first);
    } else {
      std::sort(first, last);
      distinct[row] = std::unique(first, last) - first;
    }
  }
}

void copy_rows(const int32_t* indices, const int64_t* starts, const int32_t* relabel,
               const int64_t* out_indptr, int64_t rows, int32_t* out_indices, int threads) {
#pragma omp parallel for schedule(dynamic, 256) num_threads(threads)
  for (int64_t row = 0; row < rows; ++row) {
    const int32_t* from = indices + starts[row];
    for (int64_t e = out_indptr[row]; e < out_indptr[row + 1]; ++e, ++from) {
      out_indices[e] = relabel ? relabel[*from] : *from;
    }
  }
}

void search_rows(const int64_t* indptr, const int32_t* indices, const int32_t* rows,
                 const int32_t* ids, int64_t size, int64_t* places, int threads) {
  const auto search_of = [=](int64_t i) {
    return Search{indptr[rows[i]], indptr[rows[i] + 1], ids[i]};
  };
  lower_bounds(indices, size, search_of, places, threads);
}

void depths(const int64_t* indptr, const int32_t* indices, int64_t num_nodes, const int32_t* seeds,
            int64_t num_seeds, int hops, int32_t* depth, int threads) {
  std::fill_n(depth, num_nodes, -1);
  for (int64_t i = 0; i < num_seeds; ++i) depth[seeds[i]] = 0;
  // Scanning by id, rather than from a queue, reads a mapped file front to back.
  bool grew = true;
  for (int hop = 0; hop < hops && grew; ++hop) {
    grew = false;
    // Threads that meet at a node write the same depth.
#pragma omp parallel for schedule(dynamic, 4096) reduction(|| : grew) \
    num_threads(threads) if (num_nodes > 1 << 16)
    for (int64_t v = 0; v < num_nodes; ++v) {
      if (__atomic_load_n(depth + v, __ATOMIC_RELAXED) != hop) continue;
      for (int64_t e = indptr[v]; e < indptr[v + 1]; ++e) {
        if (__atomic_load_n(depth + indices[e], __ATOMIC_RELAXED) >= 0) continue;
        __atomic_store_n(depth + indices[e], hop + 1, __ATOMIC_RELAXED);
        grew = true;
      }
    }
  }
}

}  // namespace hubwarp::cpu
