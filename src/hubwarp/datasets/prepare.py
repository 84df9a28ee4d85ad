"""Splitting the nodes and scaling the features."""

from collections.abc import Iterator

import numpy as np

from hubwarp.config.sources import Split
from hubwarp.datasets.raw import FeatureBlock
from hubwarp.datasets.rowfile import RowFile
from hubwarp.errors import HubwarpError
from hubwarp.graph.arrays import row_blocks


def stratified_split(labels: np.ndarray, split: Split) -> dict[str, np.ndarray]:
    """Gives each split its share of all labelled nodes, and within a node or two of each class."""
    rng = np.random.default_rng(split.seed)
    nodes = rng.permutation(np.flatnonzero(labels >= 0))
    nodes = nodes[np.argsort(labels[nodes], kind="stable")]
    sizes = np.bincount(labels[nodes])
    rank_in_class = np.arange(len(nodes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # Spread each class evenly along one line, and cut the line.
    position = (rank_in_class + 0.5) / np.repeat(sizes, sizes)
    nodes = nodes[np.argsort(position, kind="stable")]
    ends = np.rint(np.cumsum([split.train, split.valid, split.test]) * len(nodes)).astype(int)
    return dict(zip(("train", "valid", "test"), np.split(nodes, ends)[:3], strict=True))


def normalize_rows(block: FeatureBlock) -> FeatureBlock:
    if isinstance(block, np.ndarray):
        total = np.abs(block).sum(axis=1, keepdims=True, dtype=np.float64)
        return (block / np.where(total > 0, total, 1)).astype(np.float32)
    block = block.astype(np.float64)
    total = np.repeat(abs(block).sum(axis=1), np.diff(block.indptr))
    block.data /= np.where(total > 0, total, 1)
    return block.astype(np.float32)


def fit_scaling(features: np.ndarray | RowFile, train_nodes: np.ndarray) -> np.ndarray:
    """The mean and the deviation of each column over the training nodes."""
    trained = np.zeros(len(features), bool)
    trained[train_nodes] = True
    mean, squares = np.zeros((2, features.shape[1]))
    for block in _blocks(features):
        mean += features[block][trained[block]].sum(axis=0, dtype=np.float64)
    mean /= len(train_nodes)
    for block in _blocks(features):
        squares += np.square(features[block][trained[block]] - mean).sum(axis=0)
    deviation = np.sqrt(squares / len(train_nodes))
    deviation[deviation <= 1e-9 * np.abs(mean)] = 1  # A constant column is only centred.
    return np.stack([mean, deviation])


def apply_scaling(features: np.ndarray | RowFile, scaling: np.ndarray) -> None:
    mean, deviation = scaling
    for block in _blocks(features):
        scaled = (features[block] - mean) / deviation
        if np.abs(scaled).max() > np.finfo(np.float32).max:
            raise HubwarpError("a standardized feature overflows float32; clip the outliers first")
        features[block] = scaled


def _blocks(features: np.ndarray | RowFile) -> Iterator[slice]:
    return row_blocks(len(features), 8 * features.shape[1])
