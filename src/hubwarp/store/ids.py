"""This module stores the user's ids, in space that is proportional to their text."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np

from hubwarp.graph.csr import offsets
from hubwarp.store.arrays import map_array

_SPARE_CHARACTERS = 8


def write_ids(folder: Path, ids: np.ndarray) -> None:
    """Writes the ids. Text of uneven lengths goes end to end, as NumPy would pad to the longest."""
    if ids.dtype.kind in "OU":
        lengths = np.fromiter(map(len, ids), np.int64, len(ids))
        if lengths.max() > 2 * lengths.mean() + _SPARE_CHARACTERS:
            np.save(folder / "id_offsets.npy", offsets(lengths))
            np.save(folder / "id_text.npy", np.frombuffer("".join(ids).encode(), np.uint8))
            return
        ids = ids.astype(str, copy=False)
    np.save(folder / "ids.npy", ids, allow_pickle=False)


def map_ids(folder: Path, nodes: int) -> Callable[[], np.ndarray]:
    """Returns a function that gives the ids, so that text is decoded only if an output needs it."""
    if not (folder / "id_offsets.npy").exists():
        ids = map_array(folder / "ids.npy", None, (nodes,))
        return lambda: ids
    starts = map_array(folder / "id_offsets.npy", np.int64, (nodes + 1,))
    content = map_array(folder / "id_text.npy", np.uint8, None)

    def taken_apart() -> np.ndarray:
        text = content.tobytes().decode(errors="replace")
        return np.array([text[start:end] for start, end in pairwise(starts.tolist())], object)

    return taken_apart
