"""A `Csr` holds a graph's edges as NumPy arrays, in memory or mapped from disk."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from hubwarp._native import csr as native
from hubwarp.runtime.host import thread_budget

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_NODES = 2**31 - 1


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Returns the offset at which each row begins, followed by the end of the last row."""
    out = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=out[1:])
    return out


def ranges(starts: np.ndarray, lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Lists the places of several ranges. Returns the range of each place, and the places."""
    rows = np.arange(len(starts), dtype=np.int32).repeat(lengths)
    return rows, np.arange(len(rows)) + (starts - offsets(lengths)[:-1]).repeat(lengths)


def top_percent_share(degree: np.ndarray) -> float:
    """Measures skew as the share of the edges at the 1% of the nodes with the highest degree."""
    return int(np.sort(degree)[-len(degree) // 100 :].sum()) / max(int(degree.sum()), 1)


def as_ids(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.int32)


class Events(NamedTuple):
    """What each edge of a graph of events carries. A row is sorted by relation, then by time."""

    times: np.ndarray
    """float64 [edges]."""
    relations: np.ndarray | None
    """int8 [edges], or None if all are 0."""
    features: np.ndarray | None
    """float32 [edges, width], or None without any."""

    @property
    def width(self) -> int:
        return 0 if self.features is None else self.features.shape[1]


@dataclass(frozen=True)
class Csr:
    """Edges grouped by target: row v lists the sources of v's in-edges."""

    indptr: np.ndarray
    """int64 [nodes + 1]: the offset of each row in `indices`."""
    indices: np.ndarray
    """int32 [edges]: the source of each edge."""
    weights: np.ndarray | None = None
    """float32 [edges]: the weight of each edge, if the graph has weights."""
    events: Events | None = None
    """If the edges are events, a source may be repeated in a row, and rows are not sorted by it."""

    @classmethod
    def of_edges(cls, sources: np.ndarray, targets: np.ndarray, num_nodes: int) -> "Csr":
        """Builds a `Csr` in memory, with sorted rows and without repeated edges."""
        sources, targets = as_ids(sources), as_ids(targets)
        threads = thread_budget()
        lengths = np.zeros(num_nodes, np.int64)
        native.count_ids(targets, lengths, threads)
        loose = cls(offsets(lengths), np.empty(len(sources), np.int32))
        cursor = loose.indptr[:-1].copy()
        native.scatter_edges(sources, targets, None, cursor, loose.indices, None, threads)
        return loose.copied(loose.indptr[:-1], loose.sort_rows())

    @property
    def num_nodes(self) -> int:
        return len(self.indptr) - 1

    @property
    def num_edges(self) -> int:
        return len(self.indices)

    def in_degree_of(self, rows: np.ndarray) -> np.ndarray:
        """Returns the in-degrees of some rows, without reading the other rows' offsets."""
        return self.indptr[1:][rows] - self.indptr[rows]

    def in_degree(self) -> np.ndarray:
        return np.diff(self.indptr)

    def targets(self) -> np.ndarray:
        """int32 [edges]: the target of each edge, which is the number of its row."""
        return np.arange(self.num_nodes, dtype=np.int32).repeat(self.in_degree())

    def in_weight(self) -> np.ndarray:
        """Returns the sum of each row's weights. An unweighted edge counts as 1."""
        total = self.in_degree().astype(np.float32)
        if self.weights is not None:
            filled = total > 0
            total[filled] = np.add.reduceat(self.weights, self.indptr[:-1][filled])
        return total

    def out_degree(self) -> np.ndarray:
        """Counts the rows in which each node is a source."""
        counts = np.zeros(self.num_nodes, np.int64)
        native.count_ids(self.indices, counts, thread_budget())
        return counts

    def adjacency(self) -> "csr_array":
        """Returns a SciPy copy for a user's code: [v, u] is the weight of the edge from u to v."""
        from scipy.sparse import csr_array

        values = (
            np.ones(self.num_edges, np.float32) if self.weights is None else self.weights.copy()
        )
        narrow = np.int32 if self.num_edges < 2**31 else np.int64
        arrays = (values, self.indices.astype(narrow), self.indptr.astype(narrow))
        return csr_array(arrays, (self.num_nodes, self.num_nodes))

    def positions(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Returns where each edge is in `indices`, or would be inserted. Rows must be sorted."""
        rows, ids = as_ids(targets), as_ids(sources)
        places = np.empty(len(sources), np.int64)
        native.search_rows(self.indptr, self.indices, rows, ids, places, thread_budget())
        return places

    def find(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Works like `positions`, but returns -1 for an edge that does not exist."""
        places = self.positions(sources, targets)
        exists = places < self.indptr[1:][targets]
        exists[exists] = self.indices[places[exists]] == sources[exists]
        return np.where(exists, places, -1)

    def entries(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns two arrays for the edges of `rows`: each edge's index in `rows`, and source."""
        starts = self.indptr[rows]
        lengths = self.indptr[1:][rows] - starts
        return np.repeat(np.arange(len(rows)), lengths), self.copied(starts, lengths).indices

    def in_degree_among(self, kept: np.ndarray) -> np.ndarray:
        """Counts each row's edges that the mask `kept` marks."""
        lengths = self.in_degree()
        filled = lengths > 0
        lengths[filled] = np.add.reduceat(kept, self.indptr[:-1][filled], dtype=np.int32)
        return lengths

    def only(self, kept: np.ndarray) -> "Csr":
        """Returns a copy in memory with the edges that the mask `kept` marks, in their order."""
        weights, *values = (
            None if each is None else each[kept] for each in (self.weights, *(self.events or ()))
        )
        events = Events._make(values) if self.events else None
        return Csr(offsets(self.in_degree_among(kept)), self.indices[kept], weights, events)

    def transposed(self) -> "Csr":
        """Returns the transpose, in memory and without weights."""
        return Csr.of_edges(self.targets(), self.indices, self.num_nodes)

    def depths(self, seeds: np.ndarray, hops: int) -> np.ndarray:
        """Returns each node's distance from the seeds along in-edges, or -1 if over `hops`."""
        depth = np.empty(self.num_nodes, np.int32)
        native.depths(self.indptr, self.indices, as_ids(seeds), hops, depth, thread_budget())
        return depth

    def fill(self, source: "Csr", starts: np.ndarray, relabel: np.ndarray | None = None) -> None:
        """Fills row i with the source's edges from `starts[i]` on, mapping ids by `relabel`."""
        threads = thread_budget()
        native.copy_rows(source.indices, starts, relabel, self.indptr, self.indices, threads)
        if self.weights is not None and source.weights is not None:
            given, out = source.weights.view(np.int32), self.weights.view(np.int32)
            native.copy_rows(given, starts, None, self.indptr, out, threads)

    def copied(
        self, starts: np.ndarray, lengths: np.ndarray, relabel: np.ndarray | None = None
    ) -> "Csr":
        """Returns new rows of these lengths, filled by `fill`, in memory and without weights."""
        copy = Csr(offsets(lengths), np.empty(lengths.sum(), np.int32))
        copy.fill(self, starts, relabel)
        return copy

    def sort_rows(self) -> np.ndarray:
        """Sorts each row's distinct ids to its front, and returns how many each row has.

        An edge that is repeated with different weights gets the weight NaN.
        """
        distinct = np.empty(self.num_nodes, np.int64)
        native.sort_rows(self.indptr, self.indices, self.weights, distinct, thread_budget())
        return distinct
