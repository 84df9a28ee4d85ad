"""The ablation kernels of kernels/ablation, each with the form of the graph that it reads."""

import torch
from torch import Tensor

from hubwarp._native import ablation as native
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import addresses, current_stream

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

_GROUP_EDGES, _POOL_EDGES = 32, 64


class LadderMean:
    """One rung's mean aggregation, for a square graph on a GPU and contiguous float32 features."""

    def __init__(self, rung: str, graph: Graph) -> None:
        edges = graph._outgoing() if rung == "push" else graph._incoming
        indptr, owners, items = edges.indptr, None, edges.num_rows
        if rung == "edge-centric":
            owners, items = edges.edge_rows(), graph.num_edges
        elif rung == "neighbour-group":
            groups = (indptr.diff() + _GROUP_EDGES - 1) // _GROUP_EDGES
            rows = torch.repeat_interleave(groups)
            within = torch.arange(len(rows), device=rows.device) - (groups.cumsum(0) - groups)[rows]
            indptr = torch.cat([indptr[rows] + within * _GROUP_EDGES, indptr[-1:]])
            owners, items = rows.int(), len(rows)
        scale = graph._degree().clamp(min=1).reciprocal()
        self._graph = (RUNGS.index(rung), indptr, edges.indices, owners, items, len(scale), scale)
        # Enough rows at a time that the counter is no bottleneck, and no more, for balance.
        chunk = max(1, _POOL_EDGES * len(scale) // max(graph.num_edges, len(scale), 1))
        self._pool = (indptr.new_empty(1), chunk)

    def __call__(self, x: Tensor) -> Tensor:
        out = torch.empty_like(x)
        native.mean(
            current_stream(x.device), *addresses(*self._graph, x, out, x.shape[1], *self._pool)
        )
        return out


class UnfusedAttention:
    """GAT's graph part in three kernels: scores, softmax and sum."""

    def __init__(self, graph: Graph) -> None:
        edges = graph._incoming
        self._edges = graph.num_edges
        self._graph = (edges.indptr, edges.indices, edges.edge_rows(), edges.num_rows, self._edges)

    def __call__(self, x: Tensor, source: Tensor, target: Tensor, slope: float) -> Tensor:
        heads = source.shape[1]
        coefficients, out = x.new_empty((self._edges, heads)), torch.empty_like(x)
        arrays = (x, source, target, coefficients, out)
        native.unfused_gat(
            current_stream(x.device), *addresses(*self._graph, *arrays, x.shape[1], heads, slope)
        )
        return out
