"""A model's exact outputs, a layer at a time, in chunks of bounded size, shared among the ranks."""

import math
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.graph.arrays import row_blocks
from hubwarp.graph.block import Block
from hubwarp.graph.csr import offsets
from hubwarp.graph.store import GraphStore
from hubwarp.models.model import Model
from hubwarp.progress import progress
from hubwarp.runtime.world import World
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.device import DeviceSampler
from hubwarp.sampling.draws import Chunk, CpuSampler

_SPILL_BYTES = 2**30
# What a target's own row costs, in edges, when a layer is divided among the ranks.
_EDGES_A_TARGET = 8


class Inferred(NamedTuple):
    """A row for each node that was asked for."""

    outputs: np.ndarray
    embeddings: np.ndarray | None


class _Prepared(NamedTuple):
    targets: np.ndarray
    rows: Tensor
    """Of the layer's input, one for each of the block's sources."""
    block: Block


class Inference:
    """Runs a model for some nodes, on their whole neighbourhoods in the whole graph.

    A layer is computed only for the nodes that the later ones read, and each rank takes a run of
    those. Its output stays on the device if it is no larger than a chunk; else it goes to the host,
    once for all ranks there, and when large to a mapped file. It is dropped after the next layer,
    unless the head reads it. The blocks are kept for the next call, if together they are no larger
    than a chunk.

    `nodes` ascend. All ranks give the same arguments, and make the same calls.
    """

    def __init__(
        self, store: GraphStore, model: Model, nodes: np.ndarray, world: World, chunk_bytes: int
    ) -> None:
        self.nodes, self._model, self._world, self._chunk_bytes = nodes, model, world, chunk_bytes
        self._csr, self._last = store.csr, model.num_layers - 1
        self._sampler = CpuSampler(store.csr, store.csr, torch.get_num_threads())
        self._depth = store.csr.depths(nodes, self._last * model.reads_neighbours)
        self._spans: list[list[slice]] = []
        self._chunks: list[list[Chunk]] = []
        degree = store.csr.in_degree()
        for layer in range(model.num_layers):
            targets = np.flatnonzero(self._computed(layer)).astype(np.int32)
            self._spans.append(_even_spans(degree[targets] + _EDGES_A_TARGET, world.size))
            row_bytes = 4 * max(model.widths[layer : layer + 2])
            if model.jumps and layer == self._last:
                row_bytes *= 2 * model.num_layers  # Each layer's rows, and again side by side.
            limits = (chunk_bytes // row_bytes, chunk_bytes // 8)
            self._chunks.append(self._sampler.chunks(targets[self._spans[-1][world.rank]], *limits))
        every = [chunk for chunks in self._chunks for chunk in chunks]
        self._keeps = sum(8 * each.edges + 48 * each.sources for each in every) <= chunk_bytes
        self._kept: dict[int, list[_Prepared]] = {}

    @torch.no_grad()
    def run(self, features: FeatureStore, scratch: Path, *, embed: bool = False) -> Inferred:
        """Every rank gets the whole result. Spills go to the disk of `scratch`."""
        model, world, total = self._model.eval(), self._world, sum(map(len, self._chunks))
        first_read = 0 if model.jumps else self._last - embed
        earlier: list[tuple[FeatureStore, np.ndarray]] = []
        with progress("evaluate", total, "chunks", quiet=world.rank > 0) as advance:
            for layer in range(self._last):
                table = self._table(layer, model.widths[layer + 1], scratch)
                for span, prepared in self._placed(layer):
                    table[span] = self._apply(layer, prepared, features)
                    advance(1)
                self._exchange(layer, table)
                features = FeatureStore(HostFeatures(table, world.device))
                if layer >= first_read:
                    earlier.append((features, self._places(layer)))

            readers = [model.head, model.embed][: 1 + embed]
            no_rows = [torch.empty(0, width, device=world.device) for width in model.widths[1:]]
            tables = [self._table(self._last, read(no_rows).shape[1], scratch) for read in readers]
            for span, prepared in self._placed(self._last):
                outputs = [
                    kept.read(places[prepared.targets]).rows.collect() for kept, places in earlier
                ]
                outputs.append(self._apply(self._last, prepared, features))
                for table, read in zip(tables, readers, strict=True):
                    table[span] = read(outputs)
                advance(1)
        for table in tables:
            self._exchange(self._last, table)
        return Inferred(tables[0].numpy(), tables[1].numpy() if embed else None)

    @torch.no_grad()
    def rehearse(self, features: FeatureStore) -> None:
        """Holds what a real call holds, and runs each layer's heaviest chunks, for the probe."""
        model, device, held = self._model.eval(), self._world.device, []
        for layer, chunks in enumerate(self._chunks):
            sizes = np.array([(len(each.targets), each.sources, each.edges) for each in chunks])
            heaviest = sorted(set(sizes.argmax(axis=0))) if chunks else []
            width = model.widths[layer + 1]
            rows = self._spans[layer][-1].stop if self._on_device(layer, width) else 1
            stand_in = torch.ones((rows, width), device=device if rows > 1 else "cpu")
            held += [stand_in] * model.jumps
            for prepared in self._prepared(layer, [chunks[index] for index in heaviest]):
                ids = prepared.rows % len(features.host.table)
                out = self._apply(layer, prepared._replace(rows=ids), features)
                if layer == self._last:
                    model.head([out.clone() for _ in held[1:]] + [out])
                del out
            features = FeatureStore(HostFeatures(stand_in, device))

    def _computed(self, layer: int) -> np.ndarray:
        """bool [nodes]: the targets of a layer."""
        return (self._depth >= 0) & (self._depth <= self._last - layer)

    def _places(self, layer: int) -> np.ndarray:
        """int32 [nodes]: where a layer's output has each of its targets."""
        return self._computed(layer).cumsum(dtype=np.int32) - 1

    def _placed(self, layer: int) -> Iterable[tuple[slice, _Prepared]]:
        """This rank's chunks of a layer, each with its rows in the layer's output."""
        first = self._spans[layer][self._world.rank].start
        for prepared in self._prepared(layer):
            yield slice(first, first := first + len(prepared.targets)), prepared

    def _prepared(self, layer: int, enough: list[Chunk] | None = None) -> Iterable[_Prepared]:
        """A layer's chunks; only those that are `enough`, unless all are kept anyway."""
        if layer in self._kept:
            return self._kept[layer]
        device = self._world.device
        places = None if layer == 0 else torch.from_numpy(self._places(layer - 1)).to(device)

        def prepare(chunk: Chunk) -> _Prepared:
            sources, block = self._whole_block(chunk)
            return _Prepared(chunk.targets, sources if places is None else places[sources], block)

        if not self._keeps:
            return map(prepare, enough or self._chunks[layer])
        self._kept[layer] = [prepare(chunk) for chunk in self._chunks[layer]]
        return self._kept[layer]

    def _whole_block(self, chunk: Chunk) -> tuple[Tensor, Block]:
        fanout, device = -1 if self._model.reads_neighbours else 0, self._world.device
        if device.type == "cuda":
            return self._device_sampler.whole_block(chunk, fanout)
        draw = self._sampler.draw(chunk.targets, [fanout])
        return torch.from_numpy(draw.nodes), blocks_of(draw, device)[0]

    @cached_property
    def _device_sampler(self) -> DeviceSampler:
        in_weight = self._csr.in_weight() if self._model.reads_in_weight else None
        return DeviceSampler(self._csr, in_weight, self._world.device, resident=False)

    def _apply(self, layer: int, prepared: _Prepared, features: FeatureStore) -> Tensor:
        rows = features.read(prepared.rows).rows
        x = self._model.encode(rows) if layer == 0 else rows
        return self._model.layer(layer, x, prepared.block).float()

    def _on_device(self, layer: int, width: int) -> bool:
        return layer < self._last and 4 * self._spans[layer][-1].stop * width <= self._chunk_bytes

    def _table(self, layer: int, width: int, scratch: Path) -> Tensor:
        shape = (self._spans[layer][-1].stop, width)
        if self._on_device(layer, width):
            return torch.empty(shape, device=self._world.device)
        spills = 4 * math.prod(shape) > _SPILL_BYTES
        return self._world.host.shared(shape, torch.float32, scratch if spills else None)

    def _exchange(self, layer: int, table: Tensor) -> None:
        """Completes a table of which each rank has written its span."""
        world, host = self._world, self._world.host
        for owner, span in enumerate(self._spans[layer]):
            rows = table[span]
            if self._on_device(layer, table.shape[1]):
                world.broadcast(rows, owner)
            elif host.size < world.size:
                keeps = host.rank == 0 and owner // host.size != world.rank // host.size
                for block in row_blocks(len(rows), 4 * table.shape[1]):
                    in_place = keeps or owner == world.rank
                    into = rows[block] if in_place else torch.empty_like(rows[block])
                    world.broadcast(into, owner)
        host.wait()


def _even_spans(costs: np.ndarray, count: int) -> list[slice]:
    before = offsets(costs)
    ends = np.searchsorted(before, before[-1] * np.arange(count + 1) // count).tolist()
    return [slice(*pair) for pair in pairwise(ends)]
