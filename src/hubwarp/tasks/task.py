"""What training and evaluation know of a task."""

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
    """A score's name and direction."""

    name: str

    @classmethod
    def chosen(cls, train: TrainSettings, meta: StoreRecord) -> Self:
        return cls(meta.metric if train.metric == "auto" else train.metric)

    @property
    def kind(self) -> str:
        """The name without a cut-off: `recall` for `recall@20`."""
        return self.name.partition("@")[0]

    @property
    def cut_off(self) -> int:
        """The K of a metric such as `recall@K`, and 0 for any other."""
        return int(self.name.partition("@")[2] or 0)

    @property
    def higher_is_better(self) -> bool:
        return self.name not in LOWER_IS_BETTER

    def improves(self, score: float, best: float | None) -> bool:
        return best is None or (score > best if self.higher_is_better else score < best)


class TaskBatch(NamedTuple):
    """What a step needs of the task."""

    targets: np.ndarray
    """The distinct nodes for which the model must give outputs."""
    fields: Mapping[str, np.ndarray]
    """The keyword arguments of `Task.loss`, of one shape in all of a run's batches."""
    hidden: Hidden = NOTHING_HIDDEN


Thresholds = list[float] | None
"""Decision thresholds, fitted on validation. None stands for the task's own rule."""


class Task(Protocol):
    """What a model learns on a store, how well it does so, and what is written of it.

    `outputs` are the model's: a row of `width` for each node.
    `reduced_outputs` is what `reduce_outputs` makes of them.
    """

    width: int

    @property
    def metric(self) -> Metric:
        """The score that is reported, and that chooses the best epoch."""

    @property
    def decoder(self) -> nn.Module | None:
        """Its own parameters, which the model adopts so that they are trained and saved."""

    @property
    def scoring_bytes(self) -> int:
        """The most of the device's memory that `score` takes."""

    def check_trainable(self) -> None:
        """Raises if the store has nothing to learn from. One to predict on need not."""

    def batch(self, seeds: np.ndarray, capacity: int, counters: Sequence[int] = ()) -> TaskBatch:
        """From up to `capacity` of a part's training examples. The counters key what it draws."""

    def loss(self, outputs: Tensor, fields: Mapping[str, Tensor]) -> Tensor:
        """Summed over the examples. Rows past the batch's targets are padding."""

    def reduce_outputs(self, outputs: Tensor) -> Tensor:
        """float32, on the device: as little of each row as the methods below need."""

    def labelled_nodes(self) -> np.ndarray:
        """Ascending."""

    def scored_nodes(self, split: str) -> np.ndarray:
        """Ascending: the nodes whose outputs the score of `valid` or `test` needs."""

    def score(self, split: str, reduced_outputs: np.ndarray) -> float:
        """From the rows of its `scored_nodes`."""

    def fit_thresholds(self, reduced_outputs: np.ndarray) -> Thresholds:
        """From the rows of validation's `scored_nodes`."""

    def predictions(
        self, nodes: np.ndarray, reduced_outputs: np.ndarray, thresholds: Thresholds
    ) -> Iterator[pa.Table]:
        """The blocks of a run's table, in the user's terms, from these ascending nodes' rows."""

    def diagnose(self, reduced_outputs: np.ndarray, thresholds: Thresholds) -> Diagnostics:
        """From the rows of the test's `scored_nodes`."""

    def review(self, reduced_outputs: np.ndarray, thresholds: Thresholds) -> None:
        """Warns of anything in all predicted nodes' rows that the score would hide."""
