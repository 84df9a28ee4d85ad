"""This module binds each kernel of kernels/ablation to the form of the graph that it reads.

The kernels form the ladder of TLPGNN's ablation study, and each kernel is called a rung. They take
a square graph on a GPU, and contiguous float32 features.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hubwarp._native import ablation as native
from hubwarp.benchmarks.peers import edge_index_of, reference_attention, reference_sum
from hubwarp.graph.adjacency import from_csr
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import call_on
from hubwarp.ops import aggregate, assignment
from hubwarp.ops.attention import attention
from hubwarp.ops.tuning import ASSIGNMENTS
from hubwarp.ops.weighted_sum import weighted_sum
from hubwarp.store.store import GraphStore

Convolution = Callable[[Tensor], Tensor]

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
SLOPE = 0.2

_GROUP_EDGES = 32
_POOL_EDGES = 64
_NO_FACTORS: dict[str, Any] = dict.fromkeys(("source_scale", "target_scale", "self_scale"))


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
        self, operation: str, x: Tensor, coefficients: Tensor | None = None, **factors: Tensor
    ) -> Tensor:
        out = torch.empty_like(x)
        call_on(
            x.device,
            self._kernel,
            model=OPERATIONS.index(operation),
            x=x,
            out=out,
            width=x.shape[1],
            coefficients=coefficients,
            heads=1 if coefficients is None else coefficients.shape[1],
            **_NO_FACTORS | factors,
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


def plain_means(graph: Graph) -> dict[str, Convolution]:
    """Returns the mean aggregation of plain TLPGNN, under each of its two assignments."""
    factors = factors_of("mean", graph)
    return {name: partial(Rung(name, graph), "mean", **factors) for name in RUNGS[-2:]}


def own_mean(graph: Graph, assigned: str | None = None) -> Convolution:
    """Returns hubwarp's mean aggregation, held to the assignment `assigned` if one is given."""

    def under_assignment(x: Tensor) -> Tensor:
        with assignment(str(assigned)):
            return aggregate(graph, x, "mean")

    return under_assignment if assigned else partial(aggregate, graph, reduce="mean")


class Ladder:
    """Every way to compute the forward pass of each model's graph convolution on one store."""

    def __init__(self, store: GraphStore, heads: int) -> None:
        self.graph = Graph.from_edge_index(edge_index_of(store, "cuda"), store.csr.num_nodes)
        self._rungs = {name: Rung(name, self.graph) for name in RUNGS}
        self._source, self._target = torch.randn(2, store.csr.num_nodes, heads, device="cuda")

    def features(self, width: int) -> Tensor:
        return torch.randn(self.graph.num_targets, width, device="cuda")

    def methods(self, operation: str) -> dict[str, Convolution]:
        graph = self.graph
        found: dict[str, Convolution] = {}
        if operation == "attention":
            plain = PlainAttention(graph, self._source, self._target)
            for name in RUNGS[1:]:
                known_as = "unfused GAT" if name == "TLPGNN hardware" else name
                found[known_as] = partial(plain.unfused, self._rungs[name])
            scores = {"source": self._source, "target": self._target, "slope": SLOPE}
            own = partial(attention, graph, dropout=0.0, loops=False, **scores)
            return found | {"fused GAT": plain.fused, "hubwarp": own}
        factors = factors_of(operation, graph)
        found |= {name: partial(rung, operation, **factors) for name, rung in self._rungs.items()}
        if operation != "mean":
            return found | {"hubwarp": partial(weighted_sum, graph, skip_loops=False, **factors)}
        unordered = Graph(from_csr(*graph.incoming[:2]), graph.num_sources)
        found["hubwarp without community order"] = own_mean(unordered)
        found |= {f"hubwarp {how}": own_mean(graph, how) for how in ASSIGNMENTS if how != "auto"}
        return found | {"hubwarp": own_mean(graph)}

    def expected(self, operation: str, x: Tensor) -> Tensor:
        if operation == "attention":
            return reference_attention(self.graph, x, self._source, self._target, SLOPE)
        return reference_sum(self.graph, x, **factors_of(operation, self.graph))
