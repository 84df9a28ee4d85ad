"""In a `NodeTask`, an example is a node with its label."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hubwarp.errors import HubwarpError
from hubwarp.runtime.threads import map_ahead
from hubwarp.sampling.steps import ExampleBatch, TrainingExamples
from hubwarp.store.arrays import row_blocks
from hubwarp.store.examples import NodeExamples, has_label
from hubwarp.store.ids import NodeNames
from hubwarp.store.record import SPLITS
from hubwarp.tasks.task import Task

Columns = Mapping[str, pa.Array]
_BYTES_A_COLUMN = 11


class NodeTask(Task):
    """Holds what classification and regression share."""

    @cached_property
    def examples(self) -> NodeExamples:
        return NodeExamples.of(self._store)

    @cached_property
    def nodes_in(self) -> dict[str, np.ndarray]:
        """The sorted ids of each split's nodes."""
        return {split: self.examples.nodes_in(split) for split in SPLITS[1:]}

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
        size = self._settings.sampler.batch_size
        return _TrainingNodes(count if size == "all" else size, self.training_labels)

    @abstractmethod
    def training_labels(self, nodes: np.ndarray, capacity: int) -> np.ndarray:
        """Returns the nodes' labels as `loss` reads them, padded to `capacity` with gaps."""

    def scored_nodes(self, split: str) -> np.ndarray:
        return self.nodes_in[split]

    def predicted_nodes(self) -> np.ndarray:
        if self._settings.evaluate.nodes == "labelled":
            return np.flatnonzero(has_label(self.examples.labels)).astype(np.int32)
        return np.arange(self._store.meta.nodes, dtype=np.int32)

    def predictions(self, nodes: np.ndarray, reduced_outputs: np.ndarray) -> Iterator[pa.Table]:
        names = self._store.names.take(nodes)
        return self._tables(names, self.examples.take(nodes), reduced_outputs)

    def predictions_of_new(
        self, names: NodeNames, reduced_outputs: np.ndarray
    ) -> Iterator[pa.Table]:
        """Yields the predictions for nodes that the store lacks, which have no label or split."""
        unlabelled = NodeExamples.unlabelled(len(names.ids), self._record)
        return self._tables(names, unlabelled, reduced_outputs)

    def _tables(
        self, names: NodeNames, examples: NodeExamples, reduced_outputs: np.ndarray
    ) -> Iterator[pa.Table]:
        def columns(rows: np.ndarray) -> Columns:
            labels, codes = examples.take(rows)
            split = pa.DictionaryArray.from_arrays(codes, list(SPLITS))
            return self._columns(reduced_outputs[rows], split, labels)

        return node_tables(names, 256 + 32 * reduced_outputs.shape[1], columns)

    @abstractmethod
    def _columns(self, reduced_outputs: np.ndarray, split: pa.Array, labels: np.ndarray) -> Columns:
        """Builds the columns of some nodes' predictions, with their `split` and their labels."""


class _TrainingNodes(NamedTuple):
    """These `TrainingExamples` are numbered as their nodes are."""

    batch_size: int
    labels_of: Callable[[np.ndarray, int], np.ndarray]
    nodes_each: int = 1

    def owned_by(self, nodes: np.ndarray) -> np.ndarray:
        return nodes

    def batch(self, numbers: np.ndarray, capacity: int, counters: Sequence[int]) -> ExampleBatch:
        return ExampleBatch(numbers, {"labels": self.labels_of(numbers, capacity)})


def node_tables(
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
