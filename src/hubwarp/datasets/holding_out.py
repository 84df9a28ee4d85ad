"""Taking the links that validate and test out of a graph, before anything is made from its edges.

A pair of nodes is held out whole: with its reverse and all its repeats.
"""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hubwarp.config.sources import Dataset
from hubwarp.datasets.raw import RawGraph, checked_nodes, checked_weights
from hubwarp.errors import HubwarpError
from hubwarp.graph.arrays import row_blocks
from hubwarp.graph.links import negatives_of_each
from hubwarp.graph.store import HELD_OUT, LINK_ARRAYS
from hubwarp.progress import log

_NO_PAIR = -1


def hold_out(
    raw: RawGraph, dataset: Dataset, given: Mapping[str, np.ndarray]
) -> dict[str, np.ndarray]:
    """Leaves the graph its training links, and returns the `LINK_ARRAYS`.

    A split that is not `given` is drawn from the edges. These are held in memory meanwhile.
    """
    edges, directed = _all_edges(raw), dataset.source.directed
    keys, held = _keys(edges), _without_dropped(given)
    trains = np.ones(len(edges), bool)
    if fixed := [_keys(held[split]) for split in HELD_OUT if split in held]:
        trains = ~_among(keys, np.concatenate(fixed))
        if repeated := np.count_nonzero(~trains):
            log.warning("%s edges are held-out links too, and are left out", f"{repeated:,}")
        if len(fixed) == 2 and (both := np.count_nonzero(_among(*fixed))):
            log.warning("%s validation links are test links too", f"{both:,}")

    shares = dict(zip(HELD_OUT, dataset.link_shares(), strict=True))
    if shares := {split: share for split, share in shares.items() if split not in held}:
        rows = np.flatnonzero(trains & (keys != _NO_PAIR))
        if getattr(dataset.source.split, "by", None):
            assert raw.times is not None
            drawn, last_trained = _latest(keys[rows], raw.times[rows], shares)
            trains[rows] = raw.times[rows] <= last_trained  # Later repeats would add to a weight.
        else:
            drawn = _drawn(keys[rows], shares, getattr(dataset.source.split, "seed", 0))
        for split, chosen in drawn.items():
            trains[own := rows[_among(keys[rows], chosen)]] = False
            held[split] = edges[own[np.unique(_keys(edges[own], directed), return_index=True)[1]]]
    counts = {"train": int(np.count_nonzero(trains & (keys != _NO_PAIR)))}
    _check_filled(counts | {split: len(held[split]) for split in HELD_OUT}, dataset, given)
    _cancel_true_negatives(held, edges, directed)

    kept = edges[trains]
    raw.edges = (kept[block].T for block in row_blocks(len(kept), 32))
    raw.weights = None if raw.weights is None else checked_weights(raw.weights)[trains]
    raw.times = None if raw.times is None else raw.times[trains]
    return {name: held.get(name, edges[:0]) for name in LINK_ARRAYS}


def _all_edges(raw: RawGraph) -> np.ndarray:
    """int32 [edges, 2]. An end that `unknown_nodes` drops stays -1."""
    blocks, drops = [np.empty((0, 2), np.int32)], raw.reading.get("unknown_nodes") == "drop"
    for block in raw.edges:
        checked_nodes(block.clip(min=0) if drops else block, raw.num_nodes, "the edges")
        blocks.append(block.T.astype(np.int32))
    return np.concatenate(blocks)


def _keys(pairs: np.ndarray, directed: bool = False) -> np.ndarray:
    """A number for each pair. Loops, and pairs with a dropped end, get `_NO_PAIR`."""
    first, second = pairs.T
    if not directed:
        first, second = np.minimum(first, second), np.maximum(first, second)
    keys = first.astype(np.int64) << 32 | second
    keys[(first == second) | (first < 0) | (second < 0)] = _NO_PAIR
    return keys


def _distinct(keys: np.ndarray) -> np.ndarray:
    """As `np.unique`, whose hashing takes many times as long as this sort."""
    ordered = np.sort(keys)
    return ordered[np.diff(ordered, prepend=_NO_PAIR) != 0]


def _among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    return pc.is_in(pa.array(keys), pa.array(others)).to_numpy(zero_copy_only=False)


def _without_dropped(given: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A loop is no link. Where each link has negatives of its own, they go with it."""
    held = dict(given)
    for split in held.keys() & set(HELD_OUT):
        links, name = held[split], f"{split}_negatives"
        held[split] = links[kept := _keys(links) != _NO_PAIR]
        if name in held:
            each = negatives_of_each(links, held[name])
            negatives = held[name][kept.repeat(each) if each else held[name][:, 0] >= 0]
            held[name] = np.where(negatives < 0, negatives[:, :1], negatives)
    return held


def _drawn(keys: np.ndarray, shares: Mapping[str, float], seed: int) -> dict[str, np.ndarray]:
    """Each split's pairs. They do not depend on the order of the rows."""
    pairs = _distinct(keys)
    ends = np.rint(np.cumsum(list(shares.values())) * len(pairs)).astype(int)
    chosen = np.random.default_rng(seed).choice(pairs, min(ends[-1], len(pairs)), replace=False)
    return dict(zip(shares, np.split(chosen, ends[:-1]), strict=True))


def _latest(
    keys: np.ndarray, times: np.ndarray, shares: Mapping[str, float]
) -> tuple[dict[str, np.ndarray], float]:
    """Each split's pairs, by when they first occur, and the last time that trains.

    Pairs of one time stay together, in the earlier split.
    """
    order = np.argsort(times)
    pairs, first = np.unique(keys[order], return_index=True)
    began = times[order[first]]
    ends = np.cumsum([1 - sum(shares.values()), *shares.values()]) * len(pairs)
    cuts = np.append(-np.inf, np.sort(began))[np.rint(ends).astype(int).clip(0, len(pairs))]
    splits = zip(shares, pairwise(cuts), strict=True)
    return {split: pairs[(low < began) & (began <= high)] for split, (low, high) in splits}, cuts[0]


def _check_filled(
    counts: Mapping[str, int], dataset: Dataset, given: Mapping[str, np.ndarray]
) -> None:
    for split in (name for name, count in counts.items() if count == 0):
        fix = "give more edges, or set `split` to shares that fill it"
        if split in given or (split == "train" and given.keys() >= set(HELD_OUT)):
            fix = "it needs links between two different nodes that no other split has"
        elif getattr(dataset.source.split, "by", None):
            fix = "links of one time stay together, so change the shares, or remove `split.by`"
        sizes = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        raise HubwarpError(f"the {split} split has no links ({sizes}); {fix}")


def _cancel_true_negatives(held: dict[str, np.ndarray], edges: np.ndarray, directed: bool) -> None:
    """A negative that is a link becomes a loop, which keeps the others in their places."""
    for name in held.keys() - set(HELD_OUT):
        links = _keys(np.concatenate([edges, *(held[split] for split in HELD_OUT)]), directed)
        wrong = _among(_keys(held[name], directed), links[links != _NO_PAIR])
        held[name][wrong, 1] = held[name][wrong, 0]
        if wrong.any():
            log.warning("%s pairs of %s are links, and are left out", f"{wrong.sum():,}", name)
