"""Chunked inference is exact. The ranks share each layer, and compute it in bounded chunks."""

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.graph.block import Block
from hubwarp.graph.csr import Csr
from hubwarp.inference.chunks import CpuChunks, GpuChunks
from hubwarp.inference.host_matrices import HostBuffer, even_spans, exchange, new_tables, spills
from hubwarp.inference.inference import Inferred, Readout
from hubwarp.models.model import Model
from hubwarp.ops.scattered import Matrix, as_dense
from hubwarp.progress import progress
from hubwarp.runtime.world import World
from hubwarp.sampling.draws import Chunk

# When a layer is divided among the ranks, a target's own row costs as much as this many edges.
_EDGES_A_TARGET = 8


class _Layer(NamedTuple):
    targets: np.ndarray
    """The targets are in the order of the layer's output rows."""
    places: np.ndarray
    """This array, int32 [nodes], gives each target's row in the output."""
    spans: list[slice]
    """Each rank computes one span of the rows."""
    chunks: list[Chunk]
    """These chunks make up this rank's span."""


def spilled_bytes(csr: Csr, model: Model, nodes: np.ndarray) -> int:
    """Returns the bytes of the hidden layers that an inference of `nodes` puts on the disk."""
    held = model.widths[1:-1] if model.jumps else model.widths[1:-1][:2]

    def spilled(rows: Sequence[int]) -> int:
        tables = [4 * count * width for count, width in zip(rows, held, strict=False)]
        return sum(each for each in tables if spills(each, sum(tables)))

    if not spilled([csr.num_nodes] * len(held)):  # The graph then need not be searched.
        return 0
    depth = csr.depths(nodes, _hops_of_targets(csr, model, nodes))
    within_hops = np.bincount(depth[depth >= 0], minlength=model.num_layers).cumsum()
    return spilled(within_hops[::-1].tolist())


def _hops_of_targets(csr: Csr, model: Model, nodes: np.ndarray) -> int:
    """Returns how many hops from `nodes` the first layer's targets may lie."""
    return model.exact_fanouts[1:].count(-1) if len(nodes) < csr.num_nodes else 0


class ChunkedInference:
    """This `Inference` computes a layer only for the nodes that the later layers read.

    Each rank takes a consecutive span of those nodes. A layer's output stays on the device if it is
    no larger than a chunk. Otherwise it goes to the host, in one copy for all the host's ranks.
    That host memory is reused by the layer after the next, unless the head reads the output, and by
    the next call. The blocks are also kept for the next call, if together they are no larger than a
    chunk.
    """

    def __init__(
        self,
        csr: Csr,
        readout: Readout,
        nodes: np.ndarray,
        world: World,
        chunk_bytes: int,
        input_bytes: int | None = None,
    ) -> None:
        """`input_bytes` is the size of a node's features, if they are not dense float32."""
        self.nodes = nodes
        self._readout = readout
        self._world = world
        self._chunk_bytes = chunk_bytes
        model = readout.model
        self._model = model
        on_gpu = world.device.type == "cuda"
        self._chunks = GpuChunks(csr, model, world.device) if on_gpu else CpuChunks(csr, model)
        self._last = model.num_layers - 1
        hops = _hops_of_targets(csr, model, nodes)
        order = self._chunks.order
        depth = csr.depths(nodes, hops)[order]
        degree = csr.in_degree()
        node_bytes = [input_bytes or 4 * model.widths[0], *(4 * each for each in model.widths[1:])]

        @cache  # Where all nodes are asked for, the layers have the same targets.
        def share(reach: int) -> _Layer:
            targets = order[(depth >= 0) & (depth <= reach)]
            places = np.zeros(csr.num_nodes, np.int32)
            places[targets] = np.arange(len(targets), dtype=np.int32)
            spans = even_spans(degree[targets] + _EDGES_A_TARGET, world.size)
            return _Layer(targets, places, spans, [])

        self._layers: list[_Layer] = []
        for index in range(model.num_layers):
            layer = share(min(hops, self._last - index))
            row_bytes = max(node_bytes[index], 4 * model.working_widths[index])
            if model.jumps and index == self._last:
                # The head holds each layer's rows, and a concatenated copy of them.
                row_bytes *= 2 * model.num_layers
            chunks = self._chunks.cut(
                layer.targets[layer.spans[world.rank]],
                model.exact_fanouts[index],
                max_sources=chunk_bytes // row_bytes,
                max_edges=chunk_bytes // 8,
            )
            self._layers.append(layer._replace(chunks=chunks))
        all_chunks = [chunk for layer in self._layers for chunk in layer.chunks]
        blocks_bytes = sum(8 * each.edges + 48 * each.sources for each in all_chunks)
        self._caches_blocks = blocks_bytes <= chunk_bytes
        self._cached_blocks: dict[tuple[int, int], tuple[Tensor, Block]] = {}
        self._buffers: dict[int, HostBuffer] = {}

    @torch.no_grad()
    def run(self, features: FeatureStore, scratch: Path) -> Inferred:
        model = self._model.eval()
        world = self._world
        features = features.with_staging(0)
        earlier: list[tuple[FeatureStore, np.ndarray]] = []
        total = sum(len(layer.chunks) for layer in self._layers)
        with progress("evaluate", total, "chunks", quiet=world.rank > 0) as advance:
            for index, layer in enumerate(self._layers[:-1]):
                table, pinnable = self._hidden_table(index, scratch)
                first = layer.spans[world.rank].start
                for _, out in self._outputs(index, features):
                    end = first + len(out)
                    table[first:end].copy_(out, non_blocking=True)
                    first = end
                    advance(1)
                exchange(world, table, layer.spans, shared=not self._on_device(index))
                features = FeatureStore(HostFeatures(table, world.device, pin=pinnable))
                if index >= model.first_layer_read(embed=self._readout.embed):
                    earlier.append((features, layer.places))

            last = self._layers[-1]
            widths = self._readout.widths(world.device)
            tables = new_tables(world, len(self.nodes), widths, scratch)
            # Rows go straight to their final places, unless hosts must exchange consecutive spans.
            in_order = world.host.size == world.size
            rows = last.places
            if in_order:
                rows = np.zeros_like(rows)
                rows[self.nodes] = np.arange(len(self.nodes))
            for chunk, out in self._outputs(self._last, features):
                layers = [
                    hidden.read(places[chunk.targets]).rows.collect() for hidden, places in earlier
                ]
                for table, values in zip(tables, self._readout([*layers, out]), strict=True):
                    table.numpy()[rows[chunk.targets]] = values.cpu().numpy()
                advance(1)
        for table in tables:
            exchange(world, table, last.spans, shared=True)
        return Inferred.of(
            tables if in_order else [each[last.places[self.nodes]] for each in tables]
        )

    @torch.no_grad()
    def rehearse(self, features: FeatureStore, scratch: Path) -> None:
        """Holds the memory that `run` holds, and runs each layer's heaviest chunks."""
        model = self._model.eval()
        device = self._world.device
        held = []
        features = features.with_staging(0)
        for index, layer in enumerate(self._layers):
            sizes = np.array(
                [(len(each.targets), each.sources, each.edges) for each in layer.chunks]
            )
            chosen = list(range(len(sizes)))
            # Each chunk runs twice, since two chunks are in flight at once.
            if not self._caches_blocks and len(sizes) > 1:
                chosen = np.unique(sizes.argmax(axis=0)).repeat(2).tolist()
            rows = len(layer.targets) if self._on_device(index) else 1
            stand_in = torch.ones(
                (rows, model.widths[index + 1]), device=device if rows > 1 else "cpu"
            )
            if model.jumps:
                held.append(stand_in)
            for _, out in self._outputs(index, features, chosen):
                if index == self._last:
                    model.head([out.clone() for _ in held[1:]] + [out])
            features = FeatureStore(HostFeatures(stand_in, device))

    def _outputs(
        self, index: int, features: FeatureStore, rehearsed: Sequence[int] | None = None
    ) -> Iterator[tuple[Chunk, Tensor]]:
        """Yields a layer's output for each of this rank's chunks, or for the `rehearsed` ones."""
        chunks = self._layers[index].chunks
        model = self._model
        numbers = range(len(chunks)) if rehearsed is None else rehearsed
        places = None
        if index > 0 and not all((index, number) in self._cached_blocks for number in numbers):
            places = torch.from_numpy(self._layers[index - 1].places).to(self._world.device)

        def load(position: int) -> tuple[Chunk, Tensor, Matrix, Block]:
            key = (index, numbers[position])
            chunk = chunks[numbers[position]]
            built = self._cached_blocks.get(key)
            if built is None:
                sources, block = self._chunks.block(chunk, model.exact_fanouts[index])
                built = (sources if places is None else places[sources], block)
                if self._caches_blocks:
                    self._cached_blocks[key] = built
            rows = (
                built[0] if rehearsed is None or index == 0 else built[0] % len(features.host.table)
            )
            return chunk, built[0], features.read(rows).rows, built[1]

        for chunk, sources, x, block in self._chunks.each(len(numbers), load):
            x = model.first_input(x, model.vectors_of(sources)) if index == 0 else x
            out = as_dense(model.layer(index, x, block)).float()
            del sources, x, block
            yield chunk, out

    def _hidden_bytes(self, index: int) -> int:
        return 4 * len(self._layers[index].targets) * self._model.widths[index + 1]

    def _on_device(self, index: int) -> bool:
        return index < self._last and self._hidden_bytes(index) <= self._chunk_bytes

    def _hidden_table(self, index: int, scratch: Path) -> tuple[Tensor, bool]:
        """Returns a table for a layer's output, and whether the table can be pinned."""
        shape = (len(self._layers[index].targets), self._model.widths[index + 1])
        size = self._hidden_bytes(index)
        if self._on_device(index):
            return torch.empty(shape, device=self._world.device), False
        buffer_index = index if self._model.jumps else index % 2
        if buffer_index not in self._buffers or 4 * len(self._buffers[buffer_index]) < size:
            self._buffers.pop(buffer_index, None)
            later = [self._hidden_bytes(each) for each in range(index, self._last)]
            at_once = sum(later if self._model.jumps else later[: 2 - len(self._buffers)])
            self._buffers[buffer_index] = HostBuffer(
                self._world, size // 4, scratch if spills(size, at_once) else None
            )
        return self._buffers[buffer_index].table(*shape), self._buffers[buffer_index].pinnable
