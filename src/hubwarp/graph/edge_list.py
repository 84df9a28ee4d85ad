"""Layers see an `EdgeList` while they are exported, or when they return attention weights."""

import torch
from torch import Tensor

from hubwarp.graph.graph import Graph


class EdgeList(Graph):
    """Edges in their given order. Ops on them use torch's own scatter, and so run anywhere.

    The sizes may be symbolic, and no method reads a tensor's values.
    """

    def __init__(
        self, edge_index: Tensor, sources: int, targets: int, edge_weight: Tensor | None = None
    ) -> None:
        self.sources, self.targets = edge_index[0].long(), edge_index[1].long()
        self.num_sources = sources
        self.num_targets = targets
        self.num_edges = edge_index.shape[1]
        self.device = edge_index.device
        self.edge_weight = edge_weight
        self._derived = {}

    @property
    def edge_index(self) -> Tensor:
        return torch.stack([self.sources, self.targets])

    def degree(self) -> Tensor:
        return self.reduce(torch.ones_like(self.targets, dtype=torch.float32))

    def reduce(self, values: Tensor, *, largest: bool = False) -> Tensor:
        """Sums the edges' values for each target. `largest` takes the maximum, -inf if no edge."""
        places = self.targets.view(-1, *[1] * (values.dim() - 1)).expand_as(values)
        out = values.new_zeros((self.num_targets, *values.shape[1:]))
        if largest:
            return (out - torch.inf).scatter_reduce(0, places, values, "amax")
        return out.scatter_add(0, places, values)


class WholeBlock(EdgeList):
    """A whole graph that stands in for a `Block`, with all that a user's model may ask of one."""

    padded = False
    live_counts = None
    events = None

    def __init__(self, edge_index: Tensor, nodes: int, edge_weight: Tensor | None) -> None:
        super().__init__(edge_index, nodes, nodes, edge_weight)

    @property
    def whole_degree(self) -> Tensor:
        return self.degree()

    def sum_scale(self) -> Tensor:
        return torch.ones(self.num_targets, device=self.device)

    def live_rows(self, x: Tensor) -> None:
        """Returns None, since every row is live."""
