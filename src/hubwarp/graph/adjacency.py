"""One direction of a graph's edges, on a torch device, in the form that the kernels read."""

from typing import NamedTuple

import torch
from torch import Tensor

from hubwarp.graph.schedule import Schedule, make_schedule


class Adjacency(NamedTuple):
    """A CSR matrix of edges, with the tasks into which the kernels divide its rows."""

    indptr: Tensor
    """int64 [rows + 1]."""
    indices: Tensor
    """int32 [edges]: each row's neighbours."""
    schedule: Schedule
    edge_ids: Tensor | None
    """Where each edge stood in the list that this was grouped from; None if in the same place."""
    communities: Tensor | None
    """int32 [rows]: the labels by which the tasks are ordered, if they are."""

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


def from_csr(
    indptr: Tensor,
    indices: Tensor,
    edge_ids: Tensor | None = None,
    communities: Tensor | None = None,
) -> Adjacency:
    schedule = make_schedule(indptr, len(indices), communities)
    return Adjacency(indptr, indices, schedule, edge_ids, communities)


def group_edges(rows: Tensor, neighbours: Tensor, num_rows: int) -> tuple[Tensor, Tensor, Tensor]:
    """The indptr, indices and edge ids of edges grouped by row, in their order within each."""
    sorted_rows, order = torch.sort(rows.int().contiguous(), stable=True)
    bounds = torch.arange(num_rows + 1, dtype=torch.int32, device=rows.device)
    edge_ids = order.int() if len(order) < 2**31 else order
    return torch.searchsorted(sorted_rows, bounds), neighbours.int()[order], edge_ids
