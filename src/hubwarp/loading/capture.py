"""Recording work as a CUDA graph."""

import gc
from collections.abc import Callable
from functools import cache
from typing import Any

import torch


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """One for all captures, since cuBLAS keeps memory for each stream that it has seen."""
    return torch.cuda.Stream(device)


def warm_up(work: Callable[[], None], device: torch.device) -> None:
    """Does the work where it will be captured, so that libraries set themselves up now."""
    torch.cuda.synchronize(device)
    with torch.cuda.stream(_side_stream(device)):
        work()
    torch.cuda.synchronize(device)


def capture(work: Callable[[], None], device: torch.device, pool: Any = None) -> Callable[[], None]:
    """Records the work without doing it. The result does it, on the current stream."""
    graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
    gc.disable()  # Freeing another graph, or pinned memory, would spoil the capture.
    try:
        with (
            torch.cuda.device(device),
            torch.cuda.graph(graph, pool, _side_stream(device), "thread_local"),
        ):
            work()
    finally:
        if collecting:
            gc.enable()
    return graph.replay


class Replayed:
    """Does some work as it is the first time, and from then on replays it. Not so on the CPU."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._replay: Callable[[], None] | None = None

    def __call__(self, work: Callable[[], None]) -> None:
        (self._replay or work)()
        if self._replay is None and self._device.type == "cuda":
            self._replay = capture(work, self._device)
