"""A graph as plain arrays in one `.npz` file."""

import re
from collections.abc import Iterator

import numpy as np

from hubwarp.datasets.archives import NpzArchive, NpzArray
from hubwarp.datasets.raw import RawGraph
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

_LIKE_A_SPLIT = re.compile("train|split", re.IGNORECASE)
_MASKS = {
    "train": ("train_mask", "train_masks"),
    "valid": ("val_mask", "val_masks", "valid_mask", "valid_masks"),
    "test": ("test_mask", "test_masks"),
}


def read_npz(archive: NpzArchive, fold: int, *, with_splits: bool) -> RawGraph:
    features = archive.require("x", "features", "node_features", ndim=2)
    labels = archive.require("y", "labels", "node_labels").read()
    pairs = archive.require("edge_index", "edges", ndim=2)
    edges, weights = edge_blocks(pairs), archive.find("edge_weight", "edge_weights")
    if weights and weights.shape != (count := pairs.shape[0] * pairs.shape[1] // 2,):
        raise HubwarpError(f"'{weights.name}' has shape {weights.shape}, but needs ({count},)")
    splits = None
    if with_splits and any(archive.find(*names) for names in _MASKS.values()):
        splits = {
            split: _masked_nodes(archive.require(*names), len(labels), fold)
            for split, names in _MASKS.items()
        }
    elif with_splits and (named := [n for n in archive.unused if _LIKE_A_SPLIT.search(n)]):
        raise HubwarpError(
            f"'{named[0]}' looks like a split, but only train_mask, val_mask and test_mask are "
            "read; save those, or set `split` to draw a new one"
        )
    if splits is None and fold > 0:
        raise HubwarpError(f"`fold` is {fold}, but no masks are read; remove it")
    if archive.unused:
        log.info("arrays that are not used: %s", ", ".join(archive.unused))
    values = weights.read() if weights else None
    return RawGraph(edges, features.blocks(0), features.shape[1], labels, splits, values)


def edge_blocks(edges: NpzArray) -> Iterator[np.ndarray]:
    """Takes [2, edges] or [edges, 2]. The name settles it where both fit."""
    if 2 not in edges.shape:
        raise HubwarpError(f"'{edges.name}' has shape {edges.shape}; use [2, edges] or [edges, 2]")
    in_columns = edges.name == "edge_index" if edges.shape == (2, 2) else edges.shape[0] == 2
    return (block.T for block in edges.blocks(1 if in_columns else 0))


def _masked_nodes(array: NpzArray, num_nodes: int, fold: int) -> np.ndarray:
    masks = np.atleast_2d(array.read())
    if masks.shape[-1] != num_nodes:
        masks = masks.T
    if masks.ndim != 2 or masks.shape[1] != num_nodes or not np.isin(masks, (0, 1)).all():
        raise HubwarpError(f"'{array.name}' must hold true or false for each of {num_nodes} nodes")
    if fold >= len(masks):
        raise HubwarpError(f"`fold` is {fold}, but '{array.name}' has folds 0 to {len(masks) - 1}")
    return np.flatnonzero(masks[fold])
