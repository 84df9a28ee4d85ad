"""This module builds the feeds of the trainer and `BlockLoader`, by one set of memory rules."""

from typing import Self

from pydantic import AliasChoices, Field

from hubwarp.cache.features import FeatureStore
from hubwarp.files import Fields
from hubwarp.graph.csr import Csr
from hubwarp.loading.feed import DirectFeed, Feed
from hubwarp.loading.pipeline import Pipeline
from hubwarp.loading.slot import BatchFormat
from hubwarp.loading.stopwatch import Stopwatch
from hubwarp.sampling.device import DeviceSampler, EdgeCache
from hubwarp.sampling.draws import Sizes
from hubwarp.sampling.requests import Sampler


class MemoryLayout(Fields):
    """Describes how a pipeline uses a GPU's memory.

    Only the capacity affects results, and the capacity does not depend on the memory.
    """

    capacity: list[int]
    """The capacity holds the `Sizes` of a batch's buffers."""
    # Probe records before version 3 call this field `tight`.
    low_memory: bool = Field(validation_alias=AliasChoices("low_memory", "tight"))
    """This is true if a batch takes a large share of the memory.

    Only one batch's misses are then staged at a time, and the captured step gives its memory back
    while other work needs some.
    """
    resident: bool
    """If true, the GPU's sampler keeps the edges on the GPU. Otherwise it reads the host's."""
    edge_cache: EdgeCache = EdgeCache()
    """The edge cache names the edges that stay on the GPU when the graph is not resident."""

    @classmethod
    def plan(cls, capacity: Sizes, *, row_bytes: int, graph_bytes: int, allowed: int) -> Self:
        """Chooses the layout for a rank that may use `allowed` bytes.

        `row_bytes` is the size of a batch's widest row, and `graph_bytes` is the size of the graph
        that is sampled.
        """
        low_memory = capacity.inputs * row_bytes > allowed // 16
        resident = graph_bytes <= allowed // (16 if low_memory else 4)
        return cls(capacity=list(capacity), low_memory=low_memory, resident=resident)

    @property
    def batch_rows(self) -> int:
        return Sizes(self.capacity).inputs

    @property
    def staging_buffers(self) -> int:
        """Returns the number of batches whose misses are staged at once."""
        return 1 if self.low_memory else 2

    def staged_rows(self, uncached: int) -> int:
        return self.staging_buffers * min(self.batch_rows, uncached)


def build_feed(
    form: BatchFormat,
    layout: MemoryLayout | None,
    features: FeatureStore,
    sampler: Sampler,
    clock: Stopwatch,
    *,
    on_device: tuple[Csr, Csr] | None,
) -> Feed:
    """Returns a GPU's pipeline, or the CPU's feed if there is no layout.

    If the GPU is to sample, `on_device` holds the graph to sample from and the whole graph.
    """
    if layout is None:
        return DirectFeed(sampler, features, clock)
    device_sampler = None
    if on_device is not None:
        part, whole = on_device
        in_weight = whole.in_weight() if form.in_weight else None
        device = features.host.device
        device_sampler = DeviceSampler(
            part, in_weight, device, resident=layout.resident, cached=layout.edge_cache
        )
    return Pipeline(form, Sizes(layout.capacity), features, sampler, device_sampler, clock)
