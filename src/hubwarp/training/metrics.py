"""Scores from 0 to 1, where higher is better."""

import numpy as np

from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.graph.store import GraphStore


def metric_of(settings: Settings, store: GraphStore) -> str:
    return store.meta["metric"] if settings.train.metric == "auto" else settings.train.metric


def log_probabilities(logits: np.ndarray) -> np.ndarray:
    """In float64, so that confident predictions still differ from each other."""
    shifted = logits.astype(np.float64) - logits.max(axis=1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def score(metric: str, labels: np.ndarray, logits: np.ndarray) -> float:
    """`roc_auc` of more than two classes is the mean of each one's against the rest."""
    if not np.isfinite(logits).all():
        raise HubwarpError("the model's output is not finite; lower train.lr, or set `normalize`")
    if metric == "accuracy":
        return float(np.mean(logits.argmax(axis=1) == labels))

    from sklearn.metrics import f1_score, roc_auc_score  # Slow to import, and seldom needed.

    if metric == "macro_f1":
        return float(f1_score(labels, logits.argmax(axis=1), average="macro"))
    present = np.unique(labels)
    if len(present) < 2:
        raise HubwarpError(
            "roc_auc needs two classes in each of valid and test, but one holds a single class; "
            "enlarge it with `split`, or set train.metric to accuracy"
        )
    if logits.shape[1] == 2:
        return float(roc_auc_score(labels, logits[:, 1] - logits[:, 0]))
    confidence = log_probabilities(logits)
    return float(np.mean([roc_auc_score(labels == c, confidence[:, c]) for c in present]))
