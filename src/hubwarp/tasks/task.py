"""Training and evaluation know a task only through this interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from hubwarp.config.settings import Settings
from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.errors import HubwarpError
from hubwarp.sampling.steps import TrainingExamples
from hubwarp.sampling.trees import Past, visible_degree
from hubwarp.store.events import EventExamples, Queries
from hubwarp.store.examples import NodeExamples
from hubwarp.store.record import SPLITS, StoreRecord
from hubwarp.store.store import GraphStore
from hubwarp.tasks.diagnostics import Diagnostics, some_rows
from hubwarp.tasks.resampling import ResampledScore
from hubwarp.tasks.training_events import past_of, targets_of


class Metric(NamedTuple):
    """A metric is known by its name, which also decides whether higher scores are better."""

    name: str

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


class Output(NamedTuple):
    """Says how a model's outputs become predictions. It needs a store's record, but no store."""

    name: str
    """What the predictions are, such as `probabilities`."""
    predict: Callable[..., Tensor]
    """This function takes the outputs of all nodes, and then any pairs of nodes [2, pairs]."""
    decoder: nn.Module | None = None
    """The part of `predict` that is learnt. The model holds it, to train and save it."""


class Task(ABC):
    """Owns a store's examples, and defines how a model learns them and is scored on them.

    Evaluation asks for numbered rows. On a static graph a row is a node, and its outputs are the
    model's. On a graph of events a row is one of the task's `queries`, and its outputs are what
    `answers` makes of the model's. `reduced_outputs` is what `reduce_outputs` makes of either.
    """

    def __init__(
        self, settings: Settings, store: GraphStore, device: torch.device, detailed: bool
    ) -> None:
        self._settings = settings
        self._store = store
        self._device = device
        self._detailed = detailed
        self._record = store.meta.examples
        self.width = settings.output_width(len(self._record.classes))
        """The number of a row's outputs: its classes or numbers, or its embedding's values."""
        self.output = self.output_for(settings, store.meta)
        self.thresholds: list[float] | None = None
        """Predictions use these, once they are set to what `fit_thresholds` gave in training."""

    @staticmethod
    @abstractmethod
    def output_for(settings: Settings, meta: StoreRecord) -> Output: ...

    @property
    def metric(self) -> Metric:
        """The metric that is reported, and that chooses the best epoch."""
        chosen = self._settings.train.metric
        return Metric(self._record.metric if chosen == "auto" else chosen)

    @property
    def scoring_bytes(self) -> int:
        """The most bytes of the device's memory that `score` takes."""
        return 0

    @property
    def prediction_bytes(self) -> int:
        """The bytes that the table of predictions takes for each predicted row, roughly."""
        return 24

    @abstractmethod
    def training_examples(self) -> TrainingExamples:
        """Raises an error if there is nothing to learn from, as in a store for prediction."""

    def check_held_out(self) -> None:
        """Refuses a store on which nothing can be scored, as one for a refit or for prediction."""
        if not self._record.counts.valid:
            raise HubwarpError(
                f"{self._store.meta.name} has no held-out examples; import it with "
                f"`task: {self._record.task}`, and without `refit`"
            )

    @abstractmethod
    def loss(self, outputs: Tensor, fields: Mapping[str, Tensor]) -> Tensor:
        """Returns the loss summed over the examples. Rows past the batch's targets are padding."""

    def queries(self, rows: np.ndarray) -> Queries:
        """Returns what these rows ask of a model, on a graph of events."""
        frozen = self._settings.evaluate.history == "frozen"
        return EventExamples.of(self._store).queries(rows, self._store.meta, frozen=frozen)

    @abstractmethod
    def some_test_examples(self, most: int) -> Queries:
        """Returns a query for each of the test's examples, or for a seeded sample of `most`."""

    def targets_of(self, queries: Queries) -> tuple[np.ndarray, Past]:
        """Lists the ends of one query after another, with what each end may read."""
        return targets_of(queries, self._settings, self._store.meta)

    @abstractmethod
    def answers(self, outputs: Tensor, features: Tensor) -> Tensor:
        """Returns each query's outputs, from the model's [queries, ends, width] and `features`."""

    def training_degrees(self) -> np.ndarray:
        """Returns the in-degrees that a model meets in training, or a sample of them."""
        store = self._store
        if not store.meta.events:
            return store.csr.in_degree_of(NodeExamples.of(store).nodes_in("train"))
        examples = EventExamples.of(store)
        rows = examples.rows_in("train")
        queries = examples.queries(rows[some_rows(len(rows))], store.meta)
        return visible_degree(store.history("train"), *self.targets_of(queries))

    def _tested_degrees(self, queries: Queries) -> np.ndarray:
        """Counts the events that the first end of each of the test's queries may read."""
        history = self._store.history(SPLITS[queries.histories[0]])
        past = past_of(queries.cutoffs, self._settings, self._store.meta)
        return visible_degree(history, queries.ends[:, 0], past).astype(np.int64)

    def reduce_outputs(self, outputs: Tensor) -> Tensor:
        """Shrinks each row to what scoring and prediction need, in float32 on the device."""
        return outputs

    @abstractmethod
    def scored_rows(self, split: str) -> np.ndarray:
        """Returns the sorted rows whose outputs the `valid` or `test` score needs."""

    @abstractmethod
    def score(self, split: str, reduced_outputs: np.ndarray) -> float:
        """Scores a split, from the rows of the split's `scored_rows`."""

    @abstractmethod
    def test(self, reduced_outputs: np.ndarray) -> ResampledScore:
        """Scores the test split as `score` does, and also its resamples."""

    def fit_thresholds(self, reduced_outputs: np.ndarray) -> list[float] | None:
        """Fits decision thresholds, if any, to the rows of the validation's `scored_rows`."""
        return None

    @abstractmethod
    def predicted_rows(self) -> np.ndarray:
        """Returns the sorted rows whose outputs the evaluate stage needs."""

    @abstractmethod
    def predictions(self, rows: np.ndarray, reduced_outputs: np.ndarray) -> Iterator[pa.Table]:
        """Yields the table of predictions in blocks, with the user's own node ids and labels.

        `rows` is sorted, and `reduced_outputs` has the outputs of each.
        """

    @abstractmethod
    def diagnose(self, reduced_outputs: np.ndarray) -> Diagnostics:
        """Builds the diagnostic tables, from the rows of the test split's `scored_rows`."""

    def hidden_problems(self, reduced_outputs: np.ndarray) -> list[str]:
        """Returns warnings of what the score would hide, from the rows of `predicted_rows`."""
        return []
