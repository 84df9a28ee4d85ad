"""This module finds the events that an example may read, by searching rows sorted by time."""

from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hubwarp.graph.csr import Csr, offsets
from hubwarp.store.arrays import row_blocks
from hubwarp.store.events import EventExamples, Queries
from hubwarp.store.record import SPLITS
from hubwarp.store.store import GraphStore

_SEARCH_BYTES = 512
"""A block of searches is so small that what one step of it reads stays in the cache."""
_UNIT = 2**20
_LARGEST = 2**12


class Sums:
    """Gives the sum of any range of standardized values, from prefix sums.

    The values are rounded to integers, so no bit of a sum depends on a value outside its range.
    """

    def __init__(self, values: np.ndarray) -> None:
        self._totals = np.zeros(len(values) + 1, np.int64)
        totals = self._totals[1:]
        for block in row_blocks(len(values), 32):
            totals[block] = np.rint(values[block].clip(-_LARGEST, _LARGEST) * np.float64(_UNIT))
        np.cumsum(totals, out=totals)

    def between(self, starts: np.ndarray, stops: np.ndarray) -> np.ndarray:
        return (self._totals[stops] - self._totals[starts]) / _UNIT


class Timeline(NamedTuple):
    """Holds rows of times, as a CSR matrix does. Each row is sorted."""

    indptr: np.ndarray
    times: np.ndarray

    def stops(self, rows: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        """Returns the place that follows each row's times before its cutoff."""
        found = np.empty(len(rows), np.int64)
        for block in row_blocks(len(rows), _SEARCH_BYTES):
            low = self.indptr[rows[block]]
            high = self.indptr[1:][rows[block]]
            keys = cutoffs[block]
            pending = np.flatnonzero(low < high)
            while len(pending):
                middle = (low[pending] + high[pending]) >> 1
                is_before = self.times[middle] < keys[pending]
                low[pending[is_before]] = middle[is_before] + 1
                high[pending[~is_before]] = middle[~is_before]
                pending = pending[low[pending] < high[pending]]
            found[block] = low
        return found

    def count_before(self, rows: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        return self.stops(rows, cutoffs) - self.indptr[rows]

    def rows(self) -> np.ndarray:
        """Returns the row of each time."""
        return np.arange(len(self.indptr) - 1, dtype=np.int32).repeat(np.diff(self.indptr))


class Contacts(NamedTuple):
    """Lists each node's distinct neighbours, with the time of the first event with each."""

    by_id: Csr
    """A node's row lists its neighbours in the order of their ids."""
    times: np.ndarray
    """The first time of each entry of `by_id`."""
    timeline: Timeline
    """A node's row holds the same times in their own order."""
    others: np.ndarray
    """The neighbour at each place of the `timeline`."""

    @classmethod
    def timeless(cls, graph: Csr) -> Self:
        times = np.broadcast_to(0.0, graph.num_edges)
        return cls(graph, times, Timeline(graph.indptr, times), graph.indices)

    def first_times(self, nodes: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Returns the time of each pair's first event, or infinity if it has none."""
        places = self.by_id.find(others, nodes)
        found = np.full(len(places), np.inf)
        found[places >= 0] = self.times[places[places >= 0]]
        return found


class History:
    """Holds the events of the splits that the `queries` of one split may read.

    A run is one node's events of one relation, and is a row of `runs`. Cutoffs are left to callers.
    """

    def __init__(self, store: GraphStore, queries: Queries) -> None:
        assert store.meta.events is not None
        self._store = store
        self._last_split = int(queries.histories[0])
        self.csr = store.history(SPLITS[self._last_split])
        assert self.csr.events is not None
        self.events = self.csr.events
        self.directions = store.meta.events.directions

    @cached_property
    def runs(self) -> Timeline:
        """The runs of a graph of one relation. `TableAggregates` finds a typed graph's."""
        indptr = self.csr.indptr
        if self.events.relations is not None:
            nodes = np.arange(self.csr.num_nodes)
            reverses = Timeline(indptr, self.events.relations).stops(nodes, np.ones_like(nodes))
            indptr = np.append(np.column_stack([indptr[:-1], reverses]), indptr[-1])
        return Timeline(indptr, self.events.times)

    def run_of(self, nodes: np.ndarray, relation: np.ndarray | int) -> np.ndarray:
        return nodes.astype(np.int64) * self.directions + relation

    def as_target(self, nodes: np.ndarray) -> np.ndarray:
        """Returns the runs of the events that end at the nodes."""
        return self.run_of(nodes, 0)

    def as_source(self, nodes: np.ndarray) -> np.ndarray:
        """Returns the runs of the events that begin at the nodes."""
        return self.run_of(nodes, self.directions - 1)

    def of_relation(self, relation: int) -> np.ndarray:
        """Marks the entries of one relation."""
        relations = self.events.relations
        return np.ones(self.csr.num_edges, bool) if relations is None else relations == relation

    def within(self, examples: EventExamples, split: str) -> np.ndarray:
        """Marks the entries on which a model of the examples up to a split may be fitted."""
        splits = self._store.edge_arrays.get("splits")
        if splits is not None:
            splits = splits[splits <= self._last_split]
        return examples.reach(split, self.events.times, splits)

    def graph_before(self, cutoff: float) -> Csr:
        """Returns the undirected static graph of the events before a time."""
        return self._distinct(self.events.times < cutoff)

    def links(self, kept: np.ndarray) -> Csr:
        """Returns a matrix whose row u lists the distinct targets of u's `kept` entries."""
        return self._distinct(kept & self.of_relation(self.directions - 1))

    def by_pair(self, *, both_ways: bool = False) -> tuple[Csr, Timeline]:
        """Returns each source's distinct targets, and a row of times for each such pair."""
        kept = self.of_relation(self.directions - 1) | both_ways
        pairs = self._distinct(kept)
        numbers = pairs.positions(self.csr.indices[kept], self.csr.targets()[kept])
        times = self.events.times[kept]
        order = np.lexsort((times, numbers))
        return pairs, Timeline(offsets(np.bincount(numbers)), times[order])

    def contacts(self, *, both_ways: bool = False) -> Contacts:
        """Returns each source's targets, or with `both_ways`, each node's neighbours."""
        pairs, events = self.by_pair(both_ways=both_ways)
        times = events.times[events.indptr[:-1]]
        del events
        order = np.lexsort((times, pairs.targets()))
        return Contacts(pairs, times, Timeline(pairs.indptr, times[order]), pairs.indices[order])

    def _distinct(self, kept: np.ndarray) -> Csr:
        return Csr.of_edges(self.csr.indices[kept], self.csr.targets()[kept], self.csr.num_nodes)
