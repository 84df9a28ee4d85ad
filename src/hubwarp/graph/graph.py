"""A `Graph` is what the layers and ops take."""

import copy
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from hubwarp.graph.adjacency import Adjacency, from_csr, group_edges
from hubwarp.graph.csr import MAX_NODES, Csr
from hubwarp.graph.schedule import find_communities

T = TypeVar("T")

_INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)


class Graph:
    """Directed edges from `num_sources` nodes to `num_targets`, arranged for the kernels.

    Make one with `from_edge_index`. A graph owns its arrays and never changes.
    """

    def __init__(self, incoming: Adjacency, num_sources: int) -> None:
        self.num_sources = num_sources
        self.num_targets = incoming.num_rows
        self.num_edges = incoming.indices.shape[0]
        self.device = incoming.indptr.device
        self.incoming = incoming
        """The edges, grouped by target."""
        self._derived: dict[Hashable, Any] = {}

    @classmethod
    def from_edge_index(
        cls, edge_index: Tensor, num_nodes: int | tuple[int, int] | None = None
    ) -> "Graph":
        """Builds a graph on the tensor's device. Repeated edges and loops are kept.

        Args:
            edge_index: [2, edges] of integers; row 0 holds the sources and row 1 the targets.
            num_nodes: the number of nodes, or (sources, targets) for a bipartite graph. By
                default, one more than the highest id.
        """
        graph = cls.from_edges(edge_index, num_nodes)
        graph.outgoing()
        graph.loops()
        return graph

    @classmethod
    def from_edges(cls, edge_index: Tensor, num_nodes: int | tuple[int, int] | None) -> "Graph":
        """Works like `from_edge_index`, but finds the transpose and the loops on first use."""
        if hasattr(edge_index, "as_tensor"):  # PyG's EdgeIndex has this method.
            edge_index = edge_index.as_tensor()
        num_sources, num_targets = _checked_sizes(edge_index, num_nodes)
        with torch.inference_mode(False):
            indptr, indices, edge_ids = group_edges(edge_index[1], edge_index[0], num_targets)
            communities = None
            if num_sources == num_targets:
                communities = find_communities(indptr, indices, num_targets, indptr.device)
            return cls(from_csr(indptr, indices, edge_ids, communities), num_sources)

    def to(self, device: torch.device | str) -> Self:
        """Returns this graph on a device, without a copy if the graph is already there."""
        device = torch.empty(0, device=device).device
        if device == self.device:
            return self
        graph = copy.copy(self)
        carried_over = self._derived.keys() & {"outgoing", "loops"}
        with torch.inference_mode(False):
            fields = {name: _moved(value, device) for name, value in vars(self).items()}
            derived = {name: _moved(self._derived[name], device) for name in carried_over}
        vars(graph).update(fields, _derived=derived, device=device)
        return graph

    @property
    def edge_index(self) -> Tensor:
        """int64 [2, edges], as PyG's layers take it: sources in row 0, and grouped by target."""
        return torch.stack([self.incoming.indices, self.incoming.edge_rows()]).long()

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}(sources={self.num_sources}, targets={self.num_targets}, "
            f"edges={self.num_edges}, device='{self.device}')"
        )

    def to_csr(self) -> Csr:
        return Csr(self.incoming.indptr.cpu().numpy(), self.incoming.indices.cpu().numpy())

    def outgoing(self) -> Adjacency:
        """Returns the edges grouped by source, over which the backward pass pulls gradients."""
        edges = self.incoming

        def transpose() -> Adjacency:
            grouped = group_edges(edges.indices, edges.edge_rows(), self.num_sources)
            return from_csr(*grouped, edges.communities)

        return self.derive("outgoing", transpose)

    def degree(self) -> Tensor:
        """float32 [targets]: the number of in-edges."""
        return self.derive("degree", lambda: self.incoming.indptr.diff().float())

    def inverse_degree(self) -> Tensor:
        """float32 [targets]: the factor that turns a sum over the in-edges into a mean."""
        return self.derive("inverse degree", lambda: self.degree().clamp(min=1).reciprocal())

    def sum_scale(self) -> Tensor | None:
        """float32 [targets]: the factor by which a layer scales its sums. None stands for 1."""
        return None

    def loops(self) -> Tensor:
        """Returns the positions of the loops among the incoming edges."""
        edges = self.incoming
        return self.derive("loops", lambda: (edges.edge_rows() == edges.indices).nonzero()[:, 0])

    def derive(self, name: Hashable, compute: Callable[[], T]) -> T:
        """Computes a value that depends on the edges alone, and caches it under `name`."""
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


def check_graph(graph: Graph) -> None:
    if not isinstance(graph, Graph):
        raise TypeError("graph must be a hubwarp.Graph; use Graph.from_edge_index")


def _moved(value: Any, device: torch.device) -> Any:
    """Moves a tensor, or every tensor inside a named tuple."""
    if isinstance(value, tuple):
        return type(value)(*(_moved(each, device) for each in value))
    return value.to(device) if isinstance(value, Tensor) else value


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
            raise ValueError(f"a graph has 0 to {MAX_NODES - 1:,} nodes, not {size:,}")
        if low < 0 or high >= size:
            raise IndexError(
                f"edge_index names {side} {low if low < 0 else high}, but there are {size} "
                f"{side}s, numbered from 0"
            )
    return num_sources, num_targets


def checked_ids(
    given: Tensor | np.ndarray | Sequence[int],
    num_nodes: int,
    name: str = "train_nodes",
    *,
    repeats: bool = False,
) -> np.ndarray:
    """Returns checked node ids, from ids or a boolean mask. Errors call the argument `name`."""
    nodes = given.cpu().numpy() if isinstance(given, Tensor) else np.asarray(given)
    if nodes.dtype == bool and nodes.shape == (num_nodes,):
        return np.flatnonzero(nodes)
    if nodes.ndim != 1 or (len(nodes) and nodes.dtype.kind not in "iu"):
        raise TypeError(f"{name} must be a list of ids, or a mask of length {num_nodes}")
    outside = nodes[(nodes < 0) | (nodes >= num_nodes)]
    if len(outside):
        raise IndexError(f"{name} names {outside[0]}, but the graph has {num_nodes} nodes")
    if len(nodes) == num_nodes > 2 and nodes.max() <= 1:
        raise ValueError(f"{name} is a 0 or 1 for each node; if it is a mask, use .bool()")
    if not repeats and len(np.unique(nodes)) != len(nodes):
        raise ValueError(f"{name} names a node twice; use .unique()")
    return nodes
