"""A policy for `cache.policy`: `examples/own_policy.py:by_walks`."""

import numpy as np
from scipy.sparse import csr_array


def by_walks(
    adjacency: csr_array, train_nodes: np.ndarray, fanouts: list[int], batch_size: int
) -> np.ndarray:
    """How often random walks from the training nodes pass each node."""
    visits = np.zeros(adjacency.shape[0])
    visits[train_nodes] = 1
    for _ in fanouts:
        visits += adjacency.T @ (visits / adjacency.sum(axis=1).clip(min=1))
    return visits
