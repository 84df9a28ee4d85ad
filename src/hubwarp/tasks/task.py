"""Training and evaluation know a task only through this interface."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
from torch import Tensor, nn

from hubwarp.config.settings import TrainSettings
from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.sampling.draws import NOTHING_HIDDEN, Hidden
from hubwarp.store.store import StoreRecord
from hubwarp.tasks.diagnostics import Diagnostics


class Metric(NamedTuple):
    """A metric is known by its name, which also decides whether higher scores are better."""

    name: str

    @classmethod
    def chosen(cls, train: TrainSettings, meta: StoreRecord) -> Self:
        """Returns the metric that `train.metric` names, or for `auto` the store's default."""
        return cls(meta.metric if train.metric == "auto" else train.metric)

    @property
    def kind(self) -> str:
        """Returns the name without its cut-off, such as `recall` for `recall@20`."""
        return self.name.partition("@")[0]

    @property
    def cut_off(self) -> int:
        """Returns the K of a metric such as `recall@K`, and 0 for a metric without a cut-off."""
        return int(self.name.partition("@")[2] or 0)

    @property
    def higher_is_better(self) -> bool:
        return self.name not in LOWER_IS_BETTER

    def improves(self, score: float, best: float | None) -> bool:
        return best is None or (score > best if self.higher_is_better else score < best)


class TaskBatch(NamedTuple):
    """Holds what a training step needs from the task."""

    targets: np.ndarray
    """The targets are the distinct nodes for which the model must give outputs."""
    fields: Mapping[str, np.ndarray]
    """`Task.loss` reads these arrays, each of which has one shape in all of a run's batches."""
    hidden: Hidden = NOTHING_HIDDEN
    """Sampling leaves out these edges, so that a model cannot see the links it must predict."""


Thresholds = list[float] | None
"""Decision thresholds are fitted on the validation split. None stands for the task's own rule."""


class Task(Protocol):
    """Defines what a model learns on a store, how it is scored, and which predictions are written.

    `outputs` are the model's outputs, with a row of `width` values for each node. `reduced_outputs`
    is what `reduce_outputs` makes of them.
    """

    width: int

    @property
    def metric(self) -> Metric:
        """Returns the metric that is reported, and that chooses the best epoch."""

    @property
    def decoder(self) -> nn.Module | None:
        """Returns the link decoder, if any. The model holds it, to train and save it."""

    @property
    def scoring_bytes(self) -> int:
        """Returns the most bytes of the device's memory that `score` takes."""

    def check_trainable(self) -> None:
        """Raises if the store has nothing to learn from. A store for prediction need not pass."""

    def batch(self, seeds: np.ndarray, capacity: int, counters: Sequence[int] = ()) -> TaskBatch:
        """Makes a batch of training examples, whose fields are padded to `capacity` examples.

        `seeds` are the examples: node ids, or for link prediction the indices of training links.
        `counters` are the integers that seed the batch's random draws, such as its negatives.
        """

    def loss(self, outputs: Tensor, fields: Mapping[str, Tensor]) -> Tensor:
        """Returns the loss summed over the examples. Rows past the batch's targets are padding."""

    def reduce_outputs(self, outputs: Tensor) -> Tensor:
        """Shrinks each row to what scoring and prediction need, in float32 on the device."""

    def labelled_nodes(self) -> np.ndarray:
        """Returns the sorted ids of the nodes that have a label."""

    def scored_nodes(self, split: str) -> np.ndarray:
        """Returns the sorted ids of the nodes whose outputs the `valid` or `test` score needs."""

    def score(self, split: str, reduced_outputs: np.ndarray) -> float:
        """Scores a split, from the rows of the split's `scored_nodes`."""

    def fit_thresholds(self, reduced_outputs: np.ndarray) -> Thresholds:
        """Fits decision thresholds to the rows of the validation split's `scored_nodes`."""

    def predictions(
        self, nodes: np.ndarray, reduced_outputs: np.ndarray, thresholds: Thresholds
    ) -> Iterator[pa.Table]:
        """Yields the table of predictions in blocks, with the user's own node ids and labels.

        `nodes` is sorted, and `reduced_outputs` has a row for each of these nodes.
        """

    def diagnose(self, reduced_outputs: np.ndarray, thresholds: Thresholds) -> Diagnostics:
        """Builds the diagnostic tables, from the rows of the test split's `scored_nodes`."""

    def review(self, reduced_outputs: np.ndarray, thresholds: Thresholds) -> None:
        """Warns of problems that the score would hide, such as a class that is never predicted.

        `reduced_outputs` has a row for every predicted node, and not only for the test split.
        """
