"""Processes share a batch's arrays in this memory, which has no file name to leave behind."""

import mmap
import os
import pickle
from typing import Any

import numpy as np

_ALIGNMENT = 64
_HEADROOM = 1.25

Packed = tuple[bytes, list[slice]]
"""A pickled value, and the spans of a `SharedBuffer` that hold its arrays."""


class SharedBuffer:
    """Maps a file in RAM that grows as needed."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.memory = np.empty(0, np.uint8)

    def pack(self, value: Any) -> Packed:
        """Copies the value's arrays to the start of the buffer, and pickles the rest."""
        arrays: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, protocol=5, buffer_callback=arrays.append)
        spans: list[slice] = []
        for array in arrays:
            self.append(spans, array.raw().nbytes)[:] = array.raw()
        return pickled, spans

    def unpack(self, pickled: bytes, spans: list[slice]) -> Any:
        """Returns a packed value, whose arrays are views of the buffer."""
        return pickle.loads(pickled, buffers=map(self.view, spans))

    def append(self, spans: list[slice], size: int) -> np.ndarray:
        """Returns room for `size` more bytes, and adds their span to `spans`."""
        start = -(-spans[-1].stop // _ALIGNMENT) * _ALIGNMENT if spans else 0
        spans.append(slice(start, start + size))
        if start + size > os.fstat(self.descriptor).st_size:
            os.ftruncate(self.descriptor, int((start + size) * _HEADROOM))
        return self.view(spans[-1])

    def view(self, span: slice) -> np.ndarray:
        if span.stop > len(self.memory):
            self.memory = np.frombuffer(mmap.mmap(self.descriptor, 0), np.uint8)
        return self.memory[span]
