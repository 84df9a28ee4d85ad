"""This module holds a baseline's scores, and how far test scores may differ by chance."""

from typing import NamedTuple

import numpy as np

from hubwarp.config.tasks import kind_of_metric
from hubwarp.tasks.labelled import LabelledTask
from hubwarp.tasks.task import Task

_BY_CLASS = ("macro_f1", "roc_auc", "average_precision")
_MEANS_OF_RANKS = ("mrr", "recall@K", "ndcg@K")


class Scores(NamedTuple):
    """Holds a baseline's name, and its scores on the held-out splits."""

    baseline: str
    valid: float
    test: float


def margin(score: float, task: Task, tested: int) -> float:
    """Returns about twice the standard error of a score on `tested` examples."""
    metric = task.metric
    if not metric.higher_is_better:  # The score is an error, in the labels' units.
        return score / tested**0.5
    # The formula takes the largest variance that values between 0 and 1 can have.
    if kind_of_metric(metric.name) in _MEANS_OF_RANKS:
        return 2 * (score * (1 - score) / tested) ** 0.5
    if metric.name in _BY_CLASS and isinstance(task, LabelledTask):
        return min(tested, _balanced_count(task)) ** -0.5
    return tested**-0.5


def _balanced_count(task: LabelledTask) -> float:
    """Returns the size of a balanced test set whose mean over the classes would be as steady."""
    labels = task.examples.labels[task.rows_in["test"]]
    if labels.ndim == 2:
        counts = np.concatenate([(labels == answer).sum(axis=0) for answer in (0, 1)])
    else:
        counts = np.bincount(labels)
    counts = counts[counts > 0]
    return float(len(counts) ** 2 / (1 / counts).sum())
