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
    """A metric has a name, from which its direction follows."""

    name: str

    @classmethod
    def chosen(cls, train: TrainSettings, meta: StoreRecord) -> Self:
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
        """Returns the link decoder, if any. The model adopts it, to train and save it."""

    @property
    def scoring_bytes(self) -> int:
        """Returns the most bytes of the device's memory that `score` takes."""

    def check_trainable(self) -> None:
        """Raises if the store has nothing to learn from. A store for prediction need not pass."""

    def batch(self, seeds: np.ndarray, capacity: int, counters: Sequence[int] = ()) -> TaskBatch:
        """Makes a batch of up to `capacity` training examples. `counters` keys the random draws."""

    def loss(self, outputs: Tensor, fields: Mapping[str, Tensor]) -> Tensor:
        """Returns the loss summed over the examples. Rows past the batch's targets are padding."""

    def reduce_outputs(self, outputs: Tensor) -> Tensor:
        """Returns as little of each row as the methods below need, in float32 on the device."""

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
        """Yields the predictions in blocks and in the user's terms, from the sorted nodes' rows."""

    def diagnose(self, reduced_outputs: np.ndarray, thresholds: Thresholds) -> Diagnostics:
        """Builds the diagnostic tables, from the rows of the test split's `scored_nodes`."""

    def review(self, reduced_outputs: np.ndarray, thresholds: Thresholds) -> None:
        """Warns of any problem in the rows of all predicted nodes that the score would hide."""
