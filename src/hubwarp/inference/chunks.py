"""This module cuts a layer's targets into chunks, and builds each chunk's block on the device."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from hubwarp.graph.block import Block
from hubwarp.graph.csr import Csr, offsets
from hubwarp.models.model import Model
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.device import DeviceSampler
from hubwarp.sampling.draws import Chunk, CpuSampler

T = TypeVar("T")


class CpuChunks:
    """Cuts nodes, in id order, into chunks as large as their distinct sources allow."""

    def __init__(self, csr: Csr, model: Model) -> None:
        self._sampler = CpuSampler(csr, csr, torch.get_num_threads())
        self.order = np.arange(csr.num_nodes, dtype=np.int32)

    def cut(
        self, targets: np.ndarray, fanout: int, max_sources: int, max_edges: int
    ) -> list[Chunk]:
        return self._sampler.chunks(targets, max_sources, max_edges)

    def block(self, chunk: Chunk, fanout: int) -> tuple[Tensor, Block]:
        """Returns the chunk's sources and its block. The fan-out is -1 or 0."""
        draw = self._sampler.draw(chunk.targets, [fanout])
        return torch.from_numpy(draw.nodes), blocks_of(draw, torch.device("cpu"))[0]

    def each(self, count: int, load: Callable[[int], T]) -> Iterator[T]:
        return map(load, range(count))


class GpuChunks:
    """Builds chunks on a GPU, from the edges on the host.

    Nodes go a community at a time, so that a chunk's targets share sources, whose rows then cross
    PCIe once.
    """

    def __init__(self, csr: Csr, model: Model, device: torch.device) -> None:
        self._csr = csr
        self._device = device
        in_weight = csr.in_weight() if model.needs.in_weight else None
        self._sampler = DeviceSampler(csr, in_weight, device, resident=False)
        self.order = np.arange(csr.num_nodes, dtype=np.int32)
        communities = self._sampler.communities()
        if communities is not None:
            self.order = communities.argsort(stable=True).int().cpu().numpy()

    def cut(
        self, targets: np.ndarray, fanout: int, max_sources: int, max_edges: int
    ) -> list[Chunk]:
        """Cuts the targets into chunks.

        Each edge counts as a new source, since finding the repeats is the GPU's work.
        """
        nodes = self._csr.num_nodes
        indptr = self._csr.indptr
        edges = indptr[targets + 1] - indptr[targets]
        if not fanout:
            edges[:] = 0
        before = offsets(edges + 1)
        limit = max_edges if nodes <= max_sources else min(max_sources, max_edges)
        ends = [0]
        while ends[-1] < len(targets):
            within = np.searchsorted(before, before[ends[-1]] + limit, side="right") - 1
            ends.append(max(int(within), ends[-1] + 1))
        chunks = []
        for start, end in pairwise(ends):
            items = int(before[end] - before[start])
            chunks.append(Chunk(targets[start:end], min(items, nodes), items - (end - start)))
        return chunks

    def block(self, chunk: Chunk, fanout: int) -> tuple[Tensor, Block]:
        return self._sampler.whole_block(chunk, fanout)

    def each(self, count: int, load: Callable[[int], T]) -> Iterator[T]:
        """Yields the chunks, loading one ahead on alternate streams so that PCIe stays busy."""
        if count < 2:
            yield from map(load, range(count))
            return
        device_module = torch.get_device_module(self._device)
        current = device_module.current_stream(self._device)
        streams = _loading_streams(self._device)
        loaded: list[T] = []
        for index in range(count + 1):
            if index < count:
                # This chunk reuses the memory of the chunk two before it, so that one must be done.
                streams[index % 2].wait_stream(current)
                with device_module.stream(streams[index % 2]):
                    loaded.append(load(index))
            if index > 0:
                current.wait_stream(streams[(index - 1) % 2])
                yield loaded.pop(0)


@cache
def _loading_streams(device: torch.device) -> Sequence[Any]:
    """Returns the streams of all chunks, since torch keeps freed memory apart for each stream."""
    return [
        torch.cuda.Stream(device) if device.type == "cuda" else torch.cpu.Stream() for _ in range(2)
    ]
