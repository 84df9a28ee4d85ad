"""Vertices as a caller names them."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor


def checked_ids(given: Tensor | np.ndarray | Sequence[int], num_nodes: int) -> np.ndarray:
    nodes = given.cpu().numpy() if isinstance(given, Tensor) else np.asarray(given)
    if nodes.dtype == bool and nodes.shape == (num_nodes,):
        return np.flatnonzero(nodes)
    if nodes.ndim != 1 or (len(nodes) and nodes.dtype.kind not in "iu"):
        raise TypeError(f"train_nodes must be a list of ids, or a mask of length {num_nodes}")
    if len(outside := nodes[(nodes < 0) | (nodes >= num_nodes)]):
        raise IndexError(f"train_nodes names {outside[0]}, but the graph has {num_nodes} vertices")
    if len(np.unique(nodes)) != len(nodes):
        fix = (
            ".bool() if it is a mask"
            if len(nodes) == num_nodes and nodes.max() <= 1
            else ".unique()"
        )
        raise ValueError(f"train_nodes names a vertex twice; use {fix}")
    return nodes
