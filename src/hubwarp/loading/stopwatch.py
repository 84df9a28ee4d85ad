"""The stopwatch measures the time of each phase of a step."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

from hubwarp.config.settings import PHASES


class Stopwatch:
    """Times a step's phases.

    While timing is on, each phase waits for the device, so none overlap.
    """

    def __init__(self, device: torch.device, *, on: bool = False) -> None:
        self.on = on
        self._device = device
        self._seconds = dict.fromkeys(PHASES, 0.0)

    def __call__(self, phase: str) -> AbstractContextManager[None]:
        return self._timing(phase) if self.on else nullcontext()

    def take(self) -> dict[str, float]:
        """Returns each phase's seconds since the last call, or an empty dict if timing is off."""
        seconds = self._seconds
        self._seconds = dict.fromkeys(PHASES, 0.0)
        return seconds if self.on else {}

    @contextmanager
    def _timing(self, phase: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        torch.get_device_module(self._device).synchronize(self._device)
        self._seconds[phase] += time.perf_counter() - began
