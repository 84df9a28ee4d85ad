"""These types are a sampler's requests and answers. The module imports no torch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np

from hubwarp.sampling.draws import NOTHING_HIDDEN, CpuSampler, Draw, Hidden
from hubwarp.sampling.trees import Past

_AHEAD = 4


class Request(NamedTuple):
    """A mini-batch that is yet to be sampled."""

    targets: np.ndarray
    counters: tuple[int, ...]
    """These integers seed the random draws."""
    fields: Mapping[str, np.ndarray]
    """Other arrays that the step needs on the device, such as labels.

    Each field has the same shape in all requests.
    """
    hidden: Hidden = NOTHING_HIDDEN
    """The edges that sampling leaves out. Their arrays have the same shapes in all requests."""
    past: Past | None = None
    """What each target may read, on a graph of events."""
    labor: bool = False
    """Whether a static graph's neighbours are drawn by layer-neighbour sampling."""

    def drawn_by(self, sampler: CpuSampler, fanouts: Sequence[int]) -> Draw:
        return sampler.draw(
            self.targets, fanouts, self.counters, self.hidden, self.past, labor=self.labor
        )


class Requests:
    """An epoch's requests, each made when it is needed, so that the first step need not wait."""

    def __init__(self, count: int, make: Callable[[int], Request]) -> None:
        self._count = count
        self._make = make

    @classmethod
    def only(cls, request: Request) -> "Requests":
        return cls(1, lambda _: request)

    def made_ahead(self, beside: Executor) -> "Requests":
        """Returns the same requests, of which `beside` makes the next few in the background."""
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
    """A sampler's answer to a request. It stays valid until the next answer is asked for."""

    draw: Draw
    missed: np.ndarray | None = None
    """The bytes of the rows that the cache lacks, as uint8, if a worker has read them."""


class Sampler(Protocol):
    """A sampler answers requests in their order, in this process or in others."""

    def prepare(self, requests: Requests) -> Iterator[Prepared]: ...


class InProcess(NamedTuple):
    """A `Sampler` that draws when it is asked."""

    sampler: CpuSampler
    fanouts: Sequence[int]

    def prepare(self, requests: Requests) -> Iterator[Prepared]:
        return (Prepared(request.drawn_by(self.sampler, self.fanouts)) for request in requests)
