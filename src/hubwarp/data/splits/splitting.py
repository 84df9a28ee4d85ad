"""This module splits the nodes, stratified by class or ordered by time."""

from collections.abc import Iterable, Mapping

import numpy as np

from hubwarp.config.splits import Split
from hubwarp.data.raw import RawGraph, checked_nodes
from hubwarp.data.splits.examples import after_earlier_runs, all_learnt, as_ends
from hubwarp.data.splits.periods import at_times, check_periods, first_times, last_times
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.record import HELD_OUT, SPLITS, TRAIN, UNUSED

_NAMES = SPLITS[1:]


def split_nodes(raw: RawGraph, strata: np.ndarray, shares: Split | None) -> np.ndarray:
    """Returns each node's code in `SPLITS`. A node whose stratum is below 0 is in no split."""
    splits = raw.splits
    by_time = getattr(shares, "by", None) == "time"
    by_edges = by_time and raw.node_times is None and raw.labels is not None
    if by_edges and raw.times is not None:
        raw.edges = list(raw.edges)  # The edges are read again when they are stored.
        raw.node_times = first_edge_times(raw.edges, raw.times, raw.num_nodes)
    is_drawn = raw.node_times is None and (shares is not None or splits is None)
    if raw.node_times is not None:
        splits = split_by_time(raw.node_times, strata >= 0, shares or Split(), raw.dated)
    elif is_drawn or splits is None:
        splits = stratified_split(strata, shares or Split())
        if empty := [name for name, nodes in splits.items() if len(nodes) == 0]:
            raise HubwarpError(
                f"the {empty[0]} split is empty, as only {np.count_nonzero(strata >= 0)} nodes "
                "can be split; label more nodes, or set `split` to shares that fill it"
            )
    elif "valid" not in splits:
        splits = with_validation(splits, strata)
    codes = _encode_splits(splits, strata)
    if raw.earlier_splits:
        nodes = np.flatnonzero(codes)
        earlier = raw.earlier_splits.of(as_ends(nodes))
        codes[nodes] = after_earlier_runs(codes[nodes], earlier, is_drawn=is_drawn)
        if empty := [name for name in HELD_OUT if SPLITS.index(name) not in codes]:
            raise all_learnt(empty[0])
    return codes


def all_training(strata: np.ndarray) -> np.ndarray:
    """Returns the codes by which every example trains. A stratum below 0 is no example."""
    return np.where(strata >= 0, TRAIN, UNUSED).astype(np.int8)


def _encode_splits(splits: Mapping[str, np.ndarray], labels: np.ndarray) -> np.ndarray:
    """Returns each node's code in `SPLITS`. A node whose label is below 0 must be in no split."""
    codes = np.zeros(len(labels), np.int8)
    for name, given in splits.items():
        nodes = checked_nodes(given, len(labels), f"the {name} nodes")
        if len(nodes) == 0:
            raise HubwarpError(f"the {name} split is empty; set `split` to shares that fill it")
        twice = nodes[codes[nodes] != 0]
        if len(twice):
            raise HubwarpError(
                f"node {twice[0]} is in both {SPLITS[codes[twice[0]]]} and {name}; keep it in one"
            )
        unlabelled = nodes[labels[nodes] < 0]
        if len(unlabelled):
            raise HubwarpError(f"node {unlabelled[0]} is in {name} but has no label; take it out")
        codes[nodes] = SPLITS.index(name)
    return codes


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
        "the split has no validation, so %s of its %s training examples validate",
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


def split_by_time(
    times: np.ndarray, labelled: np.ndarray, split: Split, dated: bool = False
) -> dict[str, np.ndarray]:
    """Gives training the earliest nodes. Nodes of one time stay together, as in `last_times`."""
    nodes = np.flatnonzero(labelled & ~np.isnan(times))
    if untimed := np.count_nonzero(labelled) - len(nodes):
        log.warning("%s labelled nodes have no time, and so are in no split", f"{untimed:,}")
    nodes = nodes[np.argsort(times[nodes], kind="stable")]
    if (begins := first_times(times[nodes], split, dated)) is not None:
        codes = at_times(times[nodes], begins)
        check_periods(times[nodes], codes, split, dated)
        return {name: nodes[codes == SPLITS.index(name)] for name in _NAMES}
    ordered = times[nodes]
    cuts = last_times(ordered, np.cumsum([split.train, split.valid, split.test]))
    parts = np.split(nodes, ordered.searchsorted(cuts, "right"))
    splits = dict(zip(_NAMES, parts[:3], strict=True))
    if empty := [name for name, part in splits.items() if len(part) == 0]:
        raise HubwarpError(
            f"the {empty[0]} split is empty, as the {len(nodes):,} nodes to split have only "
            f"{len(np.unique(ordered)):,} different times",
            "give finer times, or remove `split` to draw one at random",
        )
    return splits
