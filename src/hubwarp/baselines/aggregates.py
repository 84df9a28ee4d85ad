"""This module describes the examples of a graph of events by their ends' earlier events."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse

from hubwarp.baselines import columns
from hubwarp.baselines.columns import Rows
from hubwarp.baselines.history import History, Sums
from hubwarp.graph.csr import offsets, ranges
from hubwarp.store.events import Queries
from hubwarp.store.record import StoreRecord
from hubwarp.store.store import GraphStore

_WINDOWS = (1 / 512, 1 / 64, 1 / 8)
"""The windows of time are these shares of the training period."""
_FEW_LATEST = (1, 4)
_LATEST = 16
_MOST_WINDOWED = 8
_SHORTEST_AGE = 2.0**-30


def own_columns(store: GraphStore, queries: Queries) -> Rows:
    """Returns what the examples are without the graph: their own features, and their ends'."""
    ends = () if store.meta.structural else queries.ends.T
    return columns.side_by_side([queries.features, *(columns.features(store, end) for end in ends)])


class Aggregates:
    """Sums up the events that each end of some `queries` may read, apart for each direction."""

    def __init__(self, store: GraphStore, history: History, queries: Queries) -> None:
        meta = store.meta
        assert meta.events is not None
        self._store = store
        self._history = history
        self._queries = queries
        self._span = meta.events.span
        ends = queries.ends.T
        if len(ends) == 2 and not meta.relation.is_within_a_type:
            self._runs = [history.as_source(ends[0]), history.as_target(ends[1])]
        else:
            relations = range(history.directions)
            self._runs = [history.run_of(end, relation) for end in ends for relation in relations]
        self._stops = [self._stops_of(runs, queries.cutoffs) for runs in self._runs]

    def latest_means(self, block: slice) -> Rows:
        """Returns the means of all values of the latest events, and of the nodes at their far ends.

        Where a node is an example only once, all its events are taken, which costs no more.
        """
        store = self._store
        history = self._history
        recurs = store.meta.examples.timed or store.meta.examples.of_edges
        values = history.events.features
        parts: list[Rows] = [self._queries.features[block, :0]]
        if store.meta.structural and not store.meta.featureless:
            parts += [columns.features(store, end) for end in self._queries.ends[block].T]
        for runs, stops in zip(self._runs, self._stops, strict=True):
            counts = stops[block] - history.runs.indptr[runs[block]]
            counts = counts.clip(max=_LATEST) if recurs else counts
            _, places = ranges(stops[block] - counts, counts)
            if values is not None:
                parts.append(mean_over(places, counts, len(values)) @ values)
            if not store.meta.featureless:
                average = mean_over(history.csr.indices[places], counts, store.meta.nodes)
                parts.append(columns.neighbour_means(store, average, np.arange(len(counts))))
        return columns.side_by_side(parts)

    def windows(self) -> Iterator[np.ndarray]:
        """Yields one column at a time: counts, ages, and the means of the chief values.

        An empty window's mean is 0. An age is given as a closeness, which is 0 without any event.
        """
        timeline = self._history.runs
        cutoffs = self._queries.cutoffs
        shares, few = (_WINDOWS, _FEW_LATEST) if self._span else ((), ())
        bounds = []
        for runs, stops in zip(self._runs, self._stops, strict=True):
            firsts = timeline.indptr[runs].astype(np.int32)
            since = [
                firsts,
                *(self._stops_of(runs, cutoffs - each * self._span) for each in shares),
            ]
            for starts in since:
                yield np.log1p(stops - starts)
            if self._span:
                yield self._closeness(firsts, stops > firsts)
                yield self._closeness(stops - 1, stops > firsts)
            since += [np.maximum(firsts, stops - count) for count in few]
            bounds += [(starts, stops) for starts in since]
        values = self._history.events.features
        for column in _windowed(self._store.meta):
            assert values is not None
            sums = Sums(values[:, column])
            for starts, stops in bounds:
                yield sums.between(starts, stops) / (stops - starts).clip(min=1)

    @property
    def window_width(self) -> int:
        """The number of columns that `windows` yields."""
        counted = 1 + len(_WINDOWS) if self._span else 1
        ages, few = (2, len(_FEW_LATEST)) if self._span else (0, 0)
        values = len(_windowed(self._store.meta))
        return len(self._runs) * (counted + ages + values * (counted + few))

    def _stops_of(self, runs: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        return self._history.runs.stops(runs, cutoffs).astype(np.int32)

    def _closeness(self, places: np.ndarray, exists: np.ndarray) -> np.ndarray:
        ages = np.full(len(places), np.inf)
        ages[exists] = self._queries.cutoffs[exists] - self._history.runs.times[places[exists]]
        return np.log1p(1 / (ages / self._span + _SHORTEST_AGE))


def mean_over(places: np.ndarray, counts: np.ndarray, width: int) -> scipy.sparse.csr_array:
    """Returns a matrix whose rows average over `counts` of the `places` each, in turn."""
    shares = (1 / counts.clip(min=1)).astype(np.float32).repeat(counts)
    return scipy.sparse.csr_array((shares, places, offsets(counts)), (len(counts), width))


def _windowed(meta: StoreRecord) -> list[int]:
    """Chooses the values that are averaged in every window: labels, numbers, and then the rest."""
    events = meta.events
    assert events is not None
    numbers: list[int] = []
    first = 0
    for encoding in filter(None, (events.features, events.outcomes, events.weight)):
        numbers = [*range(first, first + encoding.number_count), *numbers]
        first += encoding.width
    labels = list(range(first, events.width))
    if len(labels) == len(meta.examples.classes) == 2:
        del labels[0]  # One class's share gives the other's.
    return list(dict.fromkeys([*labels, *numbers, *range(first)]))[:_MOST_WINDOWED]
