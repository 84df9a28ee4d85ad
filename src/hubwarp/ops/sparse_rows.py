"""This module holds a batch's sparse features, and multiplies them by a weight matrix."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import csr
from hubwarp.graph.adjacency import Adjacency, group_edges
from hubwarp.graph.csr import offsets
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import Workspace
from hubwarp.graph.schedule import empty_schedule, queue_schedule
from hubwarp.ops.weighted_sum import weighted_sum


class Pattern(Graph):
    """A matrix's sparsity pattern, as a graph with an edge from each entry's column to its row.

    Nothing here waits for a GPU. Entries of padding come last, one past the last row and column.
    """

    def __init__(self, indptr: Tensor, rows: Tensor, columns: Tensor, width: int) -> None:
        super().__init__(_adjacency(indptr, columns, None), width)
        self.rows = rows
        """The row of each entry, as int64 [entries]."""

    def outgoing(self) -> Adjacency:
        return self._by_column

    @cached_property
    def _by_column(self) -> Adjacency:
        columns = self.incoming.indices
        width = self.num_sources
        if columns.is_cuda:
            return _adjacency(*group_edges(columns, self.rows, width))
        # A counting sort gives the same order as the GPU's, in a fraction of the time of torch's
        # sort.
        counts = np.zeros(width + 1, np.int64)
        ids = torch.empty_like(columns)
        csr.count_ids(columns.numpy(), counts, threads=1)
        starts = offsets(counts)[:-1]
        places = np.arange(len(ids), dtype=np.int32)
        csr.scatter_edges(
            places, columns.numpy(), None, starts.copy(), ids.numpy(), None, threads=1
        )
        return _adjacency(torch.from_numpy(starts), self.rows.index_select(0, ids).int(), ids)


def _adjacency(indptr: Tensor, indices: Tensor, edge_ids: Tensor | None) -> Adjacency:
    schedule = empty_schedule(len(indptr) - 1, len(indices), indptr)
    queue_schedule(
        indptr, len(indices), schedule, Workspace(max(len(indptr), len(indices)), indices.device)
    )
    return Adjacency(indptr, indices, schedule, edge_ids, None)


def take_rows(x: Tensor, places: Tensor) -> Tensor:
    """Returns `x[places]` for int32 places that may repeat. The gradient needs no atomics."""
    indptr = torch.arange(len(places) + 1, device=x.device)
    return weighted_sum(Pattern(indptr, indptr[:-1], places, len(x)), x)


class SparseRows(NamedTuple):
    """A matrix that is mostly zeros. It takes no gradient."""

    pattern: Pattern
    values: Tensor
    """The value of each entry, as float32 [entries]."""
    num_rows: int | None = None
    """If given, the matrix is only this many of the pattern's first rows."""

    @property
    def shape(self) -> tuple[int, int]:
        rows = self.pattern.num_targets if self.num_rows is None else self.num_rows
        return rows, self.pattern.num_sources

    @property
    def device(self) -> torch.device:
        return self.values.device

    def times(self, weight: Tensor) -> Tensor:
        """Returns `x @ weight.T` in float32, as a weighted sum over each row's entries."""
        out = weighted_sum(self.pattern, weight.T.contiguous(), edge_weight=self.values)
        return out if self.shape[0] == len(out) else out[: self.num_rows]

    def collect(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """Returns the rows as a dense matrix."""
        rows, width = self.pattern.num_targets, self.pattern.num_sources
        places = self.pattern.rows * width + self.pattern.incoming.indices
        # The last cell takes the padding.
        cells = self.values.new_zeros(rows * width + 1, dtype=dtype)
        cells.scatter_(0, places.clamp(max=rows * width), self.values.to(dtype))
        return cells[:-1].view(rows, width)[: self.num_rows]
