"""One direction of a graph's edges, on a torch device, in the form that the kernels read."""

from typing import NamedTuple

import torch
from torch import Tensor

from hubwarp.graph.schedule import Schedule, make_schedule


class Adjacency(NamedTuple):
    indptr: Tensor
    """int64 [rows + 1]."""
    indices: Tensor
    """int32 [edges]: each row's neighbours."""
    schedule: Schedule
    edge_ids: Tensor | None
    """Where each edge stood in the list that this was grouped from; None if in the same place."""

    @property
    def num_rows(self) -> int:
        return self.indptr.shape[0] - 1

    def edge_rows(self) -> Tensor:
        """int32 [edges]: the row of each edge."""
        rows = torch.arange(self.num_rows, dtype=torch.int32, device=self.indptr.device)
        return rows.repeat_interleave(self.indptr.diff(), output_size=self.indices.shape[0])

    def arrange(self, edge_values: Tensor) -> Tensor:
        """Values of the edges that this was grouped from, in this one's order."""
        return edge_values if self.edge_ids is None else edge_values.index_select(0, self.edge_ids)

    def to(self, device: torch.device) -> "Adjacency":
        tasks, hubs, edge_ids = (
            None if each is None else each.to(device)
            for each in (self.schedule.tasks, self.schedule.hubs, self.edge_ids)
        )
        schedule = Schedule(tasks, hubs, self.schedule.slots)
        return Adjacency(self.indptr.to(device), self.indices.to(device), schedule, edge_ids)


def from_csr(indptr: Tensor, indices: Tensor, edge_ids: Tensor | None = None) -> Adjacency:
    return Adjacency(indptr, indices, make_schedule(indptr, len(indices)), edge_ids)


def group_edges(rows: Tensor, neighbours: Tensor, num_rows: int) -> Adjacency:
    """Groups edges by row. Those of one row keep their order."""
    sorted_rows, order = torch.sort(rows.int(), stable=True)
    bounds = torch.arange(num_rows + 1, dtype=torch.int32, device=rows.device)
    indptr = torch.searchsorted(sorted_rows, bounds)
    edge_ids = order.int() if len(order) < 2**31 else order
    return from_csr(indptr, neighbours.int()[order], edge_ids)
