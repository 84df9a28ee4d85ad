"""This module lets a GPU read the host's memory in place."""

import warnings
import weakref
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import gather

# A smaller array may share its pages with other arrays, and CUDA does not pin a page twice.
SMALLEST_IN_PLACE = 32 * 2**20


def as_tensor(array: np.ndarray | Tensor) -> Tensor:
    """Returns a tensor on the same memory. The caller must not write to a read-only map."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return array if isinstance(array, Tensor) else torch.from_numpy(array)


class Registration:
    """Keeps memory pinned and mapped while this object lives, or raises if the host refuses."""

    def __init__(self, storage: torch.UntypedStorage, read_only: bool) -> None:
        start = storage.data_ptr()
        self.shift: int = gather.map_host(start, storage.nbytes(), read_only) - start
        """The offset to add to a host address to get the GPU's address."""
        self.readers: set[torch.device] = set()
        weakref.finalize(self, _unmap, storage, self.readers).atexit = False


def _unmap(storage: torch.UntypedStorage, readers: set[torch.device]) -> None:
    for device in readers:
        torch.cuda.synchronize(device)  # A kernel may still be reading the memory.
    gather.unmap_host(storage.data_ptr())


_registered: weakref.WeakValueDictionary[tuple[int, int], Registration]
_registered = weakref.WeakValueDictionary()


class Readable(NamedTuple):
    """The address at which a GPU can read some memory, and what keeps it readable."""

    address: int
    owner: object


def in_place(tensor: Tensor, device: torch.device, *, read_only: bool = True) -> Readable | None:
    """Maps a host tensor's own memory for a GPU, or returns None if the host refuses."""
    storage = tensor.untyped_storage()
    key = (storage.data_ptr(), storage.nbytes())
    known = _registered.get(key)
    if known is None:
        if tensor.is_pinned():
            return Readable(tensor.data_ptr(), tensor)
        try:
            with torch.cuda.device(device):
                known = _registered[key] = Registration(storage, read_only)
        # Not every GPU can map memory read-only. The retry fails for a read-only file map.
        except RuntimeError:
            return in_place(tensor, device, read_only=False) if read_only else None
    known.readers.add(device)
    return Readable(tensor.data_ptr() + known.shift, known)


def pinned_copy(tensor: Tensor, device: torch.device) -> Readable | None:
    """Copies a large tensor that `in_place` refuses into writable memory, which every GPU can map.

    Returns None if the host refuses the copy too. `pin_memory` is not used, since it would round
    the size up to a power of two.
    """
    copy = torch.empty_like(tensor)
    if found := in_place(copy, device, read_only=False):
        copy.copy_(tensor)
    return found


def readable(tensor: Tensor, device: torch.device, *, may_copy: bool = False) -> Readable | None:
    """Works like `in_place`, but copies a small tensor, and with `may_copy` a refused one too."""
    if tensor.nbytes >= SMALLEST_IN_PLACE:
        found = in_place(tensor, device)
        if not may_copy:
            return found
        if found := found or pinned_copy(tensor, device):
            return found
    pinned = tensor.pin_memory()
    return Readable(pinned.data_ptr(), pinned)
