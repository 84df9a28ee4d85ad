"""This module records work as a CUDA graph."""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, TypeVar

import torch

T = TypeVar("T")

# torch's generator takes two of the allocator's smallest blocks as a capture begins.
_GENERATOR_BYTES = 2 * 512


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Returns the stream of all captures, since cuBLAS keeps memory for each stream it has seen."""
    return torch.cuda.Stream(device)


def warm_up(work: Callable[[], T], device: torch.device) -> T:
    """Does the work on the capture stream, so that libraries initialize before the capture."""
    torch.cuda.synchronize(device)
    with torch.cuda.stream(_side_stream(device)):
        result = work()
    torch.cuda.synchronize(device)
    return result


def capture(work: Callable[[], T], device: torch.device, pool: Any = None) -> Callable[[], T]:
    """Records the work without doing it, and returns a function that replays it.

    A replay runs on the current stream, and returns the recorded result, whose tensors it fills
    anew. If the memory runs out during the capture, this function raises torch's out-of-memory
    error and the device stays usable. `torch.cuda.graph` does neither.
    """
    torch.cuda.synchronize(device)
    torch.cuda.empty_cache()  # A graph's pool cannot use what is cached outside it.
    with _no_collection(), torch.cuda.device(device), torch.cuda.stream(_side_stream(device)):
        # A graph that finds no memory to begin with aborts the process when it is dropped.
        # So the memory is allocated first, and then left in the allocator's cache.
        torch.empty(_GENERATOR_BYTES, dtype=torch.uint8, device=device)
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(pool, capture_error_mode="thread_local")
        try:
            result = work()
        except BaseException:
            # Complaints about the unfinished graph would hide the cause.
            with suppress(RuntimeError), warnings.catch_warnings(action="ignore"):
                graph.capture_end()
            raise
        graph.capture_end()
    # `capture_begin` queued a write of the generator's state, which must not overwrite a replay's.
    _side_stream(device).synchronize()

    def replay() -> T:
        graph.replay()
        return result

    return replay


@contextmanager
def _no_collection() -> Iterator[None]:
    """Pauses garbage collection, since freeing a graph or pinned memory would spoil a capture."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class Replayed:
    """Runs work eagerly at the first call, and replays it later. The CPU always runs it eagerly."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._replay: Callable[[], None] | None = None

    def __call__(self, work: Callable[[], None]) -> None:
        if self._replay is None:
            work()
        else:
            self._replay()
        if self._replay is None and self._device.type == "cuda":
            self._replay = capture(work, self._device)
