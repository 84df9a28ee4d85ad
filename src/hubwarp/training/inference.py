"""Exact logits, a layer at a time, in chunks of bounded size."""

import math
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.graph.arrays import create_array
from hubwarp.graph.graph import Graph
from hubwarp.graph.store import GraphStore
from hubwarp.progress import progress
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import Chunk, Drawer
from hubwarp.training.model import Network

_SPILL_BYTES = 2**30


class _Prepared(NamedTuple):
    rows: np.ndarray
    """Of the layer's input, one for each of the block's sources."""
    block: Graph


class Inference:
    """Scores some nodes from their whole neighbourhoods in the whole graph.

    A layer is computed only for the vertices that the later ones read. Its output stays on the
    device if it is no larger than a chunk; else it goes to the host, and when large to a mapped
    file. The blocks too are kept for the next call, if together they are no larger than a chunk.
    """

    def __init__(
        self, store: GraphStore, model: Network, nodes: np.ndarray, chunk_bytes: int
    ) -> None:
        """`nodes` ascend."""
        self.nodes, self._model, self._chunk_bytes = nodes, model, chunk_bytes
        self._device = next(model.parameters()).device
        self._sampler = Drawer(store.csr, store.csr, torch.get_num_threads())
        layers = len(model.convs)
        self._depth = store.csr.depths(nodes, layers - 1)
        self._chunks: list[list[Chunk]] = []
        for layer in range(layers):
            targets = np.flatnonzero(self._computed(layer)).astype(np.int32)
            row_bytes = 4 * max(model.widths[layer : layer + 2])
            limits = (chunk_bytes // row_bytes, chunk_bytes // 8)
            self._chunks.append(self._sampler.chunks(targets, *limits))
        every = [chunk for chunks in self._chunks for chunk in chunks]
        self._keeps = sum(8 * each.edges + 48 * each.sources for each in every) <= chunk_bytes
        self._kept: dict[int, list[_Prepared]] = {}

    def logits(
        self, features: FeatureStore, scratch: Path
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the nodes in order, in runs, with their logits. Spills go under `scratch`."""
        last, total = len(self._chunks) - 1, sum(map(len, self._chunks))
        with (
            tempfile.TemporaryDirectory(dir=scratch) as spills,
            progress("evaluate", total, "chunks") as advance,
        ):
            for layer in range(last):
                hidden, first = self._table(layer, Path(spills, f"{layer}.npy")), 0
                for prepared in self._prepared(layer):
                    count = prepared.block.num_targets
                    hidden[first : first + count] = self._apply(layer, prepared, features)
                    first += count
                    advance(1)
                features = FeatureStore(HostFeatures(hidden, self._device))
            for chunk, prepared in zip(self._chunks[last], self._prepared(last), strict=True):
                yield chunk.targets, self._apply(last, prepared, features).cpu().numpy()
                advance(1)

    def rehearse(self, features: FeatureStore) -> None:
        """Holds what a real call holds, and runs each layer's heaviest chunks, for the probe."""
        for layer, chunks in enumerate(self._chunks):
            sizes = np.array([(len(each.targets), each.sources, each.edges) for each in chunks])
            heaviest = sorted(set(sizes.argmax(axis=0)))
            rows, width = self._shape(layer)
            rows = rows if layer < len(self._chunks) - 1 and self._on_device(layer) else 1
            stand_in = torch.ones((rows, width), device=self._device if rows > 1 else "cpu")
            for prepared in self._prepared(layer, [chunks[index] for index in heaviest]):
                ids = prepared.rows % len(features.host.table)
                self._apply(layer, prepared._replace(rows=ids), features)
            features = FeatureStore(HostFeatures(stand_in, self._device))

    def _computed(self, layer: int) -> np.ndarray:
        """bool [vertices]: the targets of a layer."""
        return (self._depth >= 0) & (self._depth < len(self._model.convs) - layer)

    def _prepared(self, layer: int, enough: list[Chunk] | None = None) -> Iterable[_Prepared]:
        """A layer's chunks; only those that are `enough`, unless all are kept anyway."""
        if layer in self._kept:
            return self._kept[layer]
        places = None if layer == 0 else self._computed(layer - 1).cumsum(dtype=np.int32) - 1

        def prepare(chunk: Chunk) -> _Prepared:
            draw = self._sampler.draw(chunk.targets, [-1])
            rows = draw.nodes if places is None else places[draw.nodes]
            return _Prepared(rows, blocks_of(draw, self._device)[0])

        if not self._keeps:
            return map(prepare, enough or self._chunks[layer])
        self._kept[layer] = [prepare(chunk) for chunk in self._chunks[layer]]
        return self._kept[layer]

    @torch.no_grad()
    def _apply(self, layer: int, prepared: _Prepared, features: FeatureStore) -> Tensor:
        x = features.fetch(prepared.rows)
        return self._model.eval().layer(layer, x, prepared.block).float()

    def _shape(self, layer: int) -> tuple[int, int]:
        return sum(len(each.targets) for each in self._chunks[layer]), self._model.widths[layer + 1]

    def _on_device(self, layer: int) -> bool:
        return 4 * math.prod(self._shape(layer)) <= self._chunk_bytes

    def _table(self, layer: int, spill: Path) -> Tensor:
        shape = self._shape(layer)
        if self._on_device(layer):
            return torch.empty(shape, device=self._device)
        if 4 * math.prod(shape) > _SPILL_BYTES:
            return torch.from_numpy(create_array(spill, np.float32, shape))
        return torch.empty(shape)
