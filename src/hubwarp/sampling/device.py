"""The GPU draws the same samples as `CpuSampler` does, without the host's help."""

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import blocks as native
from hubwarp.files import Fields
from hubwarp.graph.block import Block
from hubwarp.graph.csr import Csr
from hubwarp.graph.host_memory import Readable, as_tensor, readable
from hubwarp.graph.native_call import Workspace, call_on
from hubwarp.graph.schedule import find_communities
from hubwarp.sampling.blocks import PaddedBatch
from hubwarp.sampling.draws import Chunk, Sizes


def edge_bytes(csr: Csr) -> int:
    return sum(each.itemsize for each in (csr.indices, csr.weights) if each is not None)


def topology_bytes(csr: Csr) -> int:
    return sum(each.nbytes for each in (csr.indptr, csr.indices, csr.weights) if each is not None)


class EdgeCache(Fields):
    """How many of a graph's first offsets and edges lie on the GPU. A store's hubs come first."""

    offsets: int = 0
    edges: int = 0

    def bytes_in(self, csr: Csr) -> int:
        return self.offsets * csr.indptr.itemsize + self.edges * edge_bytes(csr)


class DeviceSampler:
    """A sampler that draws into a `PaddedBatch`.

    Unless the graph is `resident` on the GPU, edges that are not `cached` are read from the host.

    `in_weight` holds each node's weighted in-degree in the whole graph. Only GCN needs it.
    """

    def __init__(
        self,
        csr: Csr,
        in_weight: np.ndarray | None,
        device: torch.device,
        *,
        resident: bool,
        cached: EdgeCache | None = None,
    ) -> None:
        def place(array: np.ndarray | None) -> Readable | None:
            if array is None:
                return None
            if not resident and device.type == "cuda":
                return readable(as_tensor(array), device, may_copy=True)
            tensor = as_tensor(array).to(device)
            return Readable(tensor.data_ptr(), tensor)

        self._arrays = [place(each) for each in (csr.indptr, csr.indices, csr.weights, in_weight)]
        cached = cached or EdgeCache()
        self._cached_arrays = [
            as_tensor(array[:count]).to(device) if array is not None and count else None
            for array, count in (
                (csr.indptr, cached.offsets),
                (csr.indices, cached.edges),
                (csr.weights, cached.edges),
            )
        ]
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
        *arrays, in_weight = (None if each is None else each.address for each in self._arrays)
        indptr, indices, weights = (
            native.Cached(all=address, first=cached, count=0 if cached is None else len(cached))
            for address, cached in zip(arrays, self._cached_arrays, strict=True)
        )
        device = self._position.device
        most = batch.capacity.inputs
        hidden_edges = native.Hidden(
            edges=hidden[0] if hidden else None, count=len(hidden[0]) if hidden else 0
        )
        for index, hop in enumerate(batch.hops):
            call_on(
                device,
                native.draw,
                scratch=workspace.scratch,
                hop=hop.native,
                graph_indptr=indptr,
                graph_indices=indices,
                graph_weights=weights,
                hidden=hidden_edges,
                position=self._position,
                claims=most,
                fanout=hop.fanout,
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
            by_id=in_weight,
            by_node=batch.in_weight,
        )
        if hidden and in_weight:
            batch.in_weight[: len(hidden[1])] -= hidden[1]

    def communities(self) -> Tensor | None:
        indptr, indices = (each.address for each in self._arrays[:2] if each)
        return find_communities(indptr, indices, len(self._position), self._position.device)

    def whole_block(self, chunk: Chunk, fanout: int) -> tuple[Tensor, Block]:
        """Returns a chunk's sources and its block, with all in-edges or none.

        The call waits for the GPU.
        """
        device = self._position.device
        count = len(chunk.targets)
        capacity = Sizes((count, max(1, chunk.edges), chunk.sources))
        sizes = torch.tensor(capacity, device=device)
        weighted = self._arrays[2] is not None
        batch = PaddedBatch(capacity, [fanout], sizes, weighted=weighted, transposed=0)
        batch.nodes[:count] = torch.from_numpy(chunk.targets)
        workspace = Workspace(max(capacity), device)
        self.draw(batch, torch.zeros_like(sizes), workspace)
        batch.arrange(workspace)
        live = Sizes(sizes.tolist())
        return batch.nodes[: live.inputs], batch.blocks(live)[0]
