"""What every reader returns, and the checks of its values that they share."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.graph.arrays import row_blocks
from hubwarp.graph.store import SPLITS


@dataclass
class RawGraph:
    """A graph as its files give it. Edges and features are streams, and are read once."""

    edges: Iterable[np.ndarray]
    """Blocks of shape [2, n], sources first."""
    features: Iterable[np.ndarray]
    """Consecutive blocks of rows."""
    width: int
    labels: np.ndarray
    """One for each node: text, or whole numbers. Empty text, NaN or below 0 means none."""
    splits: Mapping[str, np.ndarray] | None = None
    """The nodes of train, valid and test, if the files name them."""
    weights: np.ndarray | None = None
    """One for each edge."""


def in_blocks(matrix: np.ndarray) -> Iterator[np.ndarray]:
    return (matrix[block] for block in row_blocks(len(matrix), matrix[:1].nbytes))


def checked_nodes(ids: np.ndarray, num_nodes: int, what: str) -> np.ndarray:
    """The ids as integers, once all are seen to be nodes."""
    if ids.dtype.kind not in "iuf":
        raise HubwarpError(f"{what} must be node numbers, but are of type {ids.dtype}")
    known = (ids >= 0) & (ids < num_nodes)
    if ids.dtype.kind == "f":
        known &= ids == np.floor(ids)
    if not known.all():
        raise HubwarpError(
            f"{what} name node {ids[~known][0]}, but the nodes are numbered 0 to {num_nodes - 1}"
        )
    return ids.astype(np.int32, copy=False)


def _as_float32(values: np.ndarray, what: str) -> np.ndarray:
    """What is too large becomes infinite, for the caller to refuse."""
    if values.dtype.kind not in "biuf":
        raise HubwarpError(f"{what} must be numbers, but are of type {values.dtype}")
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False)


def checked_features(raw: RawGraph) -> Iterator[np.ndarray]:
    """The blocks in float32, refusing values that are not finite and a wrong number of rows."""
    if raw.width < 1:
        raise HubwarpError("the features have no columns; give each node at least one")
    rows = 0
    for block in raw.features:
        values = _as_float32(block, "the features")
        if not np.isfinite(values).all():
            row, column = np.argwhere(~np.isfinite(values))[0]
            raise HubwarpError(
                f"feature {column} of node {rows + row} is {block[row, column]}; replace it with "
                "a finite number that float32 can hold"
            )
        rows += len(values)
        yield values
    if rows != len(raw.labels):
        raise HubwarpError(
            f"there are {rows} rows of features but {len(raw.labels)} labels; give one of each "
            "for every node (in a file of labels, an empty line counts as a missing one)"
        )


def checked_weights(weights: np.ndarray) -> np.ndarray:
    values = _as_float32(weights, "the edge weights")
    if len(wrong := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        raise HubwarpError(
            f"edge {wrong[0]} has the weight {weights[wrong[0]]}; use finite weights of 0 or more"
        )
    return values


def encode_labels(labels: np.ndarray, classes: int | None) -> tuple[np.ndarray, list[str]]:
    """Each node's position among the class names, or -1, and those names.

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
        known = (labels != "") & (labels != "nan")  # What astype(str) makes of a missing one.
        values = labels[known]
    else:
        known = labels >= 0
        values = labels[known]
        whole = np.isfinite(values) & (values % 1 == 0)
        if not whole.all():
            raise HubwarpError(f"label {values[~whole][0]} is not a class; use whole numbers")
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


def encode_splits(splits: Mapping[str, np.ndarray], labels: np.ndarray) -> np.ndarray:
    """The code in `SPLITS` of each node."""
    codes = np.zeros(len(labels), np.int8)
    for name, given in splits.items():
        nodes = checked_nodes(given, len(labels), f"the {name} nodes")
        if len(nodes) == 0:
            raise HubwarpError(f"the {name} split is empty; set `split` to shares that fill it")
        if len(twice := nodes[codes[nodes] != 0]):
            raise HubwarpError(
                f"node {twice[0]} is in both {SPLITS[codes[twice[0]]]} and {name}; keep it in one"
            )
        if len(bare := nodes[labels[nodes] < 0]):
            raise HubwarpError(f"node {bare[0]} is in {name} but has no label; take it out")
        codes[nodes] = SPLITS.index(name)
    return codes
