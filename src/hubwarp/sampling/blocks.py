"""A batch becomes blocks, either of its exact size or in a captured step's fixed buffers."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp._native import blocks as native
from hubwarp.graph.adjacency import Adjacency, from_csr
from hubwarp.graph.block import Block, BlockEvents
from hubwarp.graph.csr import Csr
from hubwarp.graph.native_call import Workspace, call_on
from hubwarp.graph.schedule import (
    SHORTEST_PIECE,
    WHOLE_ROWS,
    Schedule,
    empty_schedule,
    queue_schedule,
)
from hubwarp.sampling.draws import Draw, HopSizes, Sizes

_Take = Callable[[Tensor, int], Tensor]
"""A function that returns a given number of a buffer's first rows."""


class TreeShape(NamedTuple):
    """What the buffers of a batch of trees need to know of a graph of events."""

    relations: int
    width: int
    """The number of an event's features."""


def blocks_of(draw: Draw, device: torch.device) -> list[Block]:
    """Returns the draw's blocks on the device, with the input layer's block first."""
    degree, in_weight = torch.from_numpy(draw.degree), torch.from_numpy(draw.in_weight)
    blocks = []
    for index, (hop, sizes) in enumerate(zip(draw.hops, draw.sizes.hops, strict=True)):
        block = Block(
            from_csr(torch.from_numpy(hop.indptr), torch.from_numpy(hop.indices)),
            sizes.sources,
            whole_degree=degree[: sizes.targets],
            whole_in_weight=in_weight[: sizes.sources],
            edge_weight=None if hop.weights is None else torch.from_numpy(hop.weights),
            edge_ids=None if draw.edge_ids is None else torch.from_numpy(draw.edge_ids[index]),
            outgoing=_reversed_forest(hop) if draw.events else None,
            events=_events_of(draw, index),
        )
        blocks.append(block.to(device))
    return blocks[::-1]


def _reversed_forest(hop: Csr) -> Adjacency:
    """Transposes a hop of trees, whose i-th edge comes from the i-th source past the targets."""
    indptr = np.arange(-hop.num_nodes, hop.num_edges + 1).clip(min=0)
    targets = np.arange(hop.num_nodes, dtype=np.int32).repeat(hop.in_degree())
    edge_ids = torch.arange(hop.num_edges, dtype=torch.int32)
    return Adjacency(
        torch.from_numpy(indptr), torch.from_numpy(targets), WHOLE_ROWS, edge_ids, None
    )


def _events_of(draw: Draw, hop: int) -> BlockEvents | None:
    if draw.events is None:
        return None
    reached, run_indptrs, run_degree, relations = draw.events
    targets, _, sources = draw.sizes.hops[hop]
    arrays = (reached[:sources], run_indptrs[hop], run_degree.reshape(-1, relations)[:targets])
    return BlockEvents(*map(torch.from_numpy, arrays))


class _Edges:
    """One direction of a block's edges. Padding is rows without edges, and edges in no row."""

    def __init__(self, rows: int, edges: int, like: Tensor, *, hubs: bool, ids: bool) -> None:
        self.indptr = like.new_zeros(rows + 1, dtype=torch.int64)
        self.indices = like.new_zeros(edges, dtype=torch.int32)
        self.edge_ids = like.new_zeros(edges, dtype=torch.int32) if ids else None
        self._schedule = empty_schedule(rows, edges, like) if hubs else WHOLE_ROWS

    def schedule(self, workspace: Workspace) -> None:
        if self._schedule.tasks is not None:
            queue_schedule(self.indptr, len(self.indices), self._schedule, workspace)

    def first(self, rows: int, edges: int, take: _Take) -> Adjacency:
        tasks, hubs, slots = self._schedule
        if tasks is not None and hubs is not None:
            tasks, hubs = take(tasks, slots + rows), take(hubs, slots // 2)
        ids = None if self.edge_ids is None else take(self.edge_ids, edges)
        indptr, indices = take(self.indptr, rows + 1), take(self.indices, edges)
        return Adjacency(indptr, indices, Schedule(tasks, hubs, slots), ids, None)


class PaddedHop:
    """The buffers of one block. `live` holds its live counts of targets, edges and sources."""

    def __init__(
        self,
        capacity: HopSizes,
        fanout: int,
        live: Tensor,
        *,
        weighted: bool,
        edge_ids: bool,
        transposed: bool,
        relations: int = 0,
    ) -> None:
        """A hop of trees has `relations`, each of which takes the whole fan-out."""
        targets, edges, sources = capacity
        self.fanout = fanout
        self.live = live
        long_rows = not 0 <= fanout * max(relations, 1) <= SHORTEST_PIECE
        self.incoming = _Edges(targets, edges, live, hubs=long_rows, ids=False)
        self.outgoing = None
        if transposed:
            self.outgoing = _Edges(sources, edges, live, hubs=not relations, ids=True)
        self.run_indptr = live.new_zeros(targets * relations + 1) if relations else None
        self.weights = live.new_zeros(edges, dtype=torch.float32) if weighted else None
        self.edge_ids = live.new_zeros(edges) if edge_ids else None
        self.inverse_degree = live.new_ones(targets, dtype=torch.float32)
        self.native = native.Hop(
            targets=targets,
            edges=edges,
            sources=sources,
            sizes=live,
            indptr=self.incoming.indptr,
            indices=self.incoming.indices,
            inverse_degree=self.inverse_degree,
        )

    def arrange(self, workspace: Workspace) -> None:
        self.incoming.schedule(workspace)
        out = self.outgoing
        if out is None:
            return
        transpose = partial(native.transpose, spare=workspace.integers)
        call_on(
            self.live.device,
            transpose if self.run_indptr is None else native.reverse,
            scratch=workspace.scratch,
            hop=self.native,
            indptr=out.indptr,
            indices=out.indices,
            edge_ids=out.edge_ids,
        )
        out.schedule(workspace)


class PaddedTrees:
    """The further buffers of a batch on a graph of events, which all its hops share."""

    def __init__(self, capacity: Sizes, shape: TreeShape, like: Tensor) -> None:
        columns = native.FIRST_FEATURE + shape.width
        self.cutoffs = like.new_zeros(capacity.inputs, dtype=torch.float64)
        self.reached = like.new_zeros((capacity.inputs, columns), dtype=torch.float32)
        self.run_degree = like.new_zeros((capacity.hops[-1].targets, shape.relations))
        self.run_first = torch.zeros_like(self.run_degree)


class PaddedBatch:
    """The buffers of all of a batch's blocks.

    Padding holds only finite values, and no live row reads it, so its gradient is zero. `sizes`
    holds the live counts. The first `transposed` hops get a transpose.
    """

    def __init__(
        self,
        capacity: Sizes,
        fanouts: Sequence[int],
        sizes: Tensor,
        *,
        weighted: bool,
        transposed: int,
        edge_ids: bool = False,
        trees: TreeShape | None = None,
    ) -> None:
        self.capacity = capacity
        self.trees = PaddedTrees(capacity, trees, sizes) if trees else None
        self.sizes = sizes
        self.live_inputs = sizes[-1:]
        self.nodes = sizes.new_zeros(capacity.inputs, dtype=torch.int32)
        self.degree = sizes.new_zeros(capacity.hops[-1].targets, dtype=torch.float32)
        self.in_weight = sizes.new_zeros(capacity.inputs, dtype=torch.float32)
        self.hops = [
            PaddedHop(
                most,
                fanout,
                sizes[2 * index :][:3],
                weighted=weighted,
                edge_ids=edge_ids,
                transposed=index < transposed,
                relations=trees.relations if trees else 0,
            )
            for index, (most, fanout) in enumerate(zip(capacity.hops, fanouts, strict=True))
        ]

    def load(self, draw: Draw) -> None:
        """Copies a draw that fits into the buffers. The draw's sizes are not copied."""

        def copy(buffer: Tensor | None, values: np.ndarray | None) -> None:
            if buffer is not None and values is not None:
                buffer[: len(values)].copy_(torch.from_numpy(values), non_blocking=True)

        copy(self.nodes, draw.nodes)
        copy(self.degree, draw.degree[: draw.sizes.hops[-1].targets])
        copy(self.in_weight, draw.in_weight)
        for index, (hop, drawn) in enumerate(zip(self.hops, draw.hops, strict=True)):
            hop.incoming.indptr.fill_(drawn.num_edges)
            copy(hop.incoming.indptr, drawn.indptr)
            copy(hop.incoming.indices, drawn.indices)
            copy(hop.inverse_degree, 1 / np.diff(drawn.indptr).clip(min=1).astype(np.float32))
            copy(hop.weights, drawn.weights)
            copy(hop.edge_ids, draw.edge_ids[index] if draw.edge_ids else None)
            if draw.events and hop.run_indptr is not None:
                hop.run_indptr.fill_(drawn.num_edges)
                copy(hop.run_indptr, draw.events.run_indptrs[index])
        if draw.events and self.trees:
            copy(self.trees.reached, draw.events.reached)
            copy(self.trees.run_degree.view(-1), draw.events.run_degree)

    def arrange(self, workspace: Workspace) -> None:
        """Builds the transposes and the tasks. A transpose needs a workspace that `sorts`."""
        for hop in self.hops:
            hop.arrange(workspace)

    def blocks(self, live: Sizes | None = None, *, copied: bool = False) -> list[Block]:
        """Returns the blocks, input layer first, cut to the `live` sizes or else padded.

        The blocks are views of the buffers, unless they are `copied`.
        """
        sizes = live or self.capacity
        return self._blocks(sizes, self._copies() if copied else _view, padded=live is None)

    def _copies(self) -> _Take:
        """Copies all buffers of a type in one launch, since a user's loop waits on launches."""
        copies: dict[int, Tensor] = {}
        for buffers, flat, lengths in self._by_type:
            for buffer, copy in zip(
                buffers, torch.cat(flat).split_with_sizes(lengths), strict=True
            ):
                copies[id(buffer)] = copy if buffer.dim() == 1 else copy.view_as(buffer)
        return lambda buffer, count: copies[id(buffer)][:count]

    @cached_property
    def _by_type(self) -> list[tuple[list[Tensor], list[Tensor], list[int]]]:
        """Returns, for each dtype, the blocks' buffers, their flat views, and their lengths."""
        groups: dict[torch.dtype, list[Tensor]] = defaultdict(list)

        def noted(buffer: Tensor, count: int) -> Tensor:
            groups[buffer.dtype].append(buffer)
            return buffer[:count]

        self._blocks(self.capacity, noted, padded=True)
        # Tasks are read 16 bytes at a time, so they come before any buffer of an odd length.
        ordered = [sorted(each, key=Tensor.dim, reverse=True) for each in groups.values()]
        return [
            (each, [buffer.view(-1) for buffer in each], [buffer.numel() for buffer in each])
            for each in ordered
        ]

    def _blocks(self, sizes: Sizes, take: _Take, *, padded: bool) -> list[Block]:
        degree = take(self.degree, sizes.hops[-1].targets)
        in_weight = take(self.in_weight, sizes.inputs)

        def events(hop: PaddedHop, targets: int, sources: int) -> BlockEvents | None:
            if self.trees is None or hop.run_indptr is None:
                return None
            run_degree = take(self.trees.run_degree, targets)
            run_indptr = take(hop.run_indptr, run_degree.numel() + 1)
            return BlockEvents(take(self.trees.reached, sources), run_indptr, run_degree)

        blocks = [
            Block(
                hop.incoming.first(targets, edges, take),
                sources,
                whole_degree=degree[:targets],
                whole_in_weight=in_weight[:sources],
                edge_weight=None if hop.weights is None else take(hop.weights, edges),
                edge_ids=None if hop.edge_ids is None else take(hop.edge_ids, edges),
                outgoing=hop.outgoing.first(sources, edges, take) if hop.outgoing else None,
                inverse_degree=take(hop.inverse_degree, targets),
                live_counts=hop.live if padded else None,
                events=events(hop, targets, sources),
            )
            for hop, (targets, edges, sources) in zip(self.hops, sizes.hops, strict=True)
        ]
        return blocks[::-1]


def _view(buffer: Tensor, count: int) -> Tensor:
    return buffer[:count]
