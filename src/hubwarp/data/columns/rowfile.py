"""A `RowFile` reads and writes a matrix on disk, a block of rows at a time.

Pages that are touched through a map count as the process's memory until the map is closed.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hubwarp.store.arrays import row_blocks


class RowFile:
    """A `.npy` matrix that maps itself anew for each read or write."""

    def __init__(self, path: Path) -> None:
        self.path = path
        whole = np.load(path, mmap_mode="r")
        self.shape = whole.shape
        self.dtype = whole.dtype

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return np.array(np.load(self.path, mmap_mode="r")[rows], order="C")

    def __setitem__(self, rows: slice, values: np.ndarray) -> None:
        np.load(self.path, mmap_mode="r+")[rows] = values

    def slices(self) -> Iterator[slice]:
        """Yields slices of rows that are small enough to hold in memory, even as float64."""
        return row_blocks(self.shape[0], 8 * self.shape[1])

    def blocks(self, chosen: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Yields all rows in blocks, or only the rows that the mask `chosen` marks."""
        for rows in self.slices():
            yield self[rows] if chosen is None else self[rows][chosen[rows]]
