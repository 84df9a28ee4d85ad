"""The ablation kernels of kernels/ablation, each with the form of the graph that it reads.

They take a square graph on a GPU, and contiguous float32 features.
"""

import torch
from torch import Tensor

from hubwarp._native import ablation as native
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import addresses, current_stream

OPERATIONS = ("mean", "gcn", "gin", "attention")
RUNGS = (
    "push",
    "edge-centric",
    "neighbour-group",
    "thread per vertex",
    "TLPGNN without registers",
    "TLPGNN hardware",
    "TLPGNN software",
)
PLAIN_TLPGNN = RUNGS[-2:]
SLOPE = 0.2

_GROUP_EDGES, _POOL_EDGES = 32, 64


def factors_of(operation: str, graph: Graph) -> dict[str, Tensor]:
    """Those with which `weighted_sum` is the graph part of GraphSAGE, GCN or GIN."""
    if operation == "mean":
        return {"target_scale": graph.inverse_degree()}
    norm = (graph.degree() + 1).rsqrt()
    if operation == "gcn":
        return {"source_scale": norm, "target_scale": norm, "self_scale": norm.square()}
    return {"self_scale": torch.ones_like(norm)}


class Rung:
    """One ablation kernel, bound to the form of a graph that it reads."""

    def __init__(self, name: str, graph: Graph) -> None:
        edges = graph.outgoing() if name == "push" else graph.incoming
        indptr, owners, items = edges.indptr, None, edges.num_rows
        if name == "edge-centric":
            owners, items = edges.edge_rows(), graph.num_edges
        elif name == "neighbour-group":
            groups = (indptr.diff() + _GROUP_EDGES - 1) // _GROUP_EDGES
            rows = torch.repeat_interleave(groups)
            within = torch.arange(len(rows), device=rows.device) - (groups.cumsum(0) - groups)[rows]
            indptr = torch.cat([indptr[rows] + within * _GROUP_EDGES, indptr[-1:]])
            owners, items = rows.int(), len(rows)
        nodes = graph.num_targets
        # Enough rows at a time that the counter is no bottleneck, and no more, for balance.
        pool = (indptr.new_empty(1), max(1, _POOL_EDGES * nodes // max(graph.num_edges, nodes, 1)))
        self._graph = (RUNGS.index(name), indptr, edges.indices, owners, items, nodes, *pool)

    def __call__(
        self,
        operation: str,
        x: Tensor,
        *,
        source_scale: Tensor | None = None,
        target_scale: Tensor | None = None,
        self_scale: Tensor | None = None,
        coefficients: Tensor | None = None,
    ) -> Tensor:
        out, heads = torch.empty_like(x), 1 if coefficients is None else coefficients.shape[1]
        factors = (source_scale, target_scale, self_scale, coefficients, heads)
        given = addresses(OPERATIONS.index(operation), *self._graph, x, out, x.shape[1], *factors)
        native.ladder(current_stream(x.device), *given)
        return out


class PlainAttention:
    """GAT's graph part, from the scores of the sources and of the targets."""

    def __init__(self, graph: Graph, source: Tensor, target: Tensor) -> None:
        edges, self._heads = graph.incoming, source.shape[1]
        self._given = (
            edges.indptr,
            edges.indices,
            edges.num_rows,
            source,
            target,
            self._heads,
            SLOPE,
        )
        self._targets = edges.edge_rows()

    def unfused(self, rung: Rung, x: Tensor) -> Tensor:
        """In three kernels: the scores, the softmax, and the rung's sum. Push has no such form."""
        out = x.new_empty((len(self._targets), self._heads))
        given = addresses(*self._given, self._targets, len(out), out)
        native.coefficients(current_stream(x.device), *given)
        return rung("attention", x, coefficients=out)

    def fused(self, x: Tensor) -> Tensor:
        out = torch.empty_like(x)
        native.fused_gat(current_stream(x.device), *addresses(*self._given, x, x.shape[1], out))
        return out
