"""A `RowFile` reads and writes a matrix on disk, a block of rows at a time.

Pages that are touched through a map count as the process's memory until the map is closed.
"""

from pathlib import Path
from typing import Literal

import numpy as np

from hubwarp.store.arrays import row_blocks


class RowFile:
    """A `.npy` matrix that maps itself anew for each read or write."""

    def __init__(self, path: Path, mode: Literal["r", "r+"] = "r") -> None:
        self._path = path
        self._mode = mode
        whole = self._map()
        self.shape, self.dtype = whole.shape, whole.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        return np.array(self._map()[rows], order="C")

    def __setitem__(self, rows: slice, values: np.ndarray) -> None:
        self._map()[rows] = values

    def blocks(self) -> list[slice]:
        """Returns slices of rows that are small enough to hold in memory, even as float64."""
        return list(row_blocks(len(self), 8 * self.shape[1]))

    def _map(self) -> np.ndarray:
        return np.load(self._path, mmap_mode=self._mode)
