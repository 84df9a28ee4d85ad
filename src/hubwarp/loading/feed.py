"""Batches of their exact size, made one at a time: the CPU's way, and a GPU's slow path."""

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.graph.graph import Graph
from hubwarp.loading.request import HostSampler, Prepared, Request, Requests
from hubwarp.loading.stopwatch import Stopwatch
from hubwarp.ops.scattered import Scattered
from hubwarp.sampling.blocks import blocks_of


class Inputs(NamedTuple):
    """What a step reads, all on the device."""

    nodes: Tensor
    rows: Scattered
    blocks: list[Graph]
    extra: Tensor


class Loaded(Protocol):
    """A batch, which lasts until the next is asked for."""

    @property
    def counts(self) -> tuple[int, int]:
        """Its input vertices, and the misses among them."""

    def inputs(self) -> Inputs: ...

    def release_rows(self) -> None:
        """To be called once the work that reads `rows` is queued."""


class Exact(NamedTuple):
    given: Inputs
    counts: tuple[int, int]

    def inputs(self) -> Inputs:
        return self.given

    def release_rows(self) -> None:
        """Nothing waits for them."""


def missed_rows(prepared: Prepared, features: FeatureStore) -> Tensor | None:
    if prepared.missed is None or len(prepared.missed) == 0:
        return None
    return torch.from_numpy(prepared.missed).view(features.host.table.dtype)


def load_exact(request: Request, prepared: Prepared, features: FeatureStore) -> Exact:
    device, draw = features.host.device, prepared.draw
    rows, missed = features.read(draw.nodes, missed_rows(prepared, features))
    nodes, extra = (torch.from_numpy(each).to(device) for each in (draw.nodes, request.extra))
    return Exact(Inputs(nodes, rows, blocks_of(draw, device), extra), (len(nodes), missed))


class DirectFeed(NamedTuple):
    sampler: HostSampler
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
