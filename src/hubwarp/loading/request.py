"""What is asked of the samplers, and what those on the CPU hand back. It imports no torch."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from hubwarp.sampling.draws import CpuSampler, Draw


class Request(NamedTuple):
    targets: np.ndarray
    counters: tuple[int, ...]
    """They key the draws."""
    extra: np.ndarray
    """int64, of one length in all requests: whatever else the step needs on the device."""


class Requests:
    """An epoch's requests, each made when it is needed, so that the first step need not wait."""

    def __init__(self, count: int, make: Callable[[int], Request]) -> None:
        self._count, self._make = count, make

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, step: int) -> Request:
        return self._make(step)

    def __iter__(self) -> Iterator[Request]:
        return map(self._make, range(self._count))


class Prepared(NamedTuple):
    """It lasts until the next is asked for."""

    draw: Draw
    missed: np.ndarray | None
    """uint8 [misses, row bytes]: the rows that the cache lacks, if a worker has read them."""


class HostSampler(Protocol):
    def prepare(self, requests: Requests) -> Iterator[Prepared]: ...


class InProcess(NamedTuple):
    sampler: CpuSampler
    fanouts: Sequence[int]

    def prepare(self, requests: Requests) -> Iterator[Prepared]:
        for request in requests:
            yield Prepared(self.sampler.draw(request.targets, self.fanouts, request.counters), None)
