"""Letting a GPU read the host's memory in place."""

import warnings
import weakref
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import gather

# A smaller array may share its pages with others, which CUDA does not pin twice.
SMALLEST_IN_PLACE = 32 * 2**20


def as_tensor(array: np.ndarray | Tensor) -> Tensor:
    """The same memory, which may be a read-only map and is then only to be read."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return array if isinstance(array, Tensor) else torch.from_numpy(array)


class Registration:
    """Keeps a range of memory pinned and mapped while it lives. It raises if the host refuses."""

    def __init__(self, storage: torch.UntypedStorage, read_only: bool) -> None:
        start = storage.data_ptr()
        self.shift: int = gather.map_host(start, storage.nbytes(), read_only) - start
        """From the host's addresses to the GPU's."""
        self.readers: set[torch.device] = set()
        weakref.finalize(self, _unmap, storage, self.readers).atexit = False


def _unmap(storage: torch.UntypedStorage, readers: set[torch.device]) -> None:
    for device in readers:
        torch.cuda.synchronize(device)  # A kernel may still be reading it.
    gather.unmap_host(storage.data_ptr())


_registered: weakref.WeakValueDictionary[tuple[int, int], Registration]
_registered = weakref.WeakValueDictionary()


class Readable(NamedTuple):
    """The address at which a GPU can read some memory, and what keeps it readable."""

    address: int
    owner: object


def in_place(tensor: Tensor, device: torch.device, *, read_only: bool = True) -> Readable | None:
    """The host tensor's own memory as a GPU sees it, or None if the host refuses."""
    storage = tensor.untyped_storage()
    key = (storage.data_ptr(), storage.nbytes())
    if (known := _registered.get(key)) is None:
        if tensor.is_pinned():
            return Readable(tensor.data_ptr(), tensor)
        try:
            with torch.cuda.device(device):
                known = _registered[key] = Registration(storage, read_only)
        except RuntimeError:  # Not every GPU can map memory read-only. A read-only map then fails.
            return in_place(tensor, device, read_only=False) if read_only else None
    known.readers.add(device)
    return Readable(tensor.data_ptr() + known.shift, known)


def pinned_copy(tensor: Tensor, device: torch.device) -> Readable | None:
    """For a large tensor that is refused in place: writable memory, which every GPU can map.

    None if the host refuses that too. `pin_memory` would round the size up to a power of two.
    """
    copy = torch.empty_like(tensor)
    if found := in_place(copy, device, read_only=False):
        copy.copy_(tensor)
    return found


def readable(tensor: Tensor, device: torch.device, *, may_copy: bool = False) -> Readable | None:
    """As `in_place`, but a small tensor is copied; with `may_copy`, so is one that is refused."""
    if tensor.nbytes >= SMALLEST_IN_PLACE:
        found = in_place(tensor, device)
        if not may_copy or (found := found or pinned_copy(tensor, device)):
            return found
    pinned = tensor.pin_memory()
    return Readable(pinned.data_ptr(), pinned)
