"""Exact logits, a layer at a time, in chunks of bounded size."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.graph.arrays import create_array
from hubwarp.graph.store import GraphStore
from hubwarp.progress import progress
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import Chunk, Drawer
from hubwarp.training.model import Network

_SPILL_BYTES = 2**30


class Inference:
    """Scores some nodes from their whole neighbourhoods in the whole graph.

    A layer is computed only for the vertices that the later ones read. Its output stays on the
    host, and goes to a mapped file when it is large.
    """

    def __init__(
        self, store: GraphStore, model: Network, nodes: np.ndarray, chunk_bytes: int
    ) -> None:
        """`nodes` ascend."""
        self.nodes = nodes
        self._model, self._num_nodes = model, store.csr.num_nodes
        self._device = next(model.parameters()).device
        self._sampler = Drawer(store.csr, store.csr, torch.get_num_threads())
        layers = len(model.convs)
        depth = store.csr.depths(nodes, layers - 1)
        self._chunks: list[list[Chunk]] = []
        for layer in range(layers):
            targets = np.flatnonzero((depth >= 0) & (depth < layers - layer)).astype(np.int32)
            row_bytes = 4 * max(model.widths[layer : layer + 2])
            limits = (chunk_bytes // row_bytes, chunk_bytes // 8)
            self._chunks.append(self._sampler.chunks(targets, *limits))

    def logits(
        self, features: FeatureStore, scratch: Path
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields the nodes in order, in runs, with their logits. Spills go under `scratch`."""
        rows = None  # Where each vertex is in `features`; at first, at its id.
        total = sum(map(len, self._chunks))
        with (
            tempfile.TemporaryDirectory(dir=scratch) as spills,
            progress("evaluate", total, "chunks") as advance,
        ):
            for layer, chunks in enumerate(self._chunks[:-1]):
                targets = np.concatenate([chunk.targets for chunk in chunks])
                shape = (len(targets), self._model.widths[layer + 1])
                hidden = _table(shape, Path(spills, f"{layer}.npy"))
                own_rows = np.empty(self._num_nodes, np.int32)
                own_rows[targets] = np.arange(len(targets), dtype=np.int32)
                for chunk in chunks:
                    first = own_rows[chunk.targets[0]]
                    output = self._apply(layer, chunk, features, rows)
                    hidden[first : first + len(output)] = output
                    advance(1)
                features, rows = FeatureStore(HostFeatures(hidden, self._device)), own_rows
            for chunk in self._chunks[-1]:
                yield chunk.targets, self._apply(len(self._chunks) - 1, chunk, features, rows)
                advance(1)

    def rehearse(self, features: FeatureStore) -> None:
        """Runs each layer's heaviest chunks, for the probe. Hidden inputs are stood in for."""
        for layer, chunks in enumerate(self._chunks):
            sizes = np.array([(len(each.targets), each.sources, each.edges) for each in chunks])
            rows = None
            if layer > 0:
                stand_in = np.ones((1, self._model.widths[layer]), np.float32)
                features = FeatureStore(HostFeatures(stand_in, self._device))
                rows = np.zeros(self._num_nodes, np.int32)
            for index in set(sizes.argmax(axis=0)):
                self._apply(layer, chunks[index], features, rows)

    @torch.no_grad()
    def _apply(
        self, layer: int, chunk: Chunk, features: FeatureStore, rows: np.ndarray | None
    ) -> np.ndarray:
        draw = self._sampler.draw(chunk.targets, [-1])
        (block,) = blocks_of(draw, self._device)
        x = features.fetch(draw.nodes if rows is None else rows[draw.nodes])
        return self._model.eval().layer(layer, x, block).float().cpu().numpy()


def _table(shape: tuple[int, int], spill: Path) -> np.ndarray:
    if 4 * shape[0] * shape[1] > _SPILL_BYTES:
        return create_array(spill, np.float32, shape)
    return np.empty(shape, np.float32)
