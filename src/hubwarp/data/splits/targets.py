"""This module encodes a graph's labels and its split as a store holds them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hubwarp.config.sources import Split
from hubwarp.data.raw import RawGraph, encode_labels, encode_splits
from hubwarp.data.splits.examples import after_earlier_runs, all_learnt, as_ends
from hubwarp.data.splits.measures import checked_measures, fit_measures
from hubwarp.data.splits.splitting import (
    first_edge_times,
    split_by_time,
    stratified_split,
    with_validation,
)
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.examples import NodeExamples, has_label
from hubwarp.store.record import HELD_OUT, SPLITS, Measures, StoreRecord


class Targets(NamedTuple):
    """A graph's encoded labels, the names of its classes, and each node's split."""

    labels: np.ndarray
    """Class codes [nodes], or 0 and 1 [nodes, tasks] for a multi-label task, with -1 where missing.
    A regression has float64 [nodes, targets], with NaN where missing."""
    classes: list[str]
    split: np.ndarray
    measures: Measures | None = None

    @property
    def class_codes(self) -> np.ndarray:
        """The labels of a classification, or -1 for every node of a regression."""
        return np.full(len(self.labels), -1, np.int8) if self.measures else self.labels


def targets_of(raw: RawGraph, classes: int | None, shares: Split | None) -> Targets:
    """Encodes a classification's labels, and splits the nodes.

    `shares` replace the files' own split. In a graph without labels, all nodes are split.
    """
    if raw.labels is None:
        labels = np.full(raw.num_nodes, -1, np.int32)
        names: list[str] = []
        strata = np.zeros_like(labels)
    elif raw.labels.ndim == 2 and raw.labels.shape[1] > 1:
        labels, names = _encode_tasks(raw.labels, raw.classes)
        strata = rarest_task(labels)
    else:
        labels, found = encode_labels(raw.labels, len(raw.classes) if raw.classes else classes)
        strata = labels
        names = list(raw.classes or found)
    if len(set(names)) < len(names):
        raise HubwarpError(f"the class names {names} are not distinct; give each its own")
    return Targets(labels, names, _split(raw, strata, shares))


def measures_of(raw: RawGraph, shares: Split | None, transform: str | None) -> Targets:
    """Checks a regression's labels, splits the nodes, and fits the labels' scale."""
    labels = checked_measures(raw.labels, transform)
    given = list(raw.classes or ())
    count = labels.shape[1]
    names = given if len(set(given)) == len(given) == count else [str(n) for n in range(count)]
    strata = np.where(has_label(labels), np.int32(0), np.int32(-1))
    split = _split(raw, strata, shares)
    train = labels[split == SPLITS.index("train")]
    return Targets(labels, names, split, fit_measures(train, names, transform))


def _split(raw: RawGraph, strata: np.ndarray, shares: Split | None) -> np.ndarray:
    """Returns each node's code in `SPLITS`. A node whose stratum is below 0 is in no split."""
    splits = raw.splits
    by_time = getattr(shares, "by", None) == "time"
    by_edges = by_time and raw.node_times is None and raw.labels is not None
    if by_edges and raw.times is not None:
        raw.edges = list(raw.edges)  # The edges are read again when they are stored.
        raw.node_times = first_edge_times(raw.edges, raw.times, raw.num_nodes)
    is_drawn = raw.node_times is None and (shares is not None or splits is None)
    if raw.node_times is not None:
        splits = split_by_time(raw.node_times, strata >= 0, shares or Split())
    elif is_drawn or splits is None:
        splits = stratified_split(strata, shares or Split())
        if empty := [name for name, nodes in splits.items() if len(nodes) == 0]:
            raise HubwarpError(
                f"the {empty[0]} split is empty, as only {np.count_nonzero(strata >= 0)} nodes "
                "can be split; label more nodes, or set `split` to shares that fill it"
            )
    elif "valid" not in splits:
        splits = with_validation(splits, strata)
    codes = encode_splits(splits, strata)
    if raw.earlier_splits:
        nodes = np.flatnonzero(codes)
        earlier = raw.earlier_splits(as_ends(nodes))
        codes[nodes] = after_earlier_runs(codes[nodes], earlier, is_drawn=is_drawn)
        if empty := [name for name in HELD_OUT if SPLITS.index(name) not in codes]:
            raise all_learnt(empty[0])
    return codes


def no_targets(nodes: int, trained: StoreRecord) -> Targets:
    """Returns targets without labels or a split, with the classes of another store's record."""
    record = trained.examples
    labels, split = NodeExamples.unlabelled(nodes, record)
    return Targets(labels, record.classes, split, record.measures)


def all_training(nodes: int) -> Targets:
    """Returns the targets for links: no labels, and all nodes train, so features fit on all."""
    return Targets(np.full(nodes, -1, np.int32), [], np.full(nodes, SPLITS.index("train"), np.int8))


def is_one_hot(labels: np.ndarray) -> bool:
    """Tells whether the labelled rows, of which there must be some, are all one-hot."""
    known = labels >= 0
    single = known.all(axis=1) & ((labels == 1).sum(axis=1) == 1)
    return bool(single.any() and (single | ~known.any(axis=1)).all())


def _encode_tasks(given: np.ndarray, names: Sequence[str] | None) -> tuple[np.ndarray, list[str]]:
    tasks = given.shape[1]
    if given.dtype.kind not in "biuf":
        raise HubwarpError(f"labels of several tasks must be 0 or 1, but are of type {given.dtype}")
    if names is not None and len(names) != tasks:
        raise HubwarpError(f"there are {len(names)} names for {tasks} tasks; give one for each")
    ones = given == 1
    labels = np.where(given >= 0, ones.view(np.int8), np.int8(-1))
    wrong = (given > 0) & ~ones
    if wrong.any():
        node, task = np.unravel_index(wrong.argmax(), wrong.shape)
        raise HubwarpError(
            f"label {task} of node {node} is {given[node, task]}; labels of several tasks must "
            "be 0 or 1, or NaN where missing"
        )
    if is_one_hot(labels):
        raise HubwarpError(
            f"the labels have shape {given.shape} and a single 1 a row; give one class for each "
            "node (of one-hot rows, take the argmax)"
        )
    if not (ones.any(axis=0) & (labels == 0).any(axis=0)).any():
        raise HubwarpError(
            "no task has both a 0 and a 1 among its labels; a negative number means no label"
        )
    if ones.sum(axis=1).max() == 1:
        log.info(
            "no node has two labels, yet they are taken as %d tasks of yes or no; if they are "
            "classes, give one class for each node",
            tasks,
        )
    return labels, [str(name) for name in names or range(tasks)]


def rarest_task(labels: np.ndarray) -> np.ndarray:
    """Returns each node's stratum for a multi-label split, which is its rarest positive task.

    A labelled node without a positive gets the number of tasks, and an unlabelled node gets -1.
    """
    strata = np.where((labels >= 0).any(axis=1), labels.shape[1], -1)
    for task in np.argsort(-(labels == 1).sum(axis=0), kind="stable"):
        strata[labels[:, task] == 1] = task
    return strata
