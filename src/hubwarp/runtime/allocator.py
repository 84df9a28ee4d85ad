"""This module has glibc's allocator reuse large buffers while a CPU trains.

By default a buffer of over 32 MiB is mapped anew each time. Faulting its pages in then takes about
a quarter of a step.
"""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# These are mallopt's parameters.
_TRIM_THRESHOLD = -1
_MMAP_THRESHOLD = -3
_MMAP_MAX = -4

_REUSING = {_MMAP_MAX: 0, _TRIM_THRESHOLD: 2**31 - 1}
# glibc stops adapting its thresholds once one is set, so they get the values that they tend to.
_USUAL = {_MMAP_MAX: 65_536, _MMAP_THRESHOLD: 32 * 2**20, _TRIM_THRESHOLD: 64 * 2**20}
_USERS_SETTINGS = ("MALLOC_MMAP_MAX_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_")

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """Keeps freed memory for the block's later allocations, unless the user has tuned malloc."""
    _set(_REUSING)
    try:
        yield
    finally:
        _set(_USUAL)


def return_freed_memory() -> None:
    """Gives all free pages of the heap back to the system."""
    if _glibc:
        _glibc.malloc_trim(0)


def _set(parameters: dict[int, int]) -> None:
    if _glibc and os.environ.keys().isdisjoint(_USERS_SETTINGS):
        for parameter, value in parameters.items():
            _glibc.mallopt(parameter, value)
