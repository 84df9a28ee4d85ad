"""These baselines serve classification and regression on a graph of events."""

import tempfile
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
from sklearn.preprocessing import StandardScaler

from hubwarp.baselines import columns, own_past
from hubwarp.baselines.aggregates import Aggregates, mean_over, own_columns
from hubwarp.baselines.fitting import Estimate, Fitting
from hubwarp.baselines.history import History
from hubwarp.baselines.own_past import Biases, EarlierLabels
from hubwarp.baselines.propagation import propagated
from hubwarp.baselines.scores import Scores
from hubwarp.baselines.table_aggregates import TableAggregates
from hubwarp.progress import log, progress
from hubwarp.store.arrays import create_array, row_blocks
from hubwarp.store.events import EventExamples, Queries
from hubwarp.store.record import HELD_OUT
from hubwarp.store.store import GraphStore
from hubwarp.tasks.diagnostics import some_rows
from hubwarp.tasks.labelled import LabelledTask

_MOST_FITTED = 2**27
"""The table of training examples that a model is fitted on has at most this many values."""
_PENALTIES = (0.25, 1, 3, 10, 30)
_LATEST_LABELS = (None, 16, 4)


class EventBaselines:
    """Scores the baselines of labelled nodes and edges, which read each example's own past."""

    def __init__(self, store: GraphStore, task: LabelledTask) -> None:
        self._store = store
        self._task = task
        self._examples = EventExamples.of(store)
        self._fitting = Fitting(task, store.meta.examples, task.rows_in["train"])
        self._queries = {split: task.queries(task.rows_in[split]) for split in HELD_OUT}

    @cached_property
    def _histories(self) -> dict[str, History]:
        return {split: History(self._store, each) for split, each in self._queries.items()}

    def scores(self) -> Iterator[Scores]:
        record = self._store.meta.examples
        fitting = self._fitting
        yield fitting.constant()
        yield from self._learnt()
        if record.of_edges:
            yield fitting.best("source's own past", self._own_past(self._labels_of_sources))
            if record.measures:
                yield fitting.best("biases", self._biases())
        elif record.timed:
            yield fitting.best("node's own past", self._own_past(self._labels_of_nodes))
        else:
            yield fitting.best("label propagation", [self._propagated])

    def _learnt(self) -> Iterator[Scores]:
        trained = self._fitted_rows()
        fitting = Fitting(self._task, self._store.meta.examples, trained)
        events = self._store.meta.events
        summaries = "window aggregates" if events and events.span else "neighbour means"
        queries = {"train": self._task.queries(trained), **self._queries}
        with tempfile.TemporaryDirectory() as folder:
            rows, own_width = tables(self._store, queries, fitting.targets, Path(folder))
            own = {split: each[:, :own_width] for split, each in rows.items()}
            for suffix, each in (("", own), (f" with {summaries}", rows)):
                if each["train"].size:
                    yield fitting.best(f"linear{suffix}", fitting.linear(each))
                    yield fitting.best(f"boosted trees{suffix}", fitting.trees(each))

    def _fitted_rows(self) -> np.ndarray:
        """Returns the training examples, or as many as fit into the table."""
        first = self._queries["valid"].take(slice(1))
        aggregates = aggregates_of(self._store, first)
        width = aggregates.window_width
        for part in (own_columns(self._store, first), aggregates.latest_means(slice(1))):
            is_dense = isinstance(part, np.ndarray)
            width += part.shape[1] if is_dense else min(part.shape[1], columns.MOST_NARROWED)
        rows = self._task.rows_in["train"]
        most = _MOST_FITTED // width
        if len(rows) > most:
            log.info("the models are fitted on %d of the %d training examples", most, len(rows))
        return rows[some_rows(len(rows), most)]

    def _own_past(self, labels: Callable[[int | None, str], EarlierLabels]) -> Iterator[Estimate]:
        def estimate(
            of_split: Callable[[str], EarlierLabels], penalty: float, split: str
        ) -> np.ndarray:
            return of_split(split).shrunk(self._fitting.prior, penalty)

        for latest in _LATEST_LABELS if self._store.meta.examples.timed else [None]:
            of_split = cache(partial(labels, latest))
            yield from (partial(estimate, of_split, penalty) for penalty in _PENALTIES)

    def _labels_of_sources(self, latest: int | None, split: str) -> EarlierLabels:
        history = self._histories[split]
        return own_past.of_sources(history, self._store.meta, self._queries[split], latest)

    def _labels_of_nodes(self, latest: int | None, split: str) -> EarlierLabels:
        trained = self._examples.take(self._task.rows_in["train"])
        nodes = self._store.meta.nodes
        return own_past.of_nodes(
            trained, self._fitting.targets, nodes, self._queries[split], latest
        )

    def _biases(self) -> Iterator[Estimate]:
        def estimate(biases: Biases, split: str) -> np.ndarray:
            history = self._histories[split]
            trained = history.within(self._examples, "train")
            return biases.estimate(history, self._store.meta, self._queries[split], trained)

        ends = self._examples.ends[self._task.rows_in["train"]]
        targets = self._fitting.targets[:, 0]
        for penalty in _PENALTIES:
            yield partial(estimate, Biases(self._histories["valid"], ends, targets, penalty))

    def _propagated(self, split: str) -> np.ndarray:
        """Spreads the training labels over the graph as of the split's time."""
        queries = self._queries[split]
        graph = self._histories[split].graph_before(queries.cutoffs.min())
        average = mean_over(graph.indices, graph.in_degree(), graph.num_nodes)
        train = self._examples.ends[self._task.rows_in["train"], 0]
        fitting = self._fitting
        return propagated(average, train, fitting.targets, queries.ends[:, 0], fitting.prior)


def aggregates_of(store: GraphStore, queries: Queries) -> Aggregates | TableAggregates:
    return (TableAggregates if store.meta.typed else Aggregates)(store, queries)


def tables(
    store: GraphStore, queries: dict[str, Queries], targets: np.ndarray, folder: Path
) -> tuple[dict[str, np.ndarray], int]:
    """Writes each split's standardized table into the folder, as they may outgrow the memory.

    Returns the tables, and the number of their first columns that need no graph. The `targets` of
    the `train` queries choose among sparse columns.
    """
    fitted = queries["train"] if store.meta.nonzeros else queries["train"].take(slice(1))
    narrow_own = columns.narrowing(own_columns(store, fitted), targets)
    narrow_means = columns.narrowing(
        aggregates_of(store, fitted).latest_means(slice(None)), targets
    )

    def write(split: str) -> np.ndarray:
        asked = queries[split]
        aggregates = aggregates_of(store, asked)

        def first_columns(block: slice) -> np.ndarray:
            own = narrow_own(own_columns(store, asked.take(block)))
            return np.hstack([own, narrow_means(aggregates.latest_means(block))])

        first = first_columns(slice(1)).shape[1]
        shape = (first + aggregates.window_width, len(asked.ends))
        table = create_array(folder / f"{split}.npy", np.float32, shape).T
        for block in _blocks(table):
            table[block, :first] = first_columns(block)
        for column, values in zip(table.T[first:], aggregates.windows(), strict=True):
            column[:] = values
        return table

    found = {}
    with progress("aggregate", len(queries), "splits") as advance:
        for split in queries:
            found[split] = write(split)
            advance(1)
    scaler = StandardScaler()
    for block in _blocks(found["train"]):
        scaler.partial_fit(found["train"][block])
    for table in found.values():
        for block in _blocks(table):
            table[block] = scaler.transform(table[block])
    return found, narrow_own(own_columns(store, fitted.take(slice(1)))).shape[1]


def _blocks(table: np.ndarray) -> Iterator[slice]:
    return row_blocks(len(table), table[0].nbytes)
