"""This module describes the examples of a graph of events by their ends' earlier events."""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain

import numpy as np
import scipy.sparse

from hubwarp.baselines import columns
from hubwarp.baselines.columns import Rows
from hubwarp.baselines.history import History, Sums, Timeline
from hubwarp.graph.csr import offsets, ranges
from hubwarp.store.events import Queries
from hubwarp.store.record import StoreRecord
from hubwarp.store.store import GraphStore

_WINDOWS = (1 / 512, 1 / 64, 1 / 8)
"""The windows of time are these shares of the training period."""
_FEW_LATEST = (1, 4)
LATEST = 16
_MOST_WINDOWED = 8
_SHORTEST_AGE = 2.0**-30


def own_columns(store: GraphStore, queries: Queries) -> Rows:
    """Returns what the examples are without the graph: their own features, and their ends'."""
    meta = store.meta
    ends = [columns.features(store, end) for end in queries.ends.T if not meta.structural]
    if meta.typed:
        ends = [columns.of_type(rows, meta.node_types[meta.typed.entity]) for rows in ends]
    return columns.side_by_side([queries.features, *ends])


class Runs:
    """Holds one row of a timeline for each of some queries, up to the query's cutoff.

    A window holds all of a run, the events of a share of the `span`, or the latest few.
    """

    def __init__(
        self, timeline: Timeline, rows: np.ndarray, cutoffs: np.ndarray, span: float
    ) -> None:
        self._timeline = timeline
        self._rows = rows
        self._cutoffs = cutoffs
        self._span = span
        self._firsts = timeline.indptr[rows].astype(np.int32)
        self._stops = self._before(cutoffs)

    def latest(self, block: slice, most: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Returns the places of some queries' latest events, and how many each query has."""
        stops = self._stops[block]
        counts = (stops - self._firsts[block]).clip(max=most or len(self._timeline.times))
        return ranges(stops - counts, counts)[1], counts

    def counts_and_ages(self) -> Iterator[np.ndarray]:
        """Yields columns. An age is given as a closeness, which is 0 without any event."""
        for starts in self._starts_in_time:
            yield np.log1p(self._stops - starts)
        if self._span:
            yield self._closeness(self._firsts)
            yield self._closeness(self._stops - 1)

    def means(self, sums: Sums) -> Iterator[np.ndarray]:
        """Yields each window's mean of a value of the events. An empty window's mean is 0."""
        stops = self._stops
        few = (np.maximum(self._firsts, stops - count) for count in _FEW_LATEST if self._span)
        for starts in chain(self._starts_in_time, few):
            yield sums.between(starts, stops) / (stops - starts).clip(min=1)

    @cached_property
    def _starts_in_time(self) -> list[np.ndarray]:
        lengths = [share * self._span for share in _WINDOWS if self._span]
        return [self._firsts, *(self._before(self._cutoffs - each) for each in lengths)]

    def _before(self, cutoffs: np.ndarray) -> np.ndarray:
        return self._timeline.stops(self._rows, cutoffs).astype(np.int32)

    def _closeness(self, places: np.ndarray) -> np.ndarray:
        exists = self._stops > self._firsts
        ages = np.full(len(places), np.inf)
        ages[exists] = self._cutoffs[exists] - self._timeline.times[places[exists]]
        return np.log1p(1 / (ages / self._span + _SHORTEST_AGE))


def window_width(span: float, values: int) -> int:
    """Counts the columns that `Runs` yields: its counts and ages, and the means of some values."""
    counted = 1 + len(_WINDOWS) if span else 1
    ages, few = (2, len(_FEW_LATEST)) if span else (0, 0)
    return counted + ages + values * (counted + few)


class Aggregates:
    """Sums up the events that each end of some `queries` may read, apart for each direction."""

    def __init__(self, store: GraphStore, queries: Queries) -> None:
        meta = store.meta
        assert meta.events is not None
        self._store = store
        history = History(store, queries)
        self._history = history
        self._queries = queries
        self._span = meta.events.span
        ends = queries.ends.T
        if len(ends) == 2 and not meta.relation.is_within_a_type:
            rows = [history.as_source(ends[0]), history.as_target(ends[1])]
        else:
            relations = range(history.directions)
            rows = [history.run_of(end, relation) for end in ends for relation in relations]
        self._runs = [Runs(history.runs, each, queries.cutoffs, self._span) for each in rows]

    def latest_means(self, block: slice) -> Rows:
        """Returns the means of all values of the latest events, and of the nodes at their far ends.

        Where a node is an example only once, all its events are taken, which costs no more.
        """
        store = self._store
        history = self._history
        recurs = store.meta.examples.timed or store.meta.examples.of_edges
        values = history.events.features
        parts: list[Rows] = [self._queries.features[block, :0]]
        for runs in self._runs:
            places, counts = runs.latest(block, LATEST if recurs else None)
            if values is not None:
                parts.append(mean_over(places, counts, len(values)) @ values)
            if not store.meta.featureless:
                average = mean_over(history.csr.indices[places], counts, store.meta.nodes)
                parts.append(columns.neighbour_means(store, average, np.arange(len(counts))))
        return columns.side_by_side(parts)

    def windows(self) -> Iterator[np.ndarray]:
        """Yields one column at a time: counts, ages, and the means of the chief values."""
        for runs in self._runs:
            yield from runs.counts_and_ages()
        values = self._history.events.features
        for column in _windowed(self._store.meta):
            assert values is not None
            sums = Sums(values[:, column])
            for runs in self._runs:
                yield from runs.means(sums)

    @property
    def window_width(self) -> int:
        """The number of columns that `windows` yields."""
        return len(self._runs) * window_width(self._span, len(_windowed(self._store.meta)))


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
