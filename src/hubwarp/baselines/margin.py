"""How far a test score may lie from another by chance: about twice its standard error."""

import numpy as np

from hubwarp.config.tasks import kind_of_metric
from hubwarp.store.store import GraphStore
from hubwarp.tasks.task import Metric

_BY_CLASS = ("macro_f1", "roc_auc", "average_precision")
_MEANS_OF_RANKS = ("mrr", "recall@K", "ndcg@K")


def margin(score: float, metric: Metric, store: GraphStore, tested: int) -> float:
    if not metric.higher_is_better:  # An error, in the labels' units.
        return score / tested**0.5
    if kind_of_metric(metric.name) in _MEANS_OF_RANKS:  # The most that values of 0 to 1 can vary.
        return 2 * (score * (1 - score) / tested) ** 0.5
    if metric.name in _BY_CLASS and not store.meta.links:
        return min(tested, _balanced_count(store)) ** -0.5
    return tested**-0.5


def _balanced_count(store: GraphStore) -> float:
    """The nodes of equally common classes that would give as steady a mean over the classes."""
    labels = store.labels[store.nodes_in("test")]
    if store.multilabel:
        counts = np.concatenate([(labels == answer).sum(axis=0) for answer in (0, 1)])
    else:
        counts = np.bincount(labels)
    counts = counts[counts > 0]
    return float(len(counts) ** 2 / (1 / counts).sum())
