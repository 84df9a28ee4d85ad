"""Putting a feed together, by one set of memory rules, for the trainer and for `BlockLoader`."""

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
    """How a pipeline lies in a GPU's memory.

    Only the capacity has an effect on results, and it does not depend on the memory.
    """

    capacity: list[int]
    """The `Sizes` of a batch's buffers."""
    # Probes before version 3 call it `tight`.
    low_memory: bool = Field(validation_alias=AliasChoices("low_memory", "tight"))
    """Whether a batch is a large share of the memory. Then only one batch's misses are staged at a
    time, and the captured step gives its memory back while anything else needs some."""
    resident: bool
    """Whether the GPU's sampler has the edges on the GPU, or reads them from the host."""
    edge_cache: EdgeCache = EdgeCache()
    """Those that it has there all the same, if they are not resident."""

    @classmethod
    def plan(cls, capacity: Sizes, *, row_bytes: int, graph_bytes: int, allowed: int) -> Self:
        """`row_bytes` is of a batch's widest rows, and `graph_bytes` of the sampled graph."""
        low_memory = capacity.inputs * row_bytes > allowed // 16
        resident = graph_bytes <= allowed // (16 if low_memory else 4)
        return cls(capacity=list(capacity), low_memory=low_memory, resident=resident)

    @property
    def batch_rows(self) -> int:
        return Sizes(self.capacity).inputs

    @property
    def staging_buffers(self) -> int:
        """The batches whose misses are staged at once."""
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
    """Without a layout, the CPU's feed.

    If a GPU is to sample, `on_device` is the graph that it samples, and the whole one.
    """
    if layout is None:
        return DirectFeed(sampler, features, clock)
    device_sampler = None
    if on_device is not None:
        part, whole = on_device
        in_weight, device = whole.in_weight() if form.in_weight else None, features.host.device
        device_sampler = DeviceSampler(
            part, in_weight, device, resident=layout.resident, cached=layout.edge_cache
        )
    return Pipeline(form, Sizes(layout.capacity), features, sampler, device_sampler, clock)
