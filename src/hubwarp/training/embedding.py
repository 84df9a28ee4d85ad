"""This module trains the table of learnable node embeddings that `model.embedding` asks for.

The table has a row for each node, and a step changes only the rows that the step has read.
"""

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from hubwarp.config.settings import Settings
from hubwarp.config.sizes import format_bytes
from hubwarp.errors import HubwarpError
from hubwarp.graph.adjacency import from_csr
from hubwarp.graph.graph import Graph
from hubwarp.ops.weighted_sum import weighted_sum
from hubwarp.runtime.world import World
from hubwarp.training.optimizer import adam_step, clip_

_COPIES = 3  # A rank holds the table and Adam's two moments.


def check_table_fits(settings: Settings, nodes: int, allowed: int) -> None:
    """Raises an error if the float32 table and Adam's moments take more than `allowed` bytes."""
    width = settings.model.embedding_width
    size = _COPIES * 4 * nodes * width
    if size > allowed:
        raise HubwarpError(
            f"model.embedding: {nodes:,} vectors of width {width} take {format_bytes(size)} with "
            f"Adam's state, and a rank may use {format_bytes(allowed)}; lower it, or train on "
            "features alone"
        )


def _by_node(nodes: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the distinct nodes, and the sum of each one's rows, added in a fixed order."""
    ordered, places = nodes.sort(stable=True)
    distinct, counts = ordered.unique_consecutive(return_counts=True)
    indptr = torch.nn.functional.pad(counts.cumsum(0), (1, 0))
    return distinct, weighted_sum(Graph(from_csr(indptr, places.int()), len(nodes)), gradient)


class RowOptimizer:
    """Applies Adam, but leaves the values and moments of rows without a gradient unchanged.

    Each rank has the whole table. The ranks exchange their rows' gradients, and all apply the sums.
    """

    def __init__(self, table: Tensor, clip: float | None, world: World) -> None:
        self._clip = clip
        self._world = world
        self._table = table.data
        self._moments = [torch.zeros_like(table), torch.zeros_like(table)]
        self._steps = table.new_zeros(())

    def state(self) -> dict[str, list[Tensor]]:
        """Returns a copy of the moments and the step count, on the CPU."""
        return {"rows": [each.to("cpu", copy=True) for each in (*self._moments, self._steps)]}

    def restore(self, state: dict[str, list[Tensor]]) -> None:
        for own, saved in zip((*self._moments, self._steps), state["rows"], strict=True):
            own.copy_(saved)

    @torch.no_grad()
    def step(self, nodes: Tensor, gradient: Tensor, rate: Tensor, *, repeats: bool = False) -> None:
        """Updates the rows of `nodes`, which must be distinct unless there are `repeats`.

        `gradient` has a row for each node, and `rate` is the learning rate. Every rank must call
        this method. With a single rank and no repeats, the host does not wait for the GPU.
        """
        if repeats and len(nodes):
            nodes, gradient = _by_node(nodes, gradient)
        nodes = nodes.long()
        if self._world.size > 1:
            nodes, gradient = self._summed(nodes, gradient)
        clip_(gradient, self._clip)
        tables = [self._table, *self._moments]
        rows = [each.index_select(0, nodes) for each in tables]
        values, means, squares = rows
        adam_step([values], [gradient], [means], [squares], [self._steps], rate)
        for table, changed in zip(tables, rows, strict=True):
            table.index_copy_(0, nodes, changed)

    def _summed(self, nodes: Tensor, gradient: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the distinct nodes of all ranks, and each node's gradient summed over the ranks.

        Every rank adds in rank order, so all round alike and their tables stay identical.
        """
        world = self._world
        parts = []
        counts = np.zeros(world.size, np.int64)
        counts[world.rank] = len(nodes)
        for owner, count in enumerate(world.everyone.reduced(counts, dist.ReduceOp.SUM).tolist()):
            part = [
                own if owner == world.rank else own.new_empty((count, *own.shape[1:]))
                for own in (nodes, gradient)
            ]
            for each in part:
                world.broadcast(each, owner)
            parts.append(part)
        touched = torch.cat([ids for ids, _ in parts]).unique()
        total = gradient.new_zeros((len(touched), gradient.shape[1]))
        for ids, rows in parts:
            total.index_add_(0, torch.searchsorted(touched, ids), rows)
        return touched, total
