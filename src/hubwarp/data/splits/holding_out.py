"""This module removes the held-out links from a graph, before anything is made from its edges.

A pair of nodes is held out whole: with its reverse and all its repeats.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hubwarp.config.dataset import Dataset
from hubwarp.data.raw import RawGraph, checked_nodes, checked_weights
from hubwarp.data.splits.examples import after_earlier_runs, all_learnt
from hubwarp.data.splits.link_files import given_links
from hubwarp.data.splits.periods import last_times
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.arrays import row_blocks
from hubwarp.store.links import LINK_ARRAYS, negatives_of_each
from hubwarp.store.record import HELD_OUT, SPLITS, TRAIN

_NO_PAIR = -1


def hold_out(raw: RawGraph, dataset: Dataset) -> dict[str, np.ndarray]:
    """Leaves only the training links in `raw`, and returns the `LINK_ARRAYS`.

    A split that no file gives, and that the edges' table does not mark, is drawn from the edges.
    All edges are held in memory meanwhile.
    """
    if dataset.by_time and raw.times is None:
        raise HubwarpError("a split of links by time needs their times", "set `edges.time`")
    given = given_links(dataset.source, raw)
    edges = all_edges(raw)
    if dataset.refit:
        # A link that only a file of held-out links lists has neither a weight nor a time.
        is_bare = raw.weights is None and raw.times is None
        listed = _without_dropped(given) if is_bare else {}
        links = [edges, *(listed[split] for split in HELD_OUT if split in listed)]
        raw.edges = [each.T for each in links]
        return dict.fromkeys(LINK_ARRAYS, edges[:0])
    directed = dataset.source.directed
    keys = pair_keys(edges)
    marked = np.zeros(len(edges), bool)
    if raw.edge_splits is not None:
        marked = raw.edge_splits > TRAIN
        given = _marked_links(edges, raw.edge_splits, directed)
    held = _without_dropped(_without_learnt(_without_tested(given), raw))
    trains = np.ones(len(edges), bool)
    if fixed := [pair_keys(held[split]) for split in HELD_OUT if split in held]:
        trains = ~among(keys, np.concatenate(fixed))
        if repeated := np.count_nonzero(~trains & ~marked):
            log.warning("%s edges are held-out links too, and are left out", f"{repeated:,}")

    shares = dict(zip(HELD_OUT, dataset.link_shares(), strict=True))
    if shares := {split: share for split, share in shares.items() if split not in held}:
        free = trains & (keys != _NO_PAIR)
        pair_of = np.unique(keys[free], return_inverse=True)[1]
        drawn = np.zeros(len(edges), np.int8)
        ends = np.cumsum([1 - sum(shares.values()), *shares.values()])
        if dataset.by_time:
            assert raw.times is not None
            drawn[free], last_trained = _by_time(pair_of, raw.times[free], ends)
            log.info("the links are split by time, and the latest are held out")
            trains &= ~free | (raw.times <= last_trained)  # Later repeats would add to a weight.
        else:
            drawn[free] = _at_random(pair_of, ends, getattr(dataset.source.split, "seed", 0))
        splits = np.array([TRAIN, *map(SPLITS.index, shares)], np.int8)[drawn]
        if raw.earlier_splits:
            # If one split is given, keeping the earlier splits could hold a link out twice.
            is_drawn = not dataset.by_time and len(shares) == len(HELD_OUT)
            earlier = raw.earlier_splits.of(edges[free])
            splits[free] = after_earlier_runs(splits[free], earlier, is_drawn=is_drawn)
        trains &= splits == TRAIN
        for split in shares:
            held[split] = _distinct(edges[splits == SPLITS.index(split)], directed)
            if raw.earlier_splits and len(held[split]) == 0:
                raise all_learnt(split)
    counts = {"train": int(np.count_nonzero(trains & (keys != _NO_PAIR)))}
    _check_filled(counts | {split: len(held[split]) for split in HELD_OUT}, dataset, given)
    _cancel_true_negatives(held, edges, directed)

    kept = edges[trains]
    others = [edges[~trains], *(given[split] for split in HELD_OUT if split in given)]
    held["unused"] = _in_no_split(np.concatenate(others), held, kept, directed)
    raw.edges = (kept[block].T for block in row_blocks(len(kept), 32))
    raw.weights = None if raw.weights is None else checked_weights(raw.weights)[trains]
    raw.times = None if raw.times is None else raw.times[trains]
    return {name: held.get(name, edges[:0]) for name in LINK_ARRAYS}


def _in_no_split(
    links: np.ndarray, held: Mapping[str, np.ndarray], trained: np.ndarray, directed: bool
) -> np.ndarray:
    """Returns the distinct `links` that are neither trained on nor scored.

    Such a link is the reverse of another split's link, or a link that an earlier run has learnt.
    """
    keys = pair_keys(links, directed)
    scored = pair_keys(np.concatenate([held[split] for split in HELD_OUT]), directed)
    links = _distinct(links[(keys != _NO_PAIR) & ~among(keys, scored)], directed)
    if len(links):  # Only the few remaining links are hashed, and not the training links.
        keys, trained_keys = pair_keys(links, directed), pair_keys(trained, directed)
        links = links[~among(keys, trained_keys[among(trained_keys, keys)])]
    return links.astype(np.int32)


def all_edges(raw: RawGraph) -> np.ndarray:
    """Returns all edges as int32 [edges, 2]. An end that `unknown_nodes` drops stays -1."""
    blocks = [np.empty((0, 2), np.int32)]
    drops = raw.reading.get("unknown_nodes") == "drop"
    for block in raw.edges:
        checked_nodes(block.clip(min=0) if drops else block, raw.num_nodes, "the edges")
        blocks.append(block.T.astype(np.int32))
    return np.concatenate(blocks)


def pair_keys(pairs: np.ndarray, directed: bool = False) -> np.ndarray:
    """Returns an int64 key for each pair. Loops, and pairs with a dropped end, get `_NO_PAIR`."""
    first, second = pairs.T
    if not directed:
        first, second = np.minimum(first, second), np.maximum(first, second)
    keys = first.astype(np.int64) << 32 | second
    keys[(first == second) | (first < 0) | (second < 0)] = _NO_PAIR
    return keys


def among(keys: np.ndarray, others: np.ndarray) -> np.ndarray:
    return pc.is_in(pa.array(keys), pa.array(others)).to_numpy(zero_copy_only=False)


def _distinct(pairs: np.ndarray, directed: bool) -> np.ndarray:
    return pairs[np.unique(pair_keys(pairs, directed), return_index=True)[1]]


def _marked_links(edges: np.ndarray, codes: np.ndarray, directed: bool) -> dict[str, np.ndarray]:
    rows = {split: codes == SPLITS.index(split) for split in HELD_OUT}
    return {split: _distinct(edges[own], directed) for split, own in rows.items() if own.any()}


def _without_tested(given: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
    """Turns each validation link that is a test link too into a loop, which is then dropped.

    The model would otherwise be chosen by a part of its test.
    """
    if not given.keys() >= set(HELD_OUT):
        return given
    valid = given["valid"]
    keys = pair_keys(valid)
    tested = among(keys, pair_keys(given["test"])) & (keys != _NO_PAIR)
    if tested.any():
        log.warning("%s validation links are test links too, and only test", f"{tested.sum():,}")
    return {**given, "valid": np.where(tested[:, None], valid[:, :1], valid)}


def _without_learnt(given: Mapping[str, np.ndarray], raw: RawGraph) -> Mapping[str, np.ndarray]:
    """Turns each held-out link that an earlier run has learnt into a loop, which is dropped."""
    if raw.earlier_splits is None:
        return given
    held = dict(given)
    for split in held.keys() & set(HELD_OUT):
        links = held[split]
        splits = np.full(len(links), SPLITS.index(split))
        scored = after_earlier_runs(splits, raw.earlier_splits.of(links), is_drawn=False) == splits
        if not scored.any():
            raise all_learnt(split)
        held[split] = np.where(scored[:, None], links, links[:, :1])
    return held


def _without_dropped(given: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Drops loops and links with an unknown end, along with any negatives of their own."""
    held = dict(given)
    for split in held.keys() & set(HELD_OUT):
        links = held[split]
        name = f"{split}_negatives"
        kept = pair_keys(links) != _NO_PAIR
        held[split] = links[kept]
        if name in held:
            each = negatives_of_each(links, held[name])
            negatives = held[name][kept.repeat(each) if each else held[name][:, 0] >= 0]
            held[name] = np.where(negatives < 0, negatives[:, :1], negatives)
    return held


def _at_random(pair_of: np.ndarray, ends: np.ndarray, seed: int) -> np.ndarray:
    """Draws each row's split at random, so that all rows of one pair share a split.

    `pair_of` numbers each row's pair, and `ends` holds the cumulative shares of the splits.
    """
    pairs = int(pair_of.max(initial=-1)) + 1
    counts = np.diff(np.rint(ends.clip(min=0) * pairs).astype(np.int64), prepend=0)
    splits = np.arange(len(ends), dtype=np.int8).repeat(counts)
    return np.random.default_rng(seed).permutation(splits)[pair_of]


def _by_time(pair_of: np.ndarray, times: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, float]:
    """Returns each row's split by its pair's first time, and the last time of training."""
    first_times = np.full(int(pair_of.max(initial=-1)) + 1, np.inf)
    np.minimum.at(first_times, pair_of, times)
    cuts = last_times(np.sort(first_times), ends)
    return cuts.searchsorted(first_times)[pair_of], cuts[0]


def _check_filled(
    counts: Mapping[str, int], dataset: Dataset, given: Mapping[str, np.ndarray]
) -> None:
    for split in (name for name, count in counts.items() if count == 0):
        sizes = ", ".join(f"{name} {count:,}" for name, count in counts.items())
        cause = f"the {split} split has no links ({sizes})"
        if split in given or (split == "train" and given.keys() >= set(HELD_OUT)):
            raise HubwarpError(
                f"{cause}; it needs links between two different nodes that no other split has"
            )
        if dataset.by_time:
            raise HubwarpError(
                cause,
                "links of one time stay together, so give finer times, or set `split.by` to random",
                key="split.by",
                value="random",
            )
        raise HubwarpError(f"{cause}; give more edges, or set `split` to shares that fill it")


def _cancel_true_negatives(held: dict[str, np.ndarray], edges: np.ndarray, directed: bool) -> None:
    """Turns each negative that is a link into a loop, so that the others keep their positions."""
    names = held.keys() - set(HELD_OUT)
    if not names:
        return
    links = pair_keys(np.concatenate([edges, *(held[split] for split in HELD_OUT)]), directed)
    links = links[links != _NO_PAIR]
    for name in names:
        wrong = among(pair_keys(held[name], directed), links)
        held[name][wrong, 1] = held[name][wrong, 0]
        if wrong.any():
            log.warning("%s pairs of %s are links, and are left out", f"{wrong.sum():,}", name)
