"""The GPU draws the same samples as `CpuSampler` does, without the host's help."""

import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import blocks as native
from hubwarp.graph.block import Block
from hubwarp.graph.csr import Csr
from hubwarp.graph.host_memory import Readable, as_tensor, readable
from hubwarp.graph.native_call import Workspace, call_on
from hubwarp.graph.schedule import find_communities
from hubwarp.sampling.blocks import PaddedBatch, PaddedHop
from hubwarp.sampling.draws import Chunk, Sizes
from hubwarp.sampling.trees import ROOT, Past, native_events
from hubwarp.versioned import Fields


def edge_bytes(csr: Csr) -> int:
    arrays = (csr.indices, csr.weights, *(csr.events or ()))
    return sum(each.itemsize * math.prod(each.shape[1:]) for each in arrays if each is not None)


def topology_bytes(csr: Csr) -> int:
    return csr.indptr.nbytes + csr.num_edges * edge_bytes(csr)


class EdgeCache(Fields):
    """How many of a graph's first offsets and edges lie on the GPU. A store's hubs come first."""

    offsets: int = 0
    edges: int = 0

    def bytes_in(self, csr: Csr) -> int:
        return self.offsets * csr.indptr.itemsize + self.edges * edge_bytes(csr)


class _Placement:
    """Puts a graph's arrays where a device can read them, and keeps them there.

    Unless the graph is `resident` on the GPU, what is not `cached` is read from the host.
    """

    def __init__(self, device: torch.device, *, resident: bool, cached: EdgeCache) -> None:
        self._device = device
        self._on_host = not resident and device.type == "cuda"
        self._cached = cached
        self._owners: list[object] = []
        self._addresses: dict[int, int] = {}

    def whole(self, array: np.ndarray | None) -> int | None:
        """Returns the address at which all of an array can be read. Each array is placed once."""
        if array is None:
            return None
        if id(array) in self._addresses:
            return self._addresses[id(array)]
        if self._on_host:
            placed = readable(as_tensor(array), self._device, may_copy=True)
        else:
            tensor = as_tensor(array).to(self._device)
            placed = Readable(tensor.data_ptr(), tensor)
        assert placed is not None
        self._owners += [array, placed]
        self._addresses[id(array)] = placed.address
        return placed.address

    def of_offsets(self, indptr: np.ndarray) -> native.Cached:
        return self._with_first(indptr, self._cached.offsets)

    def of_edges(self, array: np.ndarray | None) -> native.Cached:
        return self._with_first(array, self._cached.edges)

    def _with_first(self, array: np.ndarray | None, rows: int) -> native.Cached:
        if array is None or rows == 0:
            return native.Cached(all=self.whole(array), first=None, count=0)
        first = as_tensor(array[:rows]).to(self._device)
        self._owners.append(first)
        return native.Cached(all=self.whole(array), first=first, count=first.numel())


class TreeSampler:
    """A sampler that grows trees of events in a `PaddedBatch`, as `Forest` does on the CPU.

    `past` gives the rule of all batches, whose cutoffs are in their own buffers.
    """

    def __init__(
        self,
        csr: Csr,
        past: Past,
        device: torch.device,
        *,
        resident: bool,
        cached: EdgeCache | None = None,
    ) -> None:
        self._placement = _Placement(device, resident=resident, cached=cached or EdgeCache())
        self._graph = native_events(csr, self._placement.of_offsets, self._placement.of_edges)
        self._past = past
        assert csr.events is not None
        self._root = torch.zeros(native.FIRST_FEATURE + csr.events.width, device=device)
        self._root[native.RELATION] = ROOT

    def draw(self, batch: PaddedBatch, keys: Tensor, workspace: Workspace) -> None:
        """Samples into a batch that already holds its targets, their cutoffs and their number."""
        buffers = batch.trees
        assert buffers is not None
        device = batch.nodes.device
        # No event leads to a root, and an earlier batch may have left one in its row.
        buffers.reached[: batch.capacity.targets] = self._root
        trees = native.Trees(
            graph=self._graph,
            relations=self._past.relations,
            nodes=batch.nodes,
            cutoffs=buffers.cutoffs,
        )
        for index, hop in enumerate(batch.hops):
            runs = native.Runs(
                trees=trees,
                fanout=hop.fanout,
                indptr=hop.run_indptr,
                first=buffers.run_first,
                degree=buffers.run_degree,
            )
            call_on(device, native.count_runs, scratch=workspace.scratch, hop=hop.native, runs=runs)
            call_on(
                device,
                native.grow,
                scratch=workspace.scratch,
                hop=hop.native,
                runs=runs,
                latest=self._past.latest,
                key=keys[index:],
                degree=batch.degree,
                reached=buffers.reached,
                edge_ids=hop.edge_ids,
            )
        if self._past.all_degrees:
            call_on(
                device,
                native.count_visible,
                trees=trees,
                capacity=batch.capacity.inputs,
                size=batch.live_inputs,
                degree=batch.in_weight,
            )


class DeviceSampler:
    """A sampler that draws a static graph's neighbourhoods into a `PaddedBatch`.

    `in_weight` holds each node's weighted in-degree in the whole graph. Only GCN needs it.
    `labor` is that of all batches' `Request`.
    """

    def __init__(
        self,
        csr: Csr,
        in_weight: np.ndarray | None,
        device: torch.device,
        *,
        resident: bool,
        cached: EdgeCache | None = None,
        labor: bool = False,
    ) -> None:
        self._labor = labor
        self._placement = _Placement(device, resident=resident, cached=cached or EdgeCache())
        self._indptr = self._placement.of_offsets(csr.indptr)
        self._indices = self._placement.of_edges(csr.indices)
        self._weights = self._placement.of_edges(csr.weights)
        self._in_weight = self._placement.whole(in_weight)
        self._csr = csr
        self._position = torch.full(
            (csr.num_nodes,), native.UNSEEN, dtype=torch.int32, device=device
        )

    def draw(
        self,
        batch: PaddedBatch,
        keys: Tensor,
        workspace: Workspace,
        hidden: tuple[Tensor, Tensor] | None = None,
    ) -> None:
        """Samples into a batch that already holds its targets and their number.

        `keys` holds a random key for each hop, and `hidden` holds the arrays of a `Hidden`.
        """
        device = self._position.device
        most = batch.capacity.inputs
        hidden_edges = native.Hidden(
            edges=hidden[0] if hidden else None, count=len(hidden[0]) if hidden else 0
        )
        for index, hop in enumerate(self._hops_to_draw(batch)):
            call_on(
                device,
                native.draw,
                scratch=workspace.scratch,
                hop=hop.native,
                graph_indptr=self._indptr,
                graph_indices=self._indices,
                graph_weights=self._weights,
                hidden=hidden_edges,
                position=self._position,
                claims=most,
                fanout=hop.fanout,
                labor=self._labor,
                key=keys[index:],
                nodes=batch.nodes,
                degree=batch.degree,
                weights=hop.weights,
                edge_ids=hop.edge_ids,
            )
        call_on(
            device,
            native.forget,
            nodes=batch.nodes,
            capacity=most,
            size=batch.live_inputs,
            position=self._position,
            by_id=self._in_weight,
            by_node=batch.in_weight,
        )
        if hidden and self._in_weight:
            batch.in_weight[: len(hidden[1])] -= hidden[1]

    def _hops_to_draw(self, batch: PaddedBatch) -> Iterator[PaddedHop]:
        """Yields each hop when its draw is due, so that a subclass can work between the draws."""
        return iter(batch.hops)

    def communities(self) -> Tensor | None:
        indptr, indices = map(self._placement.whole, (self._csr.indptr, self._csr.indices))
        assert indptr is not None
        assert indices is not None
        return find_communities(indptr, indices, len(self._position), self._position.device)

    def whole_block(self, chunk: Chunk, fanout: int) -> tuple[Tensor, Block]:
        """Returns a chunk's sources and its block, with all in-edges or none.

        The call waits for the GPU.
        """
        device = self._position.device
        count = len(chunk.targets)
        capacity = Sizes((count, max(1, chunk.edges), chunk.sources))
        sizes = torch.tensor(capacity, device=device)
        weighted = self._csr.weights is not None
        batch = PaddedBatch(capacity, [fanout], sizes, weighted=weighted, transposed=0)
        batch.nodes[:count] = torch.from_numpy(chunk.targets)
        workspace = Workspace(max(capacity), device)
        self.draw(batch, torch.zeros_like(sizes), workspace)
        batch.arrange(workspace)
        live = Sizes(sizes.tolist())
        return batch.nodes[: live.inputs], batch.blocks(live)[0]
