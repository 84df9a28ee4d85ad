// Building and walking target-major CSR arrays: int64 offsets, int32 ids.
#pragma once

#include <cstdint>

namespace hubwarp::cpu {

// Adds to counts[id] for each of the ids.
void count_ids(const int32_t* ids, int64_t size, int64_t* counts, int threads);

// Writes each source, and its weight unless those are null, at cursor[target]++.
void scatter_edges(const int32_t* sources, const int32_t* targets, const float* weights,
                   int64_t edges, int64_t* cursor, int32_t* out_indices, float* out_weights,
                   int threads);

// Sorts each row, moves its distinct ids to its front and writes their number to `distinct`.
// Weights, unless null, move along; an id that is repeated with different weights gets NaN.
void sort_rows(const int64_t* indptr, int64_t rows, int32_t* indices, float* weights,
               int64_t* distinct, int threads);

// Fills row i of the output from indices[starts[i]...], through `relabel` unless that is null.
void copy_rows(const int32_t* indices, const int64_t* starts, const int32_t* relabel,
               const int64_t* out_indptr, int64_t rows, int32_t* out_indices, int threads);

// Writes where each id lies in its sorted row, or else where it would be put.
void search_rows(const int64_t* indptr, const int32_t* indices, const int32_t* rows,
                 const int32_t* ids, int64_t size, int64_t* places, int threads);

// Writes each node's distance from the seeds against the edges' direction, or -1 past `hops`.
void depths(const int64_t* indptr, const int32_t* indices, int64_t num_nodes, const int32_t* seeds,
            int64_t num_seeds, int hops, int32_t* depth, int threads);

}  // namespace hubwarp::cpu
