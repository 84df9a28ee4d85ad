"""Processes share a batch's arrays in this memory, which has no file name to leave behind."""

import mmap
import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_ALIGNMENT = 64
_HEADROOM = 1.25


class Entry(NamedTuple):
    """An entry locates one array in a `SharedBuffer`."""

    start: int
    dtype: str
    shape: tuple[int, ...]

    @property
    def end(self) -> int:
        return self.start + int(np.prod(self.shape)) * np.dtype(self.dtype).itemsize


class SharedBuffer:
    """Maps a file in RAM that grows as needed. A list of entries says what the file holds."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.memory = np.empty(0, np.uint8)

    def append(self, entries: list[Entry], dtype: str, shape: Sequence[int]) -> np.ndarray:
        """Returns room for another array, and adds the array's entry to `entries`."""
        start = -(-entries[-1].end // _ALIGNMENT) * _ALIGNMENT if entries else 0
        entry = Entry(start, dtype, tuple(shape))
        entries.append(entry)
        if entry.end > os.fstat(self.descriptor).st_size:
            os.ftruncate(self.descriptor, int(entry.end * _HEADROOM))
        return self.view(entry)

    def view(self, entry: Entry) -> np.ndarray:
        if entry.end > len(self.memory):
            self.memory = np.frombuffer(mmap.mmap(self.descriptor, 0), np.uint8)
        return self.memory[entry.start : entry.end].view(entry.dtype).reshape(entry.shape)
