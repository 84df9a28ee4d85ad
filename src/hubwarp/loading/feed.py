"""Feeds, which turn requests into batches on the device; and those whose batches are exact."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore, Fetched
from hubwarp.graph.block import Block
from hubwarp.loading.stopwatch import Stopwatch
from hubwarp.ops.scattered import Scattered
from hubwarp.ops.sparse_rows import SparseRows
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.requests import Prepared, Request, Requests, Sampler


class Inputs(NamedTuple):
    """What a step reads, all on the device."""

    nodes: Tensor
    """The nodes whose features are read. The targets come first."""
    rows: Scattered | SparseRows
    """Their features."""
    blocks: list[Block]
    """Input layer first."""
    fields: Mapping[str, Tensor]
    """Those of the request."""


class Loaded(Protocol):
    """A batch on the device, which lasts until the next is asked for."""

    num_inputs: int
    num_missed: int
    """The input nodes whose rows the cache lacks."""
    replayable: bool
    """Whether later batches will come as this object, at the same addresses."""

    def inputs(self, *, padded: bool = False, copied: bool = False) -> Inputs:
        """With `padded`, of the shapes that all batches of a replayable one have.

        With `copied`, later batches leave its blocks as they are.
        """


class Feed(Protocol):
    """Samples an epoch's requests and loads their rows."""

    def batches(self, requests: Requests) -> Iterator[Loaded]: ...


@dataclass(eq=False)
class Exact:
    """A `Loaded` batch without padding."""

    given: Inputs
    fetched: Fetched
    replayable: bool = False

    def __post_init__(self) -> None:
        self.num_inputs, self.num_missed = len(self.given.nodes), len(self.fetched.missed)

    def inputs(self, *, padded: bool = False, copied: bool = False) -> Inputs:
        return self.given


def missed_rows(prepared: Prepared, features: FeatureStore) -> Tensor | None:
    if prepared.missed is None or len(prepared.missed) == 0:
        return None
    return torch.from_numpy(prepared.missed).view(features.host.table.dtype)


def load_exact(request: Request, prepared: Prepared, features: FeatureStore) -> Exact:
    device, draw = features.host.device, prepared.draw
    nodes = torch.from_numpy(draw.nodes).to(device)
    fetched = features.read(nodes, missed_rows(prepared, features))
    fields = {name: torch.from_numpy(each).to(device) for name, each in request.fields.items()}
    return Exact(Inputs(nodes, fetched.rows, blocks_of(draw, device), fields), fetched)


class DirectFeed(NamedTuple):
    """The CPU's `Feed`, which makes one batch at a time."""

    sampler: Sampler
    features: FeatureStore
    clock: Stopwatch

    def batches(self, requests: Requests) -> Iterator[Loaded]:
        draws = self.sampler.prepare(requests)
        for request in requests:
            with self.clock("sampling"):
                prepared = next(draws)
            with self.clock("loading"):
                batch = load_exact(request, prepared, self.features)
            yield batch


class FixedFeed:
    """The `Feed` of requests that differ in their fields alone. It builds the blocks once."""

    def __init__(self, sampler: Sampler, features: FeatureStore, clock: Stopwatch) -> None:
        self._sampler, self._features, self._clock = sampler, features, clock
        self._batch: Exact | None = None

    def batches(self, requests: Requests) -> Iterator[Loaded]:
        for request in requests:
            if self._batch is None:
                with self._clock("sampling"):
                    (prepared,) = self._sampler.prepare(Requests.only(request))
                self._batch = load_exact(request, prepared, self._features)
                self._batch.replayable = True
            with self._clock("loading"):
                self._renew(self._batch, request)
            yield self._batch

    def _renew(self, batch: Exact, request: Request) -> None:
        for name, values in request.fields.items():
            batch.given.fields[name].copy_(torch.from_numpy(values), non_blocking=True)
        if (staging := batch.fetched.staging) is not None:  # A validation has used it since.
            self._features.stage(batch.fetched.missed, staging, None)
