"""Node classification predicts one class for each node, or several labels of yes or no."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from hubwarp.config.settings import TrainSettings
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.arrays import row_blocks
from hubwarp.store.store import SPLITS, GraphStore, has_label
from hubwarp.tasks import diagnostics
from hubwarp.tasks.diagnostics import Diagnostics
from hubwarp.tasks.metrics import (
    RANKING,
    best_threshold,
    check_finite,
    log_probabilities,
    questions,
    score,
    score_classes,
)
from hubwarp.tasks.node_tables import Columns, predicted_tables
from hubwarp.tasks.task import Metric, TaskBatch, Thresholds

_NO_LABEL = -1
_BETWEEN_LABELS = "|"


class Classification:
    """The outputs of this `Task` are logits.

    The loss is the cross entropy. For several labels, it is the mean of their binary cross
    entropies.
    """

    decoder = None
    scoring_bytes = 0

    def __init__(
        self, train: TrainSettings, store: GraphStore, device: torch.device, *, detailed: bool
    ) -> None:
        self._train = train
        self._store = store
        self._nodes_in = cache(store.nodes_in)
        self.width = len(store.classes)
        self.metric = Metric.chosen(train, store.meta)
        self._detailed = detailed or store.multilabel
        self._keeps_logits = self._detailed or self.width == 2 or self.metric.name in RANKING
        self._weights = None
        if train.class_weight == "balanced" and store.meta.counts.train and not detailed:
            weights = _balanced(self._labels_of("train"), self.width)
            self._weights = torch.from_numpy(weights).float().to(device)

    def check_trainable(self) -> None:
        store = self._store
        if not store.classes or not store.meta.counts.train:
            raise HubwarpError(
                f"{store.meta.name} has no labels to train on; give it some, set `task: links`, "
                "or stop at the target `partitions`"
            )

    def batch(self, seeds: np.ndarray, capacity: int, counters: Sequence[int] = ()) -> TaskBatch:
        store = self._store
        dtype = np.int8 if store.multilabel else np.int64
        labels = np.full((capacity, *store.labels.shape[1:]), _NO_LABEL, dtype)
        labels[: len(seeds)] = store.labels[seeds]
        return TaskBatch(seeds, {"labels": labels})

    def loss(self, outputs: Tensor, fields: Mapping[str, Tensor]) -> Tensor:
        labels = fields["labels"][: len(outputs)]
        smoothing = self._train.label_smoothing
        if not self._store.multilabel:
            losses = cross_entropy(
                outputs,
                labels,
                self._weights,
                ignore_index=_NO_LABEL,
                reduction="none",  # On a GPU, torch's own sum takes a single block of threads.
                label_smoothing=smoothing,
            )
            return losses.sum()
        weight = (labels >= 0).float()
        answers = (labels > 0).float()
        if self._weights is not None:
            weight *= torch.where(labels > 0, self._weights[1], self._weights[0])
        if smoothing:
            answers = answers * (1 - smoothing) + smoothing / 2
        total = binary_cross_entropy_with_logits(outputs, answers, weight, reduction="sum")
        return total / self.width

    def reduce_outputs(self, outputs: Tensor) -> Tensor:
        """Returns the logits, or if nothing reads them, the likeliest class and its probability."""
        if self._keeps_logits:
            return outputs
        chance, likeliest = outputs.softmax(dim=1).max(dim=1)
        return torch.stack([likeliest.float(), chance], dim=1)

    def labelled_nodes(self) -> np.ndarray:
        return np.flatnonzero(has_label(self._store.labels)).astype(np.int32)

    def scored_nodes(self, split: str) -> np.ndarray:
        return self._nodes_in(split)

    def score(self, split: str, reduced_outputs: np.ndarray) -> float:
        """Scores a split.

        With two classes, `average_precision` is computed for the `positive` class, or if none is
        named, for the rarer class.
        """
        meta = self._store.meta
        metric = self.metric.name
        labels = self._labels_of(split)
        check_finite(reduced_outputs)
        if split == "test" and meta.ogb_name and metric == meta.metric:
            found = (
                reduced_outputs if meta.multilabel else self._decide(reduced_outputs, None)[:, None]
            )
            return _ogb_score(meta.ogb_name, labels, found)
        return self._score(labels, reduced_outputs)

    def _score(self, labels: np.ndarray, reduced_outputs: np.ndarray) -> float:
        meta = self._store.meta
        metric = self.metric.name
        if not self._keeps_logits:
            return score_classes(metric, labels, self._decide(reduced_outputs, None))
        unnamed = self.width == 2 and not (meta.multilabel or meta.positive)
        if metric == "average_precision" and unnamed and self._labels_of("train").mean() > 0.5:
            return score(metric, 1 - labels, reduced_outputs[:, ::-1])
        return score(metric, labels, reduced_outputs)

    def fit_thresholds(self, reduced_outputs: np.ndarray) -> Thresholds:
        """Fits thresholds if a label is rare: one for two classes, or one for each label.

        There are no thresholds with class weights, which have moved the odds already, nor with a
        metric that scores the likeliest class.
        """
        yes_or_no = self._store.multilabel or self.width == 2
        if not yes_or_no or self._weights is not None or self.metric.name not in RANKING:
            return None
        found = [
            best_threshold(*each) for each in questions(self._labels_of("valid"), reduced_outputs)
        ]
        return found if any(found) else None

    def predictions(
        self, nodes: np.ndarray, reduced_outputs: np.ndarray, thresholds: Thresholds
    ) -> Iterator[pa.Table]:
        return predicted_tables(
            self._store, nodes, reduced_outputs, partial(self._columns, thresholds=thresholds)
        )

    def _columns(
        self, nodes: np.ndarray, reduced_outputs: np.ndarray, thresholds: Thresholds
    ) -> Columns:
        """Builds the columns. If detailed or multilabel, each class gets a probability column."""
        store = self._store
        chosen = self._decide(reduced_outputs, thresholds)
        labels = store.labels[nodes]
        if store.multilabel:
            names = np.array(store.classes, object)
            log_chances = -np.logaddexp(0, -reduced_outputs.astype(np.float64))
            named, known = (
                pa.array([_BETWEEN_LABELS.join(names[row]) for row in rows], pa.string())
                for rows in (chosen, labels > 0)
            )
            chance = np.exp(
                np.where(chosen, log_chances, log_chances - reduced_outputs).sum(axis=1)
            )
        else:
            named = pa.DictionaryArray.from_arrays(chosen, store.classes)
            chance = reduced_outputs[:, -1]
            known = pa.DictionaryArray.from_arrays(labels, store.classes, mask=labels < 0)
            if self._keeps_logits:
                log_chances = log_probabilities(reduced_outputs)
                chance = np.exp(log_chances[np.arange(len(log_chances)), chosen])
        table = {
            "prediction": named,
            "probability": pa.array(chance.astype(np.float32)),
            "split": pa.DictionaryArray.from_arrays(store.split[nodes], list(SPLITS)),
        }
        if self._detailed:
            for name, column in zip(store.classes, log_chances.T, strict=True):
                table[f"probability_{name}"] = pa.array(np.exp(column).astype(np.float32))
        return table | {"label": known}

    def diagnose(self, reduced_outputs: np.ndarray, thresholds: Thresholds) -> Diagnostics:
        """Builds the diagnostic tables.

        The curves pool the answers of all labels. With two classes, the curves describe the
        `positive` class, or if none is named, the rarer class.
        """
        store = self._store
        rows = diagnostics.some_rows(len(reduced_outputs))
        nodes = self._nodes_in("test")[rows]
        reduced_outputs = reduced_outputs[rows]
        labels = store.labels[nodes]
        chosen = self._decide(reduced_outputs, thresholds)
        if store.multilabel:
            yes = labels == 1
            said = chosen & (labels >= 0)
            counts = [each.sum(axis=0) for each in (yes & said, yes, said)]
            happened = yes[labels >= 0]
            odds = reduced_outputs[labels >= 0]
            chance = np.exp(-np.logaddexp(0, -odds))
            found = diagnostics.threshold_curve(happened, chance)
        else:
            counts = [
                np.bincount(each, minlength=self.width)
                for each in (labels[labels == chosen], labels, chosen)
            ]
            cells, sizes = np.unique(
                labels.astype(np.int64) * self.width + chosen, return_counts=True
            )
            true, predicted = np.array(store.classes, object)[
                np.stack(np.divmod(cells, self.width))
            ]
            found = {"confusion": diagnostics.table(label=true, prediction=predicted, count=sizes)}
            chances = (
                np.exp(log_probabilities(reduced_outputs))
                if self._keeps_logits
                else reduced_outputs[:, 1:]
            )
            happened = labels == chosen
            chance = chances.max(axis=1)
            if self.width == 2:
                positive = int(store.meta.positive or self._labels_of("train").mean() <= 0.5)
                happened = labels == positive
                chance = chances[:, positive]
                found |= diagnostics.threshold_curve(happened, chance)
        degree = store.csr.in_degree_of(nodes)
        return found | {
            "by_class": diagnostics.by_class(store.classes, *counts),
            "calibration": diagnostics.calibration(chance, happened),
            "by_degree": diagnostics.by_degree(
                degree, lambda at: self._score(labels[at], reduced_outputs[at])
            ),
        }

    def review(self, reduced_outputs: np.ndarray, thresholds: Thresholds) -> None:
        store = self._store
        if store.multilabel:
            return
        missed = np.zeros(self.width, bool)
        missed[self._labels_of("train")] = True
        for block in row_blocks(len(reduced_outputs), reduced_outputs[0].nbytes):
            missed[self._decide(reduced_outputs[block], thresholds)] = False
        if missed.any():
            log.warning(
                "no node of %s is predicted as '%s'%s; train longer, or set train.class_weight to "
                "balanced",
                store.meta.name,
                store.classes[missed.argmax()],
                f" or as {missed.sum() - 1} more classes" if missed.sum() > 1 else "",
            )

    def _labels_of(self, split: str) -> np.ndarray:
        return self._store.labels[self._nodes_in(split)]

    def _decide(self, reduced_outputs: np.ndarray, thresholds: Thresholds) -> np.ndarray:
        """Returns each node's predicted class, or for several labels, bool [nodes, labels]."""
        if not self._keeps_logits:
            return reduced_outputs[:, 0].astype(np.int64)
        if self._store.multilabel:
            return reduced_outputs > np.array(thresholds or 0.0)
        if thresholds:
            log_odds = reduced_outputs[:, 1] - reduced_outputs[:, 0]
            return (log_odds > np.array(thresholds)).astype(np.int64)
        return reduced_outputs.argmax(axis=1)


def _ogb_score(name: str, labels: np.ndarray, found: np.ndarray) -> float:
    sys.modules.setdefault("outdated", None)  # type: ignore[arg-type]  # No online version check.
    from ogb.nodeproppred import Evaluator

    known = np.where(labels >= 0, labels, np.nan) if labels.ndim == 2 else labels[:, None]
    (value,) = Evaluator(name).eval({"y_true": known, "y_pred": found}).values()
    return float(value)


def _balanced(labels: np.ndarray, classes: int) -> np.ndarray:
    """Returns weights that are equal in total for each trained class, and 1 on average.

    The average is over the training nodes. The shape is [classes], or [2, labels] for the no and
    the yes of several labels.
    """
    if labels.ndim == 2:
        counts = np.stack([(labels == value).sum(axis=0) for value in (0, 1)])
    else:
        counts = np.bincount(labels, minlength=classes)
    return counts.sum(axis=0) / np.count_nonzero(counts, axis=0).clip(min=1) / counts.clip(min=1)
