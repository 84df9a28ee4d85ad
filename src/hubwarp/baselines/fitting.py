"""This module fits and scores the baselines of classification and regression.

All of them estimate a matrix of targets: each class's or label's probability, or the standardized
numbers. They are fitted on training examples, and validation chooses their settings.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import numpy as np
import torch

from hubwarp.baselines.columns import SplitRows
from hubwarp.baselines.learners import Learner, boosted_trees, linear_model
from hubwarp.baselines.scores import Scores
from hubwarp.progress import progress
from hubwarp.runtime.allocator import reusing_freed_memory
from hubwarp.store.record import ExamplesRecord
from hubwarp.tasks.labelled import LabelledTask

_PENALTIES = (1000, 100, 10, 1, 0.1)
_ROUNDS = (25, 50, 100, 200, 400)
_LEAST_GAIN = 0.25
"""Trees stop growing when doubling them gains less than this share of the margin."""
_LEAST_CHANCE = 1e-12
_BY_CLASS = ("macro_f1", "roc_auc", "average_precision")

Estimate = Callable[[str], np.ndarray]
"""An estimate maps a held-out split's name to the estimated targets of the split's examples."""


class Fitting:
    """Fits models to the `trained` rows of a task's examples, and scores estimates."""

    def __init__(self, task: LabelledTask, record: ExamplesRecord, trained: np.ndarray) -> None:
        self._task = task
        self._is_numbers = record.measures is not None
        self._is_classes = not (self._is_numbers or record.multilabel)
        self.targets = self._targets_of(trained)
        known = np.ma.masked_invalid(self.targets)
        self.prior = known.mean(axis=0, dtype=np.float64).filled(0)
        self._losses = ["squared_error" if self._is_numbers else "log_loss"]
        if task.metric.name == "mae":
            self.prior = np.ma.median(known, axis=0).filled(0).astype(np.float64)
            self._losses.append("absolute_error")

    def constant(self) -> Scores:
        valid = self._score(self._constant("valid"))
        return Scores("constant", valid, self._task.test(self._reduced(self._constant("test"))))

    def linear(self, rows: SplitRows) -> Iterator[Estimate]:
        """Yields the fit with each loss and penalty."""
        for loss in self._losses:
            learner = self._learner(linear_model(loss, len(self.targets)))
            for penalty in _PENALTIES:
                if self._is_numbers:
                    learner.fit(rows["train"], alpha=penalty)
                else:
                    learner.fit(rows["train"], C=1 / penalty)
                yield partial(_estimate, learner, rows)

    def trees(self, rows: SplitRows) -> Iterator[Estimate]:
        """Yields the fit with each loss and ever more trees, for as long as validation gains."""
        metric = self._task.metric
        for loss in self._losses:
            learner = self._learner(boosted_trees(loss, *rows["train"].shape))
            needed = None
            for rounds in _ROUNDS:
                with reusing_freed_memory():  # Each leaf allocates its histograms.
                    learner.fit(rows["train"], max_iter=rounds)
                estimate = cache(partial(_estimate, learner, rows))
                yield estimate
                score = self._score(estimate("valid"))
                if not metric.improves(score, needed):
                    break
                gain = _LEAST_GAIN * rough_margin(score, self._task)
                needed = score + gain if metric.higher_is_better else score - gain

    def best(self, name: str, estimates: Iterable[Estimate]) -> Scores:
        """Returns the scores of the estimate that validates best.

        Each estimate is valid only until the next one is yielded.

        A network may weigh rare classes up to raise its macro F1, so the baselines may do so too.
        """
        metric = self._task.metric
        balances = (0, 0.5, 1) if metric.name == "macro_f1" else (0,)
        best = None
        with progress(name, None, "fits") as advance:
            for estimate in estimates:
                valid = estimate("valid")
                for balance in balances:
                    score = self._score(valid, balance)
                    if metric.improves(score, best):
                        best = score
                        tested = self._reduced(estimate("test"), balance)
                advance(1)
        assert best is not None
        return Scores(name, best, self._task.test(tested))

    def _score(self, valid: np.ndarray, balance: float = 0) -> float:
        return self._task.score("valid", self._reduced(valid, balance))

    def _reduced(self, estimate: np.ndarray, balance: float = 0) -> np.ndarray:
        """Returns what the task scores. With a `balance` of 1, classes count as equally common."""
        outputs = self._as_outputs(estimate) - balance * self._as_outputs(self.prior)
        return self._task.reduce_outputs(outputs.float()).numpy()

    def _as_outputs(self, estimate: np.ndarray) -> torch.Tensor:
        """Turns probabilities into logits, as a network gives them."""
        outputs = torch.from_numpy(estimate)
        if self._is_numbers:
            return outputs
        if self._is_classes:
            return outputs.clamp(min=_LEAST_CHANCE).log()
        return outputs.logit(_LEAST_CHANCE)

    def _learner(self, model: object) -> Learner:
        return Learner(model, self.targets, self.prior, classes=self._is_classes)

    def _targets_of(self, rows: np.ndarray) -> np.ndarray:
        """Returns the targets as the network trains on them, with NaN where a label is missing."""
        labels = self._task.training_labels(rows, len(rows))
        if self._is_classes:
            return (labels[:, None] == np.arange(self._task.width)).astype(np.float32)
        return labels if self._is_numbers else np.where(labels < 0, np.nan, labels)

    def _constant(self, split: str) -> np.ndarray:
        return np.tile(self.prior, (len(self._task.rows_in[split]), 1))


def _estimate(learner: Learner, rows: SplitRows, split: str) -> np.ndarray:
    return learner.estimate(rows[split])


def rough_margin(score: float, task: LabelledTask) -> float:
    """Returns about twice the standard error of a validation score, by a formula."""
    examples = len(task.rows_in["valid"])
    metric = task.metric
    if not metric.higher_is_better:  # The score is an error, in the labels' units.
        return score / examples**0.5
    if metric.name in _BY_CLASS:
        return min(examples, _balanced_count(task)) ** -0.5
    return examples**-0.5


def _balanced_count(task: LabelledTask) -> float:
    """Returns the size of a balanced validation set whose mean over classes is as steady."""
    labels = task.examples.labels[task.rows_in["valid"]]
    if labels.ndim == 2:
        counts = np.concatenate([(labels == answer).sum(axis=0) for answer in (0, 1)])
    else:
        counts = np.bincount(labels)
    counts = counts[counts > 0]
    return float(len(counts) ** 2 / (1 / counts).sum())
