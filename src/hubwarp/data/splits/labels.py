"""This module encodes a graph's classes as a store holds them, and counts them."""

from collections.abc import Sequence

import numpy as np

from hubwarp.data.raw import RawGraph, placeholders_among
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.examples import has_label

DOMINANT = 0.9
"""A class with this share of the labelled nodes makes macro F1 the default, not accuracy."""


def encode_classes(raw: RawGraph, classes: int | None) -> tuple[np.ndarray, list[str]]:
    """Returns the labels as `NodeExamples` holds them, and the names of the classes.

    `classes` is the number of classes, if the files may not show them all.
    """
    if raw.labels is None:
        return np.full(raw.num_nodes, -1, np.int32), []
    if raw.labels.ndim == 2 and raw.labels.shape[1] > 1:
        labels, names = _encode_tasks(raw.labels, raw.classes)
    else:
        labels, found = encode_labels(raw.labels, len(raw.classes) if raw.classes else classes)
        names = list(raw.classes or found)
    if len(set(names)) < len(names):
        raise HubwarpError(f"the class names {names} are not distinct; give each its own")
    return labels, names


def encode_labels(labels: np.ndarray, classes: int | None) -> tuple[np.ndarray, list[str]]:
    """Returns each node's class code, or -1 for no label, and the names of the classes.

    The classes are the labels that occur, or the numbers below `classes` if that is given.
    """
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    if labels.ndim != 1:
        raise HubwarpError(
            f"the labels have shape {labels.shape}; give one class for each node (of one-hot "
            "rows, take the argmax)"
        )
    if labels.dtype.kind not in "SUbiuf":
        raise HubwarpError(f"the labels must be text or numbers, but are of type {labels.dtype}")
    if labels.dtype.kind in "SU":
        try:
            labels = np.char.decode(labels, "utf-8") if labels.dtype.kind == "S" else labels
        except UnicodeDecodeError:
            raise HubwarpError(
                "the labels are bytes that are not UTF-8; save them as text"
            ) from None
        known = (labels != "") & (labels != "nan")  # astype(str) turns NaN into "nan".
        if absent := placeholders_among(np.unique(labels[known]).tolist()):
            log.warning("%s means no label", ", ".join(map(repr, sorted(absent))))
            known &= ~np.isin(labels, list(absent))
        values = labels[known]
    else:
        known = labels >= 0
        values = labels[known]
        if values.dtype.kind == "f":
            odd = values[np.isinf(values) | (np.floor(values) != values)]
            if len(odd):
                raise HubwarpError(f"label {odd[0]} is not a class; use whole numbers")
        if values.dtype.kind in "uf":
            large = values[values >= np.float64(2**63)]
            if len(large):
                raise HubwarpError(
                    f"label {large[0]} is too large; use smaller whole numbers, or text"
                )
        values = values.astype(np.int64)
    names = np.unique(values) if classes is None else np.arange(classes)
    if not np.isin(values, names).all():
        raise HubwarpError(f"label {values.max()} is not among the data set's {classes} classes")
    if len(names) < 2:
        raise HubwarpError(
            f"at least 2 classes are needed, but the labels hold {len(names)}; a negative "
            "number means no label"
        )
    codes = np.full(len(labels), -1, np.int32)
    codes[known] = np.searchsorted(names, values)
    return codes, [str(name) for name in names]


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


def strata_of(labels: np.ndarray) -> np.ndarray:
    """Returns each node's stratum for a split: its class, or its rarest positive task.

    A labelled node without a positive gets the number of tasks, and an unlabelled node gets -1.
    Numbers to predict make a single stratum.
    """
    if labels.dtype.kind == "f":
        return np.where(has_label(labels), np.int32(0), np.int32(-1))
    if labels.ndim == 1:  # In a graph without labels, all nodes are split.
        return labels if labels.max() >= 0 else np.zeros_like(labels)
    strata = np.where((labels >= 0).any(axis=1), labels.shape[1], -1)
    for task in np.argsort(-(labels == 1).sum(axis=0), kind="stable"):
        strata[labels[:, task] == 1] = task
    return strata


def suited_metric(counts: Sequence[int], multilabel: bool) -> str:
    if multilabel or len(counts) == 2:
        return "roc_auc"
    return "macro_f1" if counts and max(counts) / sum(counts) >= DOMINANT else "accuracy"


def class_counts(labels: np.ndarray, classes: int) -> np.ndarray:
    """Counts the nodes of each class, or the positives of each task."""
    if labels.ndim == 2:
        return (labels == 1).sum(axis=0)
    return np.bincount(labels[labels >= 0], minlength=classes)
