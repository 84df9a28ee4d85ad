"""The margin is how far test scores may differ by chance: about twice their standard error."""

import numpy as np

from hubwarp.config.tasks import kind_of_metric
from hubwarp.store.store import GraphStore
from hubwarp.tasks.task import Metric

_BY_CLASS = ("macro_f1", "roc_auc", "average_precision")
_MEANS_OF_RANKS = ("mrr", "recall@K", "ndcg@K")


def margin(score: float, metric: Metric, store: GraphStore, tested: int) -> float:
    if not metric.higher_is_better:  # The score is an error, in the labels' units.
        return score / tested**0.5
    # The formula takes the largest variance that values between 0 and 1 can have.
    if kind_of_metric(metric.name) in _MEANS_OF_RANKS:
        return 2 * (score * (1 - score) / tested) ** 0.5
    if metric.name in _BY_CLASS and not store.meta.links:
        return min(tested, _balanced_count(store)) ** -0.5
    return tested**-0.5


def _balanced_count(store: GraphStore) -> float:
    """Returns the size of a balanced test set whose mean over the classes would be as steady."""
    labels = store.labels[store.nodes_in("test")]
    if store.multilabel:
        counts = np.concatenate([(labels == answer).sum(axis=0) for answer in (0, 1)])
    else:
        counts = np.bincount(labels)
    counts = counts[counts > 0]
    return float(len(counts) ** 2 / (1 / counts).sum())
