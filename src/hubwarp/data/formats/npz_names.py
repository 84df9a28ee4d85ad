"""This module reads the node ids and class names of an `.npz` file.

Public files often hold ids and names as pickled objects. A graph can do without them, so unusable
ones are left out, and the log says why.
"""

from dataclasses import replace

import numpy as np

from hubwarp.data.formats.archives import NpzArchive, NpzArray
from hubwarp.data.raw import RawGraph, checked_user_ids
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

IDS = ("ids", "node_ids", "node_names", "idx_to_node")
_CLASSES = ("class_names", "idx_to_class")


def read_ids(archive: NpzArchive, raw: RawGraph) -> np.ndarray | None:
    try:
        array = archive.find(*IDS)
        return None if array is None else checked_user_ids(replace(raw, ids=_names(array)))
    except HubwarpError as error:
        archive.verify(*IDS)
        log.warning("the nodes go by their row numbers, not their ids: %s", error)
        return None


def read_classes(archive: NpzArchive, labels: np.ndarray | None) -> list[str] | None:
    """Returns the names of numeric classes, if usable. Text labels are their own names."""
    if labels is None or labels.dtype.kind not in "biuf":
        return None
    try:
        array = archive.find(*_CLASSES)
        if array is None:
            return None
        names = [str(name) for name in _names(array)]
        if labels.ndim == 2 and labels.shape[1] > 1:
            fits = len(names) == labels.shape[1]
        else:
            fits = not (labels >= np.int64(len(names))).any()
        if not fits or len(set(names)) < len(names):
            raise HubwarpError(f"'{array.name}' needs a name of its own for each, from label 0 on")
        return names
    except HubwarpError as error:
        archive.verify(*_CLASSES)
        log.warning("the classes go by their numbers, not their names: %s", error)
        return None


def _names(array: NpzArray) -> np.ndarray:
    if len(array.shape) != 1 and array.shape[1:] != (1,):
        raise HubwarpError(f"'{array.name}' has shape {array.shape}; save it as a list")
    values = array.read().ravel()
    if values.dtype.kind == "S":
        try:
            return np.char.decode(values, "utf-8")
        except UnicodeDecodeError:
            raise HubwarpError(f"'{array.name}' is not UTF-8; save it as text") from None
    if values.dtype.kind == "f" and (np.abs(values) <= np.float64(2**53)).all():
        return values.astype(np.int64) if (values % 1 == 0).all() else values
    return values
