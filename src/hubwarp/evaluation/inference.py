"""Exact logits, a layer at a time, in chunks of bounded size, shared among the ranks."""

import math
from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.graph.arrays import row_blocks
from hubwarp.graph.csr import offsets
from hubwarp.graph.graph import Graph
from hubwarp.graph.store import GraphStore
from hubwarp.models.network import Model
from hubwarp.progress import progress
from hubwarp.runtime.world import World
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import Chunk, CpuSampler

_SPILL_BYTES = 2**30
# What a target's own row costs, in edges, when a layer is divided among the ranks.
_EDGES_A_TARGET = 8


class _Prepared(NamedTuple):
    rows: np.ndarray
    """Of the layer's input, one for each of the block's sources."""
    block: Graph


class Inference:
    """Scores some nodes from their whole neighbourhoods in the whole graph.

    A layer is computed only for the vertices that the later ones read, and each rank takes a run of
    those. Its output stays on the device if it is no larger than a chunk; else it goes to the host,
    once for all ranks there, and when large to a mapped file. The blocks too are kept for the next
    call, if together they are no larger than a chunk.
    """

    def __init__(
        self, store: GraphStore, model: Model, nodes: np.ndarray, world: World, chunk_bytes: int
    ) -> None:
        """`nodes` ascend. All ranks give the same arguments, and make the same calls."""
        self.nodes, self._model, self._world, self._chunk_bytes = nodes, model, world, chunk_bytes
        self._sampler = CpuSampler(store.csr, store.csr, torch.get_num_threads())
        self._layers, degree = len(model.widths) - 1, store.csr.in_degree()
        self._depth = store.csr.depths(nodes, self._layers - 1)
        self._spans: list[list[slice]] = []
        self._chunks: list[list[Chunk]] = []
        for layer in range(self._layers):
            targets = np.flatnonzero(self._computed(layer)).astype(np.int32)
            self._spans.append(_even_spans(degree[targets] + _EDGES_A_TARGET, world.size))
            row_bytes = 4 * max(model.widths[layer : layer + 2])
            limits = (chunk_bytes // row_bytes, chunk_bytes // 8)
            self._chunks.append(self._sampler.chunks(targets[self._spans[-1][world.rank]], *limits))
        every = [chunk for chunks in self._chunks for chunk in chunks]
        self._keeps = sum(8 * each.edges + 48 * each.sources for each in every) <= chunk_bytes
        self._kept: dict[int, list[_Prepared]] = {}

    def logits(self, features: FeatureStore, scratch: Path) -> np.ndarray:
        """A row for each node, on every rank. Spills go to the disk of `scratch`."""
        return self.last_layer(features, scratch)[1]

    def last_layer(self, features: FeatureStore, scratch: Path) -> tuple[Tensor, np.ndarray]:
        """Its input, for the vertices that it reads, and the logits."""
        world, total = self._world, sum(map(len, self._chunks))
        with progress("evaluate", total, "chunks", quiet=world.rank > 0) as advance:
            for layer in range(self._layers):
                out, first = self._table(layer, scratch), self._spans[layer][world.rank].start
                for prepared in self._prepared(layer):
                    count = prepared.block.num_targets
                    out[first : first + count] = self._apply(layer, prepared, features)
                    first += count
                    advance(1)
                self._exchange(layer, out)
                if layer < self._layers - 1:
                    features = FeatureStore(HostFeatures(out, world.device))
        return features.host.table, out.numpy()

    def rehearse(self, features: FeatureStore) -> None:
        """Holds what a real call holds, and runs each layer's heaviest chunks, for the probe."""
        for layer, chunks in enumerate(self._chunks):
            sizes = np.array([(len(each.targets), each.sources, each.edges) for each in chunks])
            heaviest = sorted(set(sizes.argmax(axis=0))) if chunks else []
            rows, width = self._shape(layer)
            rows = rows if self._on_device(layer) else 1
            stand_in = torch.ones((rows, width), device=self._world.device if rows > 1 else "cpu")
            for prepared in self._prepared(layer, [chunks[index] for index in heaviest]):
                ids = prepared.rows % len(features.host.table)
                self._apply(layer, prepared._replace(rows=ids), features)
            features = FeatureStore(HostFeatures(stand_in, self._world.device))

    def _computed(self, layer: int) -> np.ndarray:
        """bool [vertices]: the targets of a layer."""
        return (self._depth >= 0) & (self._depth < self._layers - layer)

    def _prepared(self, layer: int, enough: list[Chunk] | None = None) -> Iterable[_Prepared]:
        """A layer's chunks; only those that are `enough`, unless all are kept anyway."""
        if layer in self._kept:
            return self._kept[layer]
        places = None if layer == 0 else self._computed(layer - 1).cumsum(dtype=np.int32) - 1

        def prepare(chunk: Chunk) -> _Prepared:
            draw = self._sampler.draw(chunk.targets, [-1])
            rows = draw.nodes if places is None else places[draw.nodes]
            return _Prepared(rows, blocks_of(draw, self._world.device)[0])

        if not self._keeps:
            return map(prepare, enough or self._chunks[layer])
        self._kept[layer] = [prepare(chunk) for chunk in self._chunks[layer]]
        return self._kept[layer]

    @torch.no_grad()
    def _apply(self, layer: int, prepared: _Prepared, features: FeatureStore) -> Tensor:
        x = features.fetch(prepared.rows)
        return self._model.eval().layer(layer, x, prepared.block).float()

    def _shape(self, layer: int) -> tuple[int, int]:
        return self._spans[layer][-1].stop, self._model.widths[layer + 1]

    def _on_device(self, layer: int) -> bool:
        return layer < self._layers - 1 and 4 * math.prod(self._shape(layer)) <= self._chunk_bytes

    def _table(self, layer: int, scratch: Path) -> Tensor:
        shape = self._shape(layer)
        if self._on_device(layer):
            return torch.empty(shape, device=self._world.device)
        spills = 4 * math.prod(shape) > _SPILL_BYTES
        return self._world.host.shared(shape, torch.float32, scratch if spills else None)

    def _exchange(self, layer: int, table: Tensor) -> None:
        """Completes a table of which each rank has written its span."""
        world, host = self._world, self._world.host
        for owner, span in enumerate(self._spans[layer]):
            rows = table[span]
            if self._on_device(layer):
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
