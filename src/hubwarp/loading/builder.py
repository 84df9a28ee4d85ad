"""This module lays out a GPU's memory for sampled batches, and builds their feed."""

from collections.abc import Callable
from typing import Self

import numpy as np
import torch
from pydantic import AliasChoices, Field

from hubwarp.cache.features import FeatureStore
from hubwarp.loading.feed import DirectFeed, Feed
from hubwarp.loading.pipeline import Pipeline
from hubwarp.loading.slot import BatchFormat
from hubwarp.loading.stopwatch import Stopwatch
from hubwarp.sampling.capacity import capacity_for, find_capacity
from hubwarp.sampling.device import DeviceSampler, EdgeCache, TreeSampler, topology_bytes
from hubwarp.sampling.draws import CpuSampler, Sizes
from hubwarp.sampling.requests import InProcess, Request, Sampler
from hubwarp.versioned import Fields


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


def layout_for(
    form: BatchFormat,
    nodes: np.ndarray,
    batch_size: int,
    *,
    row_bytes: int,
    allowed: int,
    repeats: bool = False,
) -> MemoryLayout:
    """Plans the layout of one process's batches of `nodes`, among which there may be `repeats`."""
    batch_size = max(1, min(batch_size, len(nodes)))
    capacity = find_capacity(_cpu_sampler(form), nodes, batch_size, form.fanouts, repeats=repeats)
    return _layout(form, capacity, row_bytes, allowed)


def layout_like(
    form: BatchFormat,
    trial_batch: Callable[[int], Request],
    most_targets: int,
    *,
    row_bytes: int,
    allowed: int,
) -> MemoryLayout:
    """Plans the layout of one process's batches, which are like the numbered trial batches."""
    capacity = capacity_for(_cpu_sampler(form), trial_batch, most_targets, form.fanouts)
    return _layout(form, capacity, row_bytes, allowed)


def _layout(form: BatchFormat, capacity: Sizes, row_bytes: int, allowed: int) -> MemoryLayout:
    graph_bytes = topology_bytes(form.part or form.whole)
    return MemoryLayout.plan(
        capacity, row_bytes=row_bytes, graph_bytes=graph_bytes, allowed=allowed
    )


def build_feed(
    form: BatchFormat,
    features: FeatureStore,
    layout: MemoryLayout | None,
    on_host: Sampler | None = None,
    clock: Stopwatch | None = None,
) -> Feed:
    """Returns a GPU's pipeline, or the CPU's feed if there is no layout.

    By default the host samples in this process, on all of torch's threads, and nothing is timed.
    """
    device = features.host.device
    on_host = on_host or InProcess(_cpu_sampler(form), form.fanouts)
    clock = clock or Stopwatch(device)
    if layout is None:
        return DirectFeed(on_host, features, clock)
    on_device = _device_sampler(form, layout, device) if form.on_device else None
    return Pipeline(form, Sizes(layout.capacity), features, on_host, on_device, clock)


def _device_sampler(
    form: BatchFormat, layout: MemoryLayout, device: torch.device
) -> DeviceSampler | TreeSampler:
    csr = form.part or form.whole
    resident = layout.resident
    cached = layout.edge_cache
    if past := form.example.past:
        return TreeSampler(csr, past, device, resident=resident, cached=cached)
    in_weight = form.whole.in_weight() if form.in_weight else None
    labor = form.example.labor
    return DeviceSampler(csr, in_weight, device, resident=resident, cached=cached, labor=labor)


def _cpu_sampler(form: BatchFormat) -> CpuSampler:
    threads = torch.get_num_threads()
    return CpuSampler(form.part or form.whole, form.whole, threads, edge_ids=form.edge_ids)
