"""This module reads the split of an `.npz` file, from masks or from lists of nodes."""

import re

import numpy as np

from hubwarp.data.formats.archives import NpzArchive, NpzArray
from hubwarp.errors import HubwarpError

_LIKE_A_SPLIT = re.compile("train|split", re.IGNORECASE)
_WORDS = {"train": ("train",), "valid": ("val", "valid"), "test": ("test",)}
_MASKS = ("{}_mask", "{}_masks")
_LISTS = ("{}_idx", "idx_{}", "{}_index", "{}_indices")
SPLIT_NAMES = {
    split: [form.format(word) for forms in (_MASKS, _LISTS) for word in words for form in forms]
    for split, words in _WORDS.items()
}


def read_splits(archive: NpzArchive, num_nodes: int, fold: int) -> dict[str, np.ndarray] | None:
    masks = [name for names in SPLIT_NAMES.values() for name in names if "mask" in name]
    if archive.has(*masks, *SPLIT_NAMES["train"]):  # A list of test nodes alone is no split.
        arrays = {split: archive.require(*names) for split, names in SPLIT_NAMES.items()}
        return {
            split: _masked(array, num_nodes, fold)
            if "mask" in array.name or array.dtype == bool
            else _listed(array, fold)
            for split, array in arrays.items()
        }
    if named := [name for name in archive.unused if _LIKE_A_SPLIT.search(name)]:
        raise HubwarpError(
            f"'{named[0]}' looks like a split, but is not read",
            "save train_mask, val_mask and test_mask, or train_idx, val_idx and test_idx, or set "
            "`split` to draw a new one",
        )
    return None


def _masked(array: NpzArray, num_nodes: int, fold: int) -> np.ndarray:
    masks = np.atleast_2d(array.read())
    if masks.shape[-1] != num_nodes:
        masks = masks.T
    fits = masks.ndim == 2 and masks.shape[1] == num_nodes and masks.dtype.kind in "biuf"
    if not fits or not ((masks == 0) | (masks == 1)).all():
        raise HubwarpError(f"'{array.name}' must hold true or false for each of {num_nodes} nodes")
    return np.flatnonzero(_fold_of(masks, fold, array.name))


def _listed(array: NpzArray, fold: int) -> np.ndarray:
    lists = np.atleast_2d(array.read())
    if lists.ndim != 2 or lists.dtype.kind not in "iuf":
        raise HubwarpError(f"'{array.name}' must list node numbers, in one row for each fold")
    nodes = _fold_of(lists.T if lists.shape[1] == 1 else lists, fold, array.name)
    ordered = np.sort(nodes)
    twice = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(twice):
        raise HubwarpError(
            f"'{array.name}' lists node {twice[0]} twice; list each once, or if it is a mask, "
            "save it as true and false"
        )
    return nodes


def _fold_of(rows: np.ndarray, fold: int, name: str) -> np.ndarray:
    if fold >= len(rows):
        raise HubwarpError(f"`fold` is {fold}, but '{name}' has folds 0 to {len(rows) - 1}")
    return rows[fold]
