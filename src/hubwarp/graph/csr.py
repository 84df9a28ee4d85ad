"""A graph's edges as NumPy arrays, in memory or mapped from disk."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from hubwarp._native import csr as native
from hubwarp.runtime.host import thread_budget

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_NODES = 2**31 - 1


def offsets(lengths: np.ndarray) -> np.ndarray:
    """Where rows of these lengths begin, and after that where the last one ends."""
    out = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=out[1:])
    return out


def top_percent_share(degree: np.ndarray) -> float:
    """A measure of skew: the share of the edges at the hundredth of the nodes with the most."""
    return int(np.sort(degree)[-len(degree) // 100 :].sum()) / max(int(degree.sum()), 1)


def as_ids(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.int32)


@dataclass(frozen=True)
class Csr:
    """Target-major: row v lists the sources of v's in-edges."""

    indptr: np.ndarray
    """int64, [nodes + 1]."""
    indices: np.ndarray
    """int32, [edges]."""
    weights: np.ndarray | None = None
    """float32, [edges]."""

    @classmethod
    def of_edges(cls, sources: np.ndarray, targets: np.ndarray, num_nodes: int) -> "Csr":
        """In memory, with sorted rows and each edge once."""
        sources, targets, threads = as_ids(sources), as_ids(targets), thread_budget()
        native.count_ids(targets, lengths := np.zeros(num_nodes, np.int64), threads)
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
        """Without reading the other rows' offsets."""
        return self.indptr[1:][rows] - self.indptr[rows]

    def in_degree(self) -> np.ndarray:
        return np.diff(self.indptr)

    def in_weight(self) -> np.ndarray:
        """The sum of each row's weights, which are 1 if there are none."""
        total = self.in_degree().astype(np.float32)
        if self.weights is not None:
            filled = total > 0
            total[filled] = np.add.reduceat(self.weights, self.indptr[:-1][filled])
        return total

    def out_degree(self) -> np.ndarray:
        """How many rows read each node."""
        counts = np.zeros(self.num_nodes, np.int64)
        native.count_ids(self.indices, counts, thread_budget())
        return counts

    def adjacency(self) -> "csr_array":
        """A copy for a user's code: entry [v, u] is the weight of the edge from u to v."""
        from scipy.sparse import csr_array

        values = (
            np.ones(self.num_edges, np.float32) if self.weights is None else self.weights.copy()
        )
        narrow = np.int32 if self.num_edges < 2**31 else np.int64
        arrays = (values, self.indices.astype(narrow), self.indptr.astype(narrow))
        return csr_array(arrays, (self.num_nodes, self.num_nodes))

    def positions(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Where these edges lie in `indices`, or would be put. The rows must be sorted."""
        rows, ids, places = as_ids(targets), as_ids(sources), np.empty(len(sources), np.int64)
        native.search_rows(self.indptr, self.indices, rows, ids, places, thread_budget())
        return places

    def find(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """As `positions`, but -1 for an edge that does not exist."""
        places = self.positions(sources, targets)
        exists = places < self.indptr[1:][targets]
        exists[exists] = self.indices[places[exists]] == sources[exists]
        return np.where(exists, places, -1)

    def entries(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each edge in these rows: its row's place among them, and its source."""
        starts = self.indptr[rows]
        lengths = self.indptr[1:][rows] - starts
        return np.repeat(np.arange(len(rows)), lengths), self.copied(starts, lengths).indices

    def transposed(self) -> "Csr":
        """In memory, without weights."""
        return Csr.of_edges(
            np.repeat(np.arange(self.num_nodes, dtype=np.int32), self.in_degree()),
            self.indices,
            self.num_nodes,
        )

    def depths(self, seeds: np.ndarray, hops: int) -> np.ndarray:
        """The fewest hops in which a seed reads each node, or -1 if that is over `hops`."""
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
        """New rows of these lengths, in memory and without weights, filled as by `fill`."""
        copy = Csr(offsets(lengths), np.empty(lengths.sum(), np.int32))
        copy.fill(self, starts, relabel)
        return copy

    def sort_rows(self) -> np.ndarray:
        """Moves each row's distinct ids to its front, in order, and returns their numbers.

        An edge that is repeated with different weights gets the weight NaN.
        """
        distinct = np.empty(self.num_nodes, np.int64)
        native.sort_rows(self.indptr, self.indices, self.weights, distinct, thread_budget())
        return distinct
