"""Node regression predicts one or several numbers for each node. Some labels may be missing."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import huber_loss, l1_loss, mse_loss

from hubwarp.config.settings import TrainSettings
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.store import SPLITS, GraphStore, has_label
from hubwarp.tasks import diagnostics
from hubwarp.tasks.diagnostics import Diagnostics
from hubwarp.tasks.metrics import check_finite
from hubwarp.tasks.node_tables import Columns, predicted_tables
from hubwarp.tasks.task import Metric, TaskBatch, Thresholds

_MOST_RESIDUALS = 2000


class Regression:
    """The outputs of this `Task` estimate the transformed and standardized labels.

    Scores are computed on the transformed labels, and are means over the targets. Predictions are
    in the user's units.
    """

    decoder = None
    scoring_bytes = 0

    def __init__(self, train: TrainSettings, store: GraphStore) -> None:
        measures = store.meta.measures
        assert measures is not None
        self._store = store
        self._nodes_in = cache(store.nodes_in)
        self._loss = train.loss
        self._mean, self._deviation = np.array([measures.mean, measures.deviation])
        self._log_transformed = measures.transform == "log"
        self.width = len(store.classes)
        self.metric = Metric.chosen(train, store.meta)

    def check_trainable(self) -> None:
        if not self._store.meta.counts.train:
            raise HubwarpError(f"{self._store.meta.name} has no labels to train on; give it some")

    def batch(self, seeds: np.ndarray, capacity: int, counters: Sequence[int] = ()) -> TaskBatch:
        labels = np.full((capacity, self.width), np.nan, np.float32)
        labels[: len(seeds)] = (self._transformed(seeds) - self._mean) / self._deviation
        return TaskBatch(seeds, {"labels": labels})

    def loss(self, outputs: Tensor, fields: Mapping[str, Tensor]) -> Tensor:
        labels = fields["labels"][: len(outputs)]
        errors = (outputs - labels.nan_to_num()).masked_fill(labels.isnan(), 0)
        zeros = torch.zeros_like(errors)
        if self._loss == "huber":
            return huber_loss(errors, zeros, reduction="sum") / self.width
        measure = l1_loss if self._loss == "absolute" else mse_loss
        return measure(errors, zeros, reduction="sum") / self.width

    def reduce_outputs(self, outputs: Tensor) -> Tensor:
        return outputs

    def labelled_nodes(self) -> np.ndarray:
        return np.flatnonzero(has_label(self._store.labels)).astype(np.int32)

    def scored_nodes(self, split: str) -> np.ndarray:
        return self._nodes_in(split)

    def score(self, split: str, reduced_outputs: np.ndarray) -> float:
        check_finite(reduced_outputs)
        return self._score(split, self._nodes_in(split), reduced_outputs)

    def _score(self, split: str, nodes: np.ndarray, reduced_outputs: np.ndarray) -> float:
        labels = self._transformed(nodes)
        scores = []
        for wanted, found in zip(labels.T, self._unscaled(reduced_outputs).T, strict=True):
            known = ~np.isnan(wanted)
            errors = (found - wanted)[known]
            wanted = wanted[known]
            if len(errors) == 0:
                continue
            if self.metric.name == "r2":
                if np.ptp(wanted):
                    scores.append(1 - np.mean(errors**2) / wanted.var())
            elif self.metric.name == "mae":
                scores.append(np.abs(errors).mean())
            else:
                scores.append(np.sqrt(np.mean(errors**2)))
        if not scores:
            raise HubwarpError(
                f"r2 needs different labels in {split}, but they are all equal; enlarge it with "
                "`split`, or set train.metric to rmse"
            )
        return float(np.mean(scores))

    def fit_thresholds(self, reduced_outputs: np.ndarray) -> Thresholds:
        return None

    def predictions(
        self, nodes: np.ndarray, reduced_outputs: np.ndarray, thresholds: Thresholds
    ) -> Iterator[pa.Table]:
        return predicted_tables(self._store, nodes, reduced_outputs, self._columns)

    def _columns(self, nodes: np.ndarray, reduced_outputs: np.ndarray) -> Columns:
        """Builds the columns.

        With several targets, they are named `prediction_<target>` and `label_<target>`.
        """
        store = self._store
        found = self._unscaled(reduced_outputs)

        def named(stem: str, values: np.ndarray) -> dict[str, pa.Array]:
            names = [f"{stem}_{name}" for name in store.classes] if self.width > 1 else [stem]
            columns = (pa.array(each, from_pandas=True) for each in values.T)  # NaN is left empty.
            return dict(zip(names, columns, strict=True))

        with np.errstate(over="ignore"):
            found = np.expm1(found) if self._log_transformed else found
        if infinite := np.count_nonzero(np.isinf(found)):
            log.warning(
                "%d predictions are infinite, as their logarithms are far too large; set the data "
                "set's `normalize`",
                infinite,
            )
        return {
            **named("prediction", found),
            "split": pa.DictionaryArray.from_arrays(store.split[nodes], list(SPLITS)),
            **named("label", store.labels[nodes]),
        }

    def diagnose(self, reduced_outputs: np.ndarray, thresholds: Thresholds) -> Diagnostics:
        nodes = self._nodes_in("test")
        shown = diagnostics.some_rows(len(reduced_outputs), _MOST_RESIDUALS)
        found = self._unscaled(reduced_outputs[shown])
        errors = self._transformed(nodes[shown]) - found
        targets, rows = np.nonzero(~np.isnan(errors.T))
        residuals = diagnostics.table(
            target=np.array(self._store.classes, object)[targets],
            predicted=found[rows, targets],
            residual=errors[rows, targets],
            logarithm=[self._log_transformed] * len(rows),
        )
        degree = self._store.csr.in_degree_of(nodes)
        by_degree = diagnostics.by_degree(
            degree, lambda at: self._score("test", nodes[at], reduced_outputs[at])
        )
        return {"residuals": residuals, "by_degree": by_degree}

    def review(self, reduced_outputs: np.ndarray, thresholds: Thresholds) -> None:
        """Regression has no further warnings."""

    def _transformed(self, nodes: np.ndarray) -> np.ndarray:
        labels = self._store.labels[nodes]
        return np.log1p(labels) if self._log_transformed else labels

    def _unscaled(self, outputs: np.ndarray) -> np.ndarray:
        return outputs * self._deviation + self._mean
