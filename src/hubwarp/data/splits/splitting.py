"""This module splits the nodes, stratified by class or ordered by time."""

from collections.abc import Iterable, Mapping

import numpy as np

from hubwarp.config.sources import Split
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

_NAMES = ("train", "valid", "test")


def stratified_split(labels: np.ndarray, split: Split) -> dict[str, np.ndarray]:
    """Gives each split its share of the labelled nodes, and of each class to a node or two."""
    rng = np.random.default_rng(split.seed)
    nodes = rng.permutation(np.flatnonzero(labels >= 0))
    nodes = nodes[np.argsort(labels[nodes], kind="stable")]
    sizes = np.bincount(labels[nodes])
    rank_in_class = np.arange(len(nodes)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    # Spread each class evenly along one line, and cut the line.
    position = (rank_in_class + 0.5) / np.repeat(sizes, sizes)
    nodes = nodes[np.argsort(position, kind="stable")]
    ends = np.rint(np.cumsum([split.train, split.valid, split.test]) * len(nodes)).astype(int)
    return dict(zip(_NAMES, np.split(nodes, ends)[:3], strict=True))


def with_validation(splits: Mapping[str, np.ndarray], labels: np.ndarray) -> dict[str, np.ndarray]:
    """Completes a split of train and test, by moving a fifth of the training nodes to valid."""
    train = splits["train"]
    drawn = stratified_split(labels[train], Split(train=0.8, valid=0.1, test=0.1))
    valid = train[np.concatenate([drawn["valid"], drawn["test"]])]
    log.warning(
        "the split has no validation nodes, so %s of its %s training nodes validate",
        *(f"{len(valid):,}", f"{len(train):,}"),
    )
    return {"train": train[drawn["train"]], "valid": valid, "test": splits["test"]}


def first_edge_times(edges: Iterable[np.ndarray], times: np.ndarray, nodes: int) -> np.ndarray:
    """Returns the time of each node's earliest edge, or NaN for a node without edges."""
    earliest = np.full(nodes, np.nan)
    first = 0
    for block in edges:
        known = block.min(axis=0) >= 0
        block_times = times[first : first + block.shape[1]]
        for ends in block:
            np.fmin.at(earliest, ends[known], block_times[known])
        first += block.shape[1]
    return earliest


def split_by_time(times: np.ndarray, labelled: np.ndarray, split: Split) -> dict[str, np.ndarray]:
    """Gives training the earliest nodes. Nodes of one time stay together, in the earlier split."""
    nodes = np.flatnonzero(labelled & ~np.isnan(times))
    if untimed := np.count_nonzero(labelled) - len(nodes):
        log.warning("%s labelled nodes have no time, and so are in no split", f"{untimed:,}")
    nodes = nodes[np.argsort(times[nodes], kind="stable")]
    ordered = np.append(-np.inf, times[nodes])
    ends = np.rint(np.cumsum([split.train, split.valid, split.test]) * len(nodes)).astype(int)
    parts = np.split(nodes, np.searchsorted(ordered[1:], ordered[ends], side="right"))
    splits = dict(zip(_NAMES, parts[:3], strict=True))
    if empty := [name for name, part in splits.items() if len(part) == 0]:
        raise HubwarpError(
            f"the {empty[0]} split is empty, as the {len(nodes):,} nodes to split have only "
            f"{len(np.unique(ordered)) - 1:,} different times",
            "change the shares, or remove `split.by`",
        )
    return splits
