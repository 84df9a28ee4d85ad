"""Where a yes begins, for answers so rare that the likelier one would never be given."""

import numpy as np

from hubwarp.config.settings import Settings
from hubwarp.graph.store import GraphStore
from hubwarp.tasks.metrics import RANKING, metric_of, questions

_RARE = 0.1


def fit_thresholds(
    settings: Settings, store: GraphStore, nodes: np.ndarray, logits: np.ndarray
) -> list[float] | None:
    """For two classes or each task: the log odds at which the rare answer's F1 on `nodes` is best.

    It is 0 where neither answer is rare. None stands for the likeliest class: always so with class
    weights, which have moved the odds already, and with a metric that scores that class.
    """
    yes_or_no = store.multilabel or len(store.classes) == 2
    weighted = settings.train.class_weight != "none"
    if not yes_or_no or weighted or metric_of(settings, store) not in RANKING:
        return None
    found = [_best_cut(*each) for each in questions(store.labels[nodes], logits)]
    return found if any(found) else None


def _best_cut(yes: np.ndarray, odds: np.ndarray) -> float:
    if 2 * yes.sum() > len(yes):
        return -_best_cut(~yes, -odds)
    if not 0 < yes.sum() < _RARE * len(yes):
        return 0.0
    order = np.argsort(-odds, kind="stable")
    falling = odds[order].astype(np.float64)
    f1 = yes[order].cumsum() / (yes.sum() + np.arange(1, len(yes) + 1))
    cuts = np.flatnonzero(falling[:-1] > falling[1:])  # Equal odds get equal answers.
    if len(cuts) == 0:
        return 0.0
    best = cuts[f1[cuts].argmax()]
    return float(falling[best : best + 2].mean())
