"""These baselines estimate a label from the earlier labels of the example's own nodes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import LinearOperator, cg

from hubwarp.baselines.history import History, Sums, Timeline
from hubwarp.graph.csr import offsets
from hubwarp.store.events import EventExamples, Queries
from hubwarp.store.record import StoreRecord

_TOLERANCE = 1e-6


class EarlierLabels(NamedTuple):
    """Holds the sums and the counts of some examples' earlier targets, as [examples, targets]."""

    sums: np.ndarray
    counts: np.ndarray

    def shrunk(self, prior: np.ndarray, penalty: float) -> np.ndarray:
        """Returns the means, as if each example also had `penalty` labels equal to the prior."""
        return (self.sums + penalty * prior) / (self.counts + penalty)


def of_sources(
    history: History, meta: StoreRecord, queries: Queries, latest: int | None
) -> EarlierLabels:
    """Sums the labels of the events that each edge's source began: all, or only the `latest`."""
    runs = history.as_source(queries.ends[:, 0])
    labels, known = _labels_of_events(history, meta)
    starts, stops = _bounds(history.runs, runs, queries.cutoffs, latest)
    sums = np.column_stack([Sums(each).between(starts, stops) for each in labels.T])
    return EarlierLabels(sums, Sums(known).between(starts, stops)[:, None])


def of_nodes(
    trained: EventExamples, targets: np.ndarray, nodes: int, queries: Queries, latest: int | None
) -> EarlierLabels:
    """Sums the `targets` of each node's earlier training examples: all, or only the `latest`.

    A label tells of a period after its time, whose length no store records. A held-out label may
    thus be unknown at a later example's time, while every model is fitted on the training labels.
    """
    order = np.argsort(trained.ends[:, 0], kind="stable")
    lengths = np.bincount(trained.ends[:, 0], minlength=nodes)
    timeline = Timeline(offsets(lengths), trained.times[order])
    times = np.nextafter(queries.cutoffs, -np.inf)  # A node's cutoff lies just after its time.
    starts, stops = _bounds(timeline, queries.ends[:, 0], times, latest)

    def sums(values: np.ndarray) -> np.ndarray:
        return np.column_stack([Sums(each).between(starts, stops) for each in values[order].T])

    return EarlierLabels(sums(np.nan_to_num(targets)), sums((~np.isnan(targets)).view(np.int8)))


class Biases:
    """Estimates an edge's standardized number as its source's bias plus its target's.

    The biases are fitted on the training edges by ridge regression. Each end's bias is then fitted
    again with the held-out edges that an example may read, while those of the far ends are fixed.
    """

    def __init__(
        self, history: History, ends: np.ndarray, targets: np.ndarray, penalty: float
    ) -> None:
        size = len(history.runs.indptr) - 1
        runs = np.column_stack(list(_runs_of_ends(history, ends))).ravel()
        arrays = (np.ones(len(runs)), runs, np.arange(0, len(runs) + 1, 2))
        design = scipy.sparse.csr_array(arrays, (len(ends), size))
        self._weights = np.bincount(runs, minlength=size) + penalty
        normal = LinearOperator((size, size), lambda x: design.T @ (design @ x) + penalty * x)
        scaling = scipy.sparse.diags_array(1 / self._weights)
        self._fitted = cg(normal, design.T @ targets, rtol=_TOLERANCE, M=scaling)[0]
        self._range = (targets.min(), targets.max())

    def estimate(
        self, history: History, meta: StoreRecord, queries: Queries, trained: np.ndarray
    ) -> np.ndarray:
        """`trained` marks the history's entries that the fit has already counted."""
        labels, known = _labels_of_events(history, meta)
        places = np.flatnonzero((known > 0) & ~trained)
        relations = history.events.relations
        far = history.run_of(
            history.csr.indices[places], 0 if relations is None else 1 - relations[places]
        )
        residuals = Sums(labels[places, 0] - self._fitted[far])
        later = Timeline(places.searchsorted(history.runs.indptr), history.runs.times[places])
        found = np.zeros(len(queries.ends))
        for runs in _runs_of_ends(history, queries.ends):
            starts, stops = _bounds(later, runs, queries.cutoffs, None)
            total = self._weights[runs] * self._fitted[runs] + residuals.between(starts, stops)
            found += total / (self._weights[runs] + stops - starts)
        return found.clip(*self._range)[:, None]


def _runs_of_ends(history: History, ends: np.ndarray) -> Iterator[np.ndarray]:
    yield history.as_source(ends[:, 0])
    yield history.as_target(ends[:, 1])


def _bounds(
    timeline: Timeline, rows: np.ndarray, cutoffs: np.ndarray, latest: int | None
) -> tuple[np.ndarray, np.ndarray]:
    starts = timeline.indptr[rows]
    stops = timeline.stops(rows, cutoffs)
    return (np.maximum(starts, stops - latest) if latest else starts), stops


def _labels_of_events(history: History, meta: StoreRecord) -> tuple[np.ndarray, np.ndarray]:
    """Returns the entries' labels as a network reads them, and 1 for each entry that has one."""
    values = history.events.features
    assert meta.events is not None
    assert values is not None
    labels, marks = np.hsplit(
        values[:, meta.events.first_label_column :], [len(meta.examples.classes)]
    )
    known = 1 - marks.sum(axis=1) if meta.examples.measures else labels.sum(axis=1)
    return labels, known
