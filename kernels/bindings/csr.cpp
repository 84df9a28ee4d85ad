#include "cpu/csr.h"

#include "bindings/bindings.h"

namespace hubwarp {

void bind_csr(py::module_ module) {
  define(
      module, "count_ids",
      [](Ids ids, Array<int64_t> counts, int threads) {
        cpu::count_ids(ids.data, ids.size, counts.data, threads);
      },
      "ids", "counts", "threads");
  define(
      module, "scatter_edges",
      [](Ids sources, Ids targets, Weights weights, Array<int64_t> cursor,
         Array<int32_t> out_indices, std::optional<Array<float>> out_weights, int threads) {
        cpu::scatter_edges(sources.data, targets.data, or_null(weights), sources.size, cursor.data,
                           out_indices.data, or_null(out_weights), threads);
      },
      "sources", "targets", "weights", "cursor", "out_indices", "out_weights", "threads");
  define(
      module, "sort_rows",
      [](Offsets indptr, Array<int32_t> indices, std::optional<Array<float>> weights,
         Array<int64_t> distinct, int threads) {
        cpu::sort_rows(indptr.data, distinct.size, indices.data, or_null(weights), distinct.data,
                       threads);
      },
      "indptr", "indices", "weights", "distinct", "threads");
  define(
      module, "copy_rows",
      [](Ids indices, Offsets starts, std::optional<Ids> relabel, Offsets out_indptr,
         Array<int32_t> out_indices, int threads) {
        cpu::copy_rows(indices.data, starts.data, or_null(relabel), out_indptr.data, starts.size,
                       out_indices.data, threads);
      },
      "indices", "starts", "relabel", "out_indptr", "out_indices", "threads");
  define(
      module, "search_rows",
      [](Offsets indptr, Ids indices, Ids rows, Ids ids, Array<int64_t> places, int threads) {
        cpu::search_rows(indptr.data, indices.data, rows.data, ids.data, places.size, places.data,
                         threads);
      },
      "indptr", "indices", "rows", "ids", "places", "threads");
  define(
      module, "depths",
      [](Offsets indptr, Ids indices, Ids seeds, int hops, Array<int32_t> depth, int threads) {
        cpu::depths(indptr.data, indices.data, depth.size, seeds.data, seeds.size, hops, depth.data,
                    threads);
      },
      "indptr", "indices", "seeds", "hops", "depth", "threads");
}

}  // namespace hubwarp
