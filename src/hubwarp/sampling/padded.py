"""A batch in buffers of fixed capacity, whose addresses a captured step can rely on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import blocks as native
from hubwarp.graph.adjacency import Adjacency
from hubwarp.graph.graph import Graph, Origin
from hubwarp.graph.native_call import Workspace, call_on
from hubwarp.graph.schedule import SHORTEST_PIECE, Schedule
from hubwarp.sampling.draws import Draw, Sizes


class _Edges:
    """One direction of a block's edges. Padding is rows without edges, and edges in no row."""

    def __init__(self, rows: int, edges: int, like: Tensor, *, hubs: bool, ids: bool) -> None:
        self.indptr = like.new_zeros(rows + 1, dtype=torch.int64)
        self.indices = like.new_zeros(edges, dtype=torch.int32)
        self.edge_ids = like.new_zeros(edges, dtype=torch.int32) if ids else None
        self.slots = 2 * (edges // SHORTEST_PIECE + 1) if hubs else 0
        self.tasks = like.new_zeros((self.slots + rows, 2), dtype=torch.int64) if hubs else None
        self.hubs = like.new_zeros((self.slots // 2, 3), dtype=torch.int32) if hubs else None

    def schedule(self, workspace: Workspace) -> None:
        if self.tasks is not None:
            shape = (len(self.indptr) - 1, len(self.indices), SHORTEST_PIECE)
            lists = (self.tasks, self.hubs, self.slots, workspace.integers)
            call_on(self.indptr.device, native.schedule, self.indptr, *shape, *lists)

    def first(self, rows: int, edges: int) -> Adjacency:
        tasks = None if self.tasks is None else self.tasks[: self.slots + rows]
        ids = None if self.edge_ids is None else self.edge_ids[:edges]
        schedule = Schedule(tasks, self.hubs, self.slots)
        return Adjacency(self.indptr[: rows + 1], self.indices[:edges], schedule, ids, None)


class PaddedBatch:
    """Whatever padding holds is finite, and no live row reads it, so its gradient is zero."""

    def __init__(
        self,
        capacity: Sizes,
        fanouts: Sequence[int],
        sizes: Tensor,
        *,
        weighted: bool,
        transposed: int,
    ) -> None:
        """`sizes` is where the live counts lie. The first `transposed` hops get a transpose."""
        self.capacity, self.sizes = capacity, sizes
        self.nodes = sizes.new_zeros(capacity[-1], dtype=torch.int32)
        self.degree = sizes.new_zeros(capacity[-3], dtype=torch.float32)
        self.in_weight = sizes.new_zeros(capacity[-1], dtype=torch.float32)
        self.incoming: list[_Edges] = []
        self.weights: list[Tensor | None] = []
        self.outgoing: list[_Edges] = []
        for hop, fanout in enumerate(fanouts):
            targets, edges, sources = capacity[2 * hop : 2 * hop + 3]
            long_rows = not 0 < fanout <= SHORTEST_PIECE
            self.incoming.append(_Edges(targets, edges, sizes, hubs=long_rows, ids=False))
            self.weights.append(self.degree.new_zeros(edges) if weighted else None)
            if hop < transposed:
                self.outgoing.append(_Edges(sources, edges, sizes, hubs=True, ids=True))

    def native_hop(self, hop: int) -> tuple[int, ...]:
        """The fields of `Hop` in kernels/common/blocks.h."""
        arrays = (self.sizes[2 * hop :], self.incoming[hop].indptr, self.incoming[hop].indices)
        return (*self.capacity[2 * hop : 2 * hop + 3], *(each.data_ptr() for each in arrays))

    def load(self, draw: Draw) -> None:
        """Copies in a draw that fits, all but its sizes."""

        def copy(buffer: Tensor | None, values: np.ndarray | None) -> None:
            if buffer is not None and values is not None:
                buffer[: len(values)].copy_(torch.from_numpy(values), non_blocking=True)

        copy(self.nodes, draw.nodes)
        copy(self.degree, draw.degree[: draw.sizes[-3]])
        copy(self.in_weight, draw.in_weight)
        for edges, weights, hop in zip(self.incoming, self.weights, draw.hops, strict=True):
            edges.indptr.fill_(hop.num_edges)
            copy(edges.indptr, hop.indptr)
            copy(edges.indices, hop.indices)
            copy(weights, hop.weights)

    def arrange(self, workspace: Workspace) -> None:
        """Builds the transposes and the tasks. The workspace has three arrays."""
        for hop, out in enumerate(self.outgoing):
            arrays = (out.indptr, out.indices, out.edge_ids, workspace.integers)
            given = (workspace.native, self.native_hop(hop))
            call_on(self.nodes.device, native.transpose, *given, *arrays)
        for edges in (*self.incoming, *self.outgoing):
            edges.schedule(workspace)

    def blocks(self, sizes: Sequence[int]) -> list[Graph]:
        """Views of the buffers, input layer first, cut to the live sizes or to the capacity."""
        blocks = []
        for hop, (incoming, weights) in enumerate(zip(self.incoming, self.weights, strict=True)):
            targets, edges, sources = sizes[2 * hop : 2 * hop + 3]
            weights = None if weights is None else weights[:edges]
            origin = Origin(self.degree[:targets], self.in_weight[:sources], weights)
            blocks.append(block := Graph(incoming.first(targets, edges), sources, origin))
            if hop < len(self.outgoing):
                block._derived["outgoing"] = self.outgoing[hop].first(sources, edges)
            block._derived["padded"] = sizes is self.capacity
            if weights is not None:  # Only stores have weights, and they have no loops.
                block._derived["loops"] = self.sizes[:0]
        return blocks[::-1]
