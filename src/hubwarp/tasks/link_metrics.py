"""The scores of held-out links against their negatives. Ties are treated as ogb treats them."""

import numpy as np


def roc_auc(links: np.ndarray, negatives: np.ndarray) -> float:
    """The chance that a link scores above a negative, with a tie as half."""
    return float(1 - beaten_by(np.sort(links), negatives).mean() / len(negatives))


def hits(links: np.ndarray, negatives: np.ndarray, cut_off: int) -> float:
    """The share of the links above the K-th highest negative; 1 if there are fewer than K."""
    if len(negatives) < cut_off:
        return 1.0
    return float(np.mean(links > np.partition(negatives, -cut_off)[-cut_off]))


def mrr(links: np.ndarray, negatives: np.ndarray) -> float:
    """The mean of 1 / a link's rank: among all negatives, or among its own row of them."""
    return float(np.mean(1 / (1 + beaten_by(links, negatives))))


def beaten_by(links: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """How many negatives score above each link, with a tie as half."""
    if negatives.ndim == 2:
        own = links[:, None]
        return ((negatives > own).sum(axis=1) + (negatives >= own).sum(axis=1)) / 2
    ordered = np.sort(negatives)
    return len(ordered) - (ordered.searchsorted(links) + ordered.searchsorted(links, "right")) / 2
