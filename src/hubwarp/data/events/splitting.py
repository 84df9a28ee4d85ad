"""This module gives each example of a graph of events, and each event, its split."""

from dataclasses import replace

import numpy as np

from hubwarp.config.dataset import Dataset
from hubwarp.config.splits import Split
from hubwarp.data.events.log import EventLog, are_first
from hubwarp.data.raw import RawGraph
from hubwarp.data.splits.examples import after_earlier_runs, all_learnt, overtaken
from hubwarp.data.splits.holding_out import among, hold_out, pair_keys
from hubwarp.data.splits.periods import periods
from hubwarp.data.splits.splitting import all_training, stratified_split, with_validation
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.record import HELD_OUT, SPLITS, TEST, TRAIN, UNUSED, VALID


def split_rows(
    dataset: Dataset,
    raw: RawGraph,
    ends: np.ndarray,
    times: np.ndarray,
    strata: np.ndarray,
    given: np.ndarray | None,
    groups: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Splits rows in the order of their times, of which those with a stratum are examples.

    Returns each row's split as an example, and its split as an event. `given` holds the files' own
    codes, and a draw keeps the rows of each of the numbered `groups` together.
    """
    if dataset.refit:
        return all_training(strata), np.full(len(strata), TRAIN, np.int8)
    shares = dataset.source.split or Split()
    is_example = strata >= 0
    is_drawn = given is None and not dataset.by_time
    if given is not None:
        codes = _completed(given, times, strata, groups, timed=dataset.has_timed_examples)
    elif is_drawn:
        codes = _drawn(strata, shares, groups)
    else:
        sizes = (shares.train, shares.valid, shares.test)
        if dataset.task == "links":
            sizes = (1 - sum(dataset.link_shares()), *dataset.link_shares())
        codes = periods(times, ends[:, 0], is_example, shares, sizes, raw.dated)
    splits = np.where(is_example, codes, np.int8(UNUSED))
    _check_filled(splits)
    if raw.earlier_splits:
        rows = np.flatnonzero(splits)
        recurs = dataset.has_timed_examples and (dataset.task != "links" or repeats(dataset))
        earlier = raw.earlier_splits.of(
            ends[rows][:, [0, -1]],
            times[rows] if recurs else None,
            ordered=dataset.has_timed_examples and dataset.source.directed,
        )
        if dataset.has_timed_examples and not is_drawn:
            earlier[overtaken(times[rows], splits[rows], raw.earlier_splits.trained_until)] = TRAIN
        splits[rows] = after_earlier_runs(splits[rows], earlier, is_drawn=is_drawn)
        if empty := [name for name in HELD_OUT if SPLITS.index(name) not in splits]:
            raise all_learnt(empty[0])
        codes = np.where(splits == UNUSED, codes, splits)
    outside = TRAIN if given is not None or is_drawn else TEST
    return splits, np.where(codes == UNUSED, np.int8(outside), codes)


def repeats(dataset: Dataset) -> bool:
    """Tells whether a link between two nodes that were linked before is an example too."""
    return getattr(dataset.source.split, "repeats", False)


def split_links(
    dataset: Dataset, raw: RawGraph, events: EventLog
) -> tuple[EventLog, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the events, a mask of the examples, and their splits as examples and as events."""
    given = None if raw.edge_splits is None else raw.edge_splits[events.rows]
    has_files = bool(raw.links or getattr(dataset.source, "links", None))
    by_time = dataset.by_time and raw.times is not None
    if has_files or not by_time or (given is not None and not repeats(dataset)):
        return _split_as_static(dataset, raw, events, given)
    if repeats(dataset):
        strata = np.zeros(len(events.times), np.int8)
        splits, of_events = split_rows(dataset, raw, events.ends, events.times, strata, given)
        return events, np.ones(len(strata), bool), splits, of_events
    pairs = events.pairs(dataset.source.directed)
    is_first = are_first(pairs)
    strata = np.where(is_first, np.int8(0), np.int8(-1))
    splits, of_events = split_rows(dataset, raw, events.ends, events.times, strata, None)
    # A repeat may fall in an earlier period of another source, and must not show its link there.
    return events, is_first, splits, np.maximum(of_events, of_events[is_first][pairs])


def _split_as_static(
    dataset: Dataset, raw: RawGraph, events: EventLog, given: np.ndarray | None
) -> tuple[EventLog, np.ndarray, np.ndarray, np.ndarray]:
    """Holds out the pairs that a static store would, each with its reverse and its repeats."""
    directed = dataset.source.directed
    times = None if raw.times is None else events.times
    edges = replace(raw, edges=[events.ends.T], times=times, weights=None, edge_splits=given)
    held = hold_out(edges, dataset)
    if any(len(held[f"{split}_negatives"]) for split in HELD_OUT):
        raise HubwarpError(
            "the held-out links come with negatives of their own, which a graph of events does "
            "not keep; remove them, or use neither the model relational nor values of edges"
        )
    links = np.concatenate([held[split] for split in HELD_OUT])
    unlisted = links[~among(pair_keys(links, directed), pair_keys(events.ends, directed))]
    if len(unlisted) and times is not None:
        raise HubwarpError(
            f"{len(unlisted):,} held-out links are not among the edges, and so have no time",
            "add them to `edges`, or remove `links` to split by time",
        )
    events = events._replace(
        ends=np.concatenate([events.ends, unlisted]),
        times=np.append(events.times, np.zeros(len(unlisted))),
        rows=np.append(events.rows, np.full(len(unlisted), -1, np.int32)),
    )
    keys, directed_keys = pair_keys(events.ends), pair_keys(events.ends, directed)
    trains = among(keys, pair_keys(np.concatenate([np.empty((2, 0), int), *edges.edges], axis=1).T))
    of_events = np.where(trains, np.int8(TRAIN), np.int8(TEST))
    splits = np.where(trains, np.int8(TRAIN), np.int8(UNUSED))
    for split in HELD_OUT:
        of_events[among(keys, pair_keys(held[split]))] = SPLITS.index(split)
        splits[among(directed_keys, pair_keys(held[split], directed))] = SPLITS.index(split)
    is_example = np.ones(len(keys), bool) if repeats(dataset) else are_first(events.pairs(directed))
    return events, is_example, splits, of_events


def _drawn(strata: np.ndarray, shares: Split, groups: np.ndarray | None) -> np.ndarray:
    if groups is not None:
        of_groups = np.full(groups.max() + 1, -1, strata.dtype)
        np.maximum.at(of_groups, groups, strata)
        return _drawn(of_groups, shares, None)[groups]
    codes = np.zeros(len(strata), np.int8)
    for name, rows in stratified_split(strata, shares).items():
        codes[rows] = SPLITS.index(name)
    return codes


def _completed(
    given: np.ndarray,
    times: np.ndarray,
    strata: np.ndarray,
    groups: np.ndarray | None,
    *,
    timed: bool,
) -> np.ndarray:
    """Returns a given split. If it lacks validation, a fifth of training validates."""
    codes = given.copy()
    train = np.flatnonzero((given == TRAIN) & (strata >= 0))
    if VALID in given or len(train) == 0:
        return codes
    if timed:
        valid = train[times[train] > times[train[(4 * len(train) - 1) // 5]]]
        log.warning("the split has no validation, so the latest fifth of training validates")
    else:
        groups = np.arange(len(given)) if groups is None else groups
        firsts = train[np.unique(groups[train], return_index=True)[1]]
        drawn = with_validation({"train": firsts, "test": train[:0]}, strata)["valid"]
        valid = train[np.isin(groups[train], groups[drawn])]
    codes[valid] = VALID
    return codes


def _check_filled(splits: np.ndarray) -> None:
    counts = np.bincount(splits, minlength=len(SPLITS))[TRAIN:]
    if not counts.all():
        raise HubwarpError(
            f"the {SPLITS[TRAIN + counts.argmin()]} split gets none of {counts.sum():,} examples",
            "label more rows, or set `split` to shares that fill it",
        )
