"""In a `LabelledTask`, an example is a node or an edge with its label."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from torch import Tensor

from hubwarp.config.settings import Settings
from hubwarp.data.times import time_column
from hubwarp.errors import HubwarpError
from hubwarp.runtime.threads import map_ahead
from hubwarp.sampling.steps import ExampleBatch, TrainingExamples
from hubwarp.store.arrays import row_blocks
from hubwarp.store.events import EventExamples, Queries
from hubwarp.store.examples import NodeExamples, has_label
from hubwarp.store.ids import NodeNames
from hubwarp.store.record import SIDES, SPLITS, StoreRecord
from hubwarp.tasks.decoders import EdgeDecoder
from hubwarp.tasks.diagnostics import some_rows
from hubwarp.tasks.resampling import ResampledScore, deviations
from hubwarp.tasks.task import Task
from hubwarp.tasks.training_events import LabelledEvents

Columns = Mapping[str, pa.Array]
_BYTES_A_COLUMN = 11


def edge_decoder(settings: Settings, meta: StoreRecord) -> EdgeDecoder | None:
    return EdgeDecoder(settings.model.width, meta) if meta.examples.of_edges else None


class LabelledTask(Task):
    """Holds what classification and regression share. Its rows are those of its `examples`."""

    @cached_property
    def examples(self) -> NodeExamples | EventExamples:
        store = self._store
        return EventExamples.of(store) if store.meta.events else NodeExamples.of(store)

    @cached_property
    def rows_in(self) -> dict[str, np.ndarray]:
        """The sorted rows of each split."""
        return {
            split: np.flatnonzero(self.examples.split == code).astype(np.int32)
            for code, split in enumerate(SPLITS[1:], 1)
        }

    @property
    def prediction_bytes(self) -> int:
        columns = self.width if self.examples.labels.ndim == 2 else 0
        return super().prediction_bytes + _BYTES_A_COLUMN * columns

    def training_examples(self) -> TrainingExamples:
        count = self._record.counts.train
        if not (self._record.classes and count):
            raise HubwarpError(
                f"{self._store.meta.name} has no labels to train on; give it some, set "
                "`task: links`, or stop at the target `partitions`"
            )
        given = self._settings.sampler.batch_size
        size = count if given == "all" else given
        if self._store.meta.events:
            return LabelledEvents(self._store, self._settings, size, self.training_labels)
        return _TrainingNodes(size, self.training_labels)

    @abstractmethod
    def training_labels(self, rows: np.ndarray, capacity: int) -> np.ndarray:
        """Returns the rows' labels as `_loss` reads them, padded to `capacity` with gaps."""

    def loss(self, outputs: Tensor, fields: Mapping[str, Tensor]) -> Tensor:
        if self._record.of_edges:
            ends = outputs.unflatten(0, (-1, 2))
            outputs = self.answers(ends, fields["features"][: len(ends)])
        return self._loss(outputs, fields["labels"][: len(outputs)])

    @abstractmethod
    def _loss(self, outputs: Tensor, labels: Tensor) -> Tensor: ...

    def answers(self, outputs: Tensor, features: Tensor) -> Tensor:
        decoder = self.output.decoder
        if decoder is None:
            return outputs[:, 0]
        # A lone node, which is asked only for its embedding, stands at both ends.
        return decoder(outputs[:, 0], outputs[:, -1], features)

    def some_test_examples(self, most: int) -> Queries:
        tested = self.rows_in["test"]
        rows = tested[some_rows(len(tested), most)]
        if self._store.meta.events:
            return self.queries(rows)
        return Queries.as_of(rows[:, None], np.inf)

    def scored_rows(self, split: str) -> np.ndarray:
        return self.rows_in[split]

    def test(self, reduced_outputs: np.ndarray) -> ResampledScore:
        """Resamples the test by node, or if the examples are edges, by source."""
        score = self.score("test", reduced_outputs)
        tested = self.rows_in["test"]
        examples = self.examples
        nodes = examples.ends[tested, 0] if isinstance(examples, EventExamples) else tested

        def score_of(at: np.ndarray) -> float:
            return self._test_score(tested[at], reduced_outputs.take(at, axis=0))

        return ResampledScore(score, deviations(nodes, score_of))

    @abstractmethod
    def _test_score(self, rows: np.ndarray, reduced_outputs: np.ndarray) -> float:
        """Scores some rows of the test, from their outputs."""

    def predicted_rows(self) -> np.ndarray:
        if self._settings.evaluate.nodes == "labelled":
            return np.flatnonzero(has_label(self.examples.labels)).astype(np.int32)
        if self._store.meta.events:
            return np.arange(len(self.examples.split), dtype=np.int32)
        return self._store.entities()

    def predictions(self, rows: np.ndarray, reduced_outputs: np.ndarray) -> Iterator[pa.Table]:
        examples = self.examples.take(rows)
        names = self._store.names
        if isinstance(examples, EventExamples):
            return self.event_predictions(names, examples, reduced_outputs)
        return self.node_predictions(names.take(rows), examples, reduced_outputs)

    def event_predictions(
        self, names: NodeNames, examples: EventExamples, reduced_outputs: np.ndarray
    ) -> Iterator[pa.Table]:
        """Yields the predictions for examples whose ends are positions in `names`.

        Nodes without times of their own are listed by id, and all else in the examples' order.
        """
        record = self._record
        events = self._store.meta.events
        assert events is not None
        if not (record.timed or record.of_edges):
            nodes = NodeExamples(examples.labels, examples.split)
            return self.node_predictions(names.take(examples.ends[:, 0]), nodes, reduced_outputs)

        times = time_column(examples.times, events.dates)  # All blocks must share one type.

        def table_of(rows: slice) -> pa.Table:
            ends = examples.ends[rows]
            if record.of_edges:
                keys = {side: pa.array(names.ids[ends[:, at]]) for at, side in enumerate(SIDES)}
            else:
                keys = dict(names.take(ends[:, 0]).columns())
            if record.timed:
                keys["time"] = times[rows]
            cells = self._cells(reduced_outputs[rows], examples.split[rows], examples.labels[rows])
            return pa.table({**keys, **cells})

        return map_ahead(table_of, row_blocks(len(examples.ends), _row_bytes(reduced_outputs)))

    def node_predictions(
        self, names: NodeNames, examples: NodeExamples, reduced_outputs: np.ndarray
    ) -> Iterator[pa.Table]:
        def columns(rows: np.ndarray) -> Columns:
            return self._cells(reduced_outputs[rows], examples.split[rows], examples.labels[rows])

        return tables_by_id(names, _row_bytes(reduced_outputs), columns)

    def _cells(self, reduced_outputs: np.ndarray, codes: np.ndarray, labels: np.ndarray) -> Columns:
        split = pa.DictionaryArray.from_arrays(np.ascontiguousarray(codes), list(SPLITS))
        return self._columns(reduced_outputs, split, np.ascontiguousarray(labels))

    @abstractmethod
    def _columns(self, reduced_outputs: np.ndarray, split: pa.Array, labels: np.ndarray) -> Columns:
        """Builds the columns of some rows' predictions, with their `split` and their labels."""

    def _degrees_of(self, tested: np.ndarray) -> np.ndarray:
        """Returns how many edges each of these test rows reads. An edge counts its source's."""
        if self._store.meta.events:
            return self._tested_degrees(self.queries(tested))
        return self._store.csr.in_degree_of(tested)


def _row_bytes(reduced_outputs: np.ndarray) -> int:
    return 256 + 32 * reduced_outputs.shape[1]


class _TrainingNodes(NamedTuple):
    """These `TrainingExamples` are numbered as their nodes are."""

    batch_size: int
    labels_of: Callable[[np.ndarray, int], np.ndarray]
    are_nodes: bool = True

    def most_targets(self, examples: int) -> int:
        return examples

    def owned_by(self, nodes: np.ndarray) -> np.ndarray:
        return nodes

    def batch(self, numbers: np.ndarray, capacity: int, counters: Sequence[int]) -> ExampleBatch:
        return ExampleBatch(numbers, {"labels": self.labels_of(numbers, capacity)})


def tables_by_id(
    names: NodeNames, row_bytes: int, columns: Callable[[np.ndarray], Columns]
) -> Iterator[pa.Table]:
    """Yields a table with a row for each node in blocks, in the order of the user's ids.

    `columns` maps row numbers to the rows' cells.
    """
    order = names.order()

    def table_of(block: slice) -> pa.Table:
        rows = order[block]
        return pa.table({**names.take(rows).columns(), **columns(rows)})

    return map_ahead(table_of, row_blocks(len(order), row_bytes))
