"""An `Adjacency` holds one direction of a graph's edges, in the form that the kernels read."""

from typing import NamedTuple

import torch
from torch import Tensor

from hubwarp.graph.schedule import Schedule, make_schedule


class Adjacency(NamedTuple):
    """A CSR matrix of edges, with the tasks into which the kernels divide its rows."""

    indptr: Tensor
    """int64 [rows + 1]: the offset of each row in `indices`."""
    indices: Tensor
    """int32 [edges]: each row's neighbours."""
    schedule: Schedule
    edge_ids: Tensor | None
    """Each edge's position in the original edge list, or None if the order is unchanged."""
    communities: Tensor | None
    """int32 [rows]: the community labels that order the tasks, or None if there are none."""

    @property
    def num_rows(self) -> int:
        return self.indptr.shape[0] - 1

    def edge_rows(self) -> Tensor:
        """int32 [edges]: the row of each edge."""
        rows = torch.arange(self.num_rows, dtype=torch.int32, device=self.indptr.device)
        return rows.repeat_interleave(self.indptr.diff(), output_size=self.indices.shape[0])

    def arrange(self, edge_values: Tensor) -> Tensor:
        """Reorders values from the order of the original edge list to the order of `indices`."""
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
    """Groups edges by row with a stable sort, and returns the indptr, indices and edge ids."""
    sorted_rows, order = torch.sort(rows.int().contiguous(), stable=True)
    bounds = torch.arange(num_rows + 1, dtype=torch.int32, device=rows.device)
    edge_ids = order.int() if len(order) < 2**31 else order
    return torch.searchsorted(sorted_rows, bounds), neighbours.int()[order], edge_ids
