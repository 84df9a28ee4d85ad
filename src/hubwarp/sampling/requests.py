"""What is asked of a sampler, and what it hands back. It imports no torch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from hubwarp.sampling.draws import NOTHING_HIDDEN, CpuSampler, Draw, Hidden

_AHEAD = 4


class Request(NamedTuple):
    """A mini-batch that is yet to be sampled."""

    targets: np.ndarray
    counters: tuple[int, ...]
    """They key the draws."""
    fields: Mapping[str, np.ndarray]
    """What else the step needs on the device, such as labels; of one shape in all requests."""
    hidden: Hidden = NOTHING_HIDDEN
    """Likewise of one shape."""


class Requests:
    """An epoch's requests, each made when it is needed, so that the first step need not wait."""

    def __init__(self, count: int, make: Callable[[int], Request]) -> None:
        self._count, self._make = count, make

    @classmethod
    def only(cls, request: Request) -> "Requests":
        return cls(1, lambda _: request)

    def made_ahead(self, beside: Executor) -> "Requests":
        """The same, with the next few under way whenever one is asked for."""
        started = lru_cache(4 * _AHEAD)(lambda step: beside.submit(self._make, step))

        def make(step: int) -> Request:
            own, *_ = map(started, range(step, min(step + _AHEAD, self._count)))
            return own.result()

        return Requests(self._count, make)

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, step: int) -> Request:
        return self._make(step)

    def __iter__(self) -> Iterator[Request]:
        return map(self._make, range(self._count))


class Prepared(NamedTuple):
    """A sampler's answer to a request. It lasts until the next is asked for."""

    draw: Draw
    missed: np.ndarray | None = None
    """uint8 [misses, row bytes]: the rows that the cache lacks, if a worker has read them."""


class Sampler(Protocol):
    """Answers requests in their order, in this process or in others."""

    def prepare(self, requests: Requests) -> Iterator[Prepared]: ...


class InProcess(NamedTuple):
    """A `Sampler` that draws when it is asked."""

    sampler: CpuSampler
    fanouts: Sequence[int]

    def prepare(self, requests: Requests) -> Iterator[Prepared]:
        for targets, counters, _, hidden in requests:
            yield Prepared(self.sampler.draw(targets, self.fanouts, counters, hidden))
