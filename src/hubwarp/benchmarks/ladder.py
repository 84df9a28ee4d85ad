"""This module binds each kernel of kernels/ablation to the form of the graph that it reads.

The kernels form the ladder of TLPGNN's ablation study, and each kernel is called a rung. They take
a square graph on a GPU, and contiguous float32 features.
"""

from functools import partial

import torch
from torch import Tensor

from hubwarp._native import ablation as native
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import call_on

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

_GROUP_EDGES = 32
_POOL_EDGES = 64


def factors_of(operation: str, graph: Graph) -> dict[str, Tensor]:
    """Returns the scales that make `weighted_sum` the aggregation of GraphSAGE, GCN or GIN."""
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
        indptr = edges.indptr
        owners = None
        items = edges.num_rows
        if name == "edge-centric":
            owners = edges.edge_rows()
            items = graph.num_edges
        elif name == "neighbour-group":
            groups = (indptr.diff() + _GROUP_EDGES - 1) // _GROUP_EDGES
            rows = torch.repeat_interleave(groups)
            within = torch.arange(len(rows), device=rows.device) - (groups.cumsum(0) - groups)[rows]
            indptr = torch.cat([indptr[rows] + within * _GROUP_EDGES, indptr[-1:]])
            owners = rows.int()
            items = len(rows)
        nodes = graph.num_targets
        # A chunk has enough rows that the pool's counter is no bottleneck, and no more, for
        # balance.
        pool_chunk = max(1, _POOL_EDGES * nodes // max(graph.num_edges, nodes, 1))
        self._kernel = partial(
            native.ladder,
            rung=RUNGS.index(name),
            indptr=indptr,
            indices=edges.indices,
            owners=owners,
            items=items,
            num_nodes=nodes,
            counter=indptr.new_empty(1),
            pool_chunk=pool_chunk,
        )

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
        out = torch.empty_like(x)
        heads = 1 if coefficients is None else coefficients.shape[1]
        call_on(
            x.device,
            self._kernel,
            model=OPERATIONS.index(operation),
            x=x,
            out=out,
            width=x.shape[1],
            source_scale=source_scale,
            target_scale=target_scale,
            self_scale=self_scale,
            coefficients=coefficients,
            heads=heads,
        )
        return out


class PlainAttention:
    """GAT's aggregation, which is computed from the scores of the sources and of the targets."""

    def __init__(self, graph: Graph, source: Tensor, target: Tensor) -> None:
        edges = graph.incoming
        self._heads = source.shape[1]
        self._kept_alive = (edges, source, target)  # Native structs keep nothing alive.
        self._gat = native.Gat(
            indptr=edges.indptr,
            indices=edges.indices,
            num_nodes=edges.num_rows,
            source_score=source,
            target_score=target,
            heads=self._heads,
            slope=SLOPE,
        )
        self._targets = edges.edge_rows()

    def unfused(self, rung: Rung, x: Tensor) -> Tensor:
        """Attends in three kernels: scores, softmax, and the rung's sum. Push cannot do so."""
        out = x.new_empty((len(self._targets), self._heads))
        call_on(x.device, native.coefficients, self._gat, self._targets, len(out), out)
        return rung("attention", x, coefficients=out)

    def fused(self, x: Tensor) -> Tensor:
        out = torch.empty_like(x)
        call_on(x.device, native.fused_gat, self._gat, x, x.shape[1], out)
        return out
