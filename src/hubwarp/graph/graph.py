"""The graph that layers and ops take."""

import operator
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor

from hubwarp.graph.adjacency import Adjacency, from_csr, group_edges
from hubwarp.graph.csr import MAX_NODES, Csr

T = TypeVar("T")

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


class Graph:
    """Directed edges from `num_sources` vertices to `num_targets`, arranged for the kernels.

    Make one with `from_edge_index`. It owns its arrays and never changes. In a sampled block the
    targets are the first of the sources.
    """

    def __init__(
        self, incoming: Adjacency, num_sources: int, whole_degree: Tensor | None = None
    ) -> None:
        self.num_sources = num_sources
        self.num_targets = incoming.num_rows
        self.num_edges = incoming.indices.shape[0]
        self.device = incoming.indptr.device
        self._incoming = incoming
        # In a block: each source's in-degree in the graph from which it was drawn.
        self._whole_degree = whole_degree
        self._derived: dict[Hashable, Any] = {}

    @classmethod
    def from_edge_index(
        cls, edge_index: Tensor, num_nodes: int | tuple[int, int] | None = None
    ) -> "Graph":
        """Builds a graph on the tensor's device. Repeated edges and loops are kept.

        Args:
            edge_index: [2, edges] of integers; row 0 holds the sources and row 1 the targets.
            num_nodes: the number of vertices, or (sources, targets) for a bipartite graph. By
                default, one more than the highest id.
        """
        num_sources, num_targets = _checked_sizes(edge_index, num_nodes)
        with torch.inference_mode(False):
            graph = cls(group_edges(edge_index[1], edge_index[0], num_targets), num_sources)
        graph._outgoing()
        return graph

    @classmethod
    def _from_csr(cls, csr: Csr, num_sources: int, whole_degree: Tensor | None = None) -> "Graph":
        """Shares the memory of arrays that hubwarp itself has made, without checking them."""
        incoming = from_csr(torch.from_numpy(csr.indptr), torch.from_numpy(csr.indices))
        return cls(incoming, num_sources, whole_degree)

    def to(self, device: torch.device | str) -> "Graph":
        """This graph on a device; itself if it is there already."""
        device = torch.empty(0, device=device).device
        if device == self.device:
            return self
        with torch.inference_mode(False):
            degree = None if self._whole_degree is None else self._whole_degree.to(device)
            graph = Graph(self._incoming.to(device), self.num_sources, degree)
            if "outgoing" in self._derived:
                graph._derived["outgoing"] = self._outgoing().to(device)
        return graph

    def __repr__(self) -> str:
        return (
            f"Graph(sources={self.num_sources}, targets={self.num_targets}, "
            f"edges={self.num_edges}, device='{self.device}')"
        )

    def _outgoing(self) -> Adjacency:
        """The transpose, over which gradients are pulled."""
        edges = self._incoming
        return self._derive(
            "outgoing", lambda: group_edges(edges.indices, edges.edge_rows(), self.num_sources)
        )

    def _derive(self, name: Hashable, compute: Callable[[], T]) -> T:
        """Something that follows from the edges alone, computed once."""
        if name in self._derived:
            return self._derived[name]
        # A traced or captured computation has no values yet, so there is nothing to keep.
        if torch.compiler.is_compiling() or (
            self.device.type == "cuda" and torch.cuda.is_current_stream_capturing()
        ):
            return compute()
        with torch.inference_mode(False):
            self._derived[name] = compute()
        return self._derived[name]


def _checked_sizes(edge_index: Tensor, num_nodes: int | tuple[int, int] | None) -> tuple[int, int]:
    if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
        raise TypeError("edge_index must be a dense torch.Tensor of shape [2, edges]")
    if edge_index.dtype not in _INTEGERS:
        raise TypeError(f"edge_index must hold integers, not {edge_index.dtype}; use .long()")
    if edge_index.dim() != 2 or edge_index.shape[0] != 2:
        raise ValueError(f"edge_index must have shape [2, edges], not {list(edge_index.shape)}")

    lowest, highest = [0, 0], [-1, -1]
    if edge_index.shape[1] > 0:
        lowest, highest = (bound.tolist() for bound in edge_index.aminmax(dim=1))
    if num_nodes is None:
        num_nodes = max(*highest, -1) + 1
    pair = num_nodes if isinstance(num_nodes, tuple | list) else (num_nodes, num_nodes)
    num_sources, num_targets = map(operator.index, pair)

    for side, size, low, high in zip(
        ("source", "target"), (num_sources, num_targets), lowest, highest, strict=True
    ):
        if not 0 <= size < MAX_NODES:
            raise ValueError(f"a graph has 0 to {MAX_NODES - 1:,} vertices, not {size:,}")
        if low < 0 or high >= size:
            raise IndexError(
                f"edge_index names {side} {low if low < 0 else high}, but there are {size} "
                f"{side}s, numbered from 0"
            )
    return num_sources, num_targets
