"""This module repeats TLPGNN's studies: each model's ladder of kernels, and the two assignments."""

from functools import partial

import torch
from torch import Tensor

from hubwarp.benchmarks.cases import (
    Convolution,
    Rows,
    edge_index_of,
    forward,
    in_both_orders,
    own_mean,
    timed_rows,
)
from hubwarp.benchmarks.ladder import (
    OPERATIONS,
    PLAIN_TLPGNN,
    RUNGS,
    SLOPE,
    PlainAttention,
    Rung,
    factors_of,
)
from hubwarp.benchmarks.peers import CsrMean, reference_attention, reference_sum
from hubwarp.config.benchmark import Benchmark
from hubwarp.graph.adjacency import from_csr
from hubwarp.graph.graph import Graph
from hubwarp.ops.attention import attention
from hubwarp.ops.tuning import ASSIGNMENTS
from hubwarp.ops.weighted_sum import weighted_sum
from hubwarp.store.store import GraphStore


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


def compare_ablation(store: GraphStore, settings: Benchmark, device: str) -> Rows:
    ladder = Ladder(store, settings.heads)
    for x in map(ladder.features, settings.widths):
        for operation in OPERATIONS:
            methods, expected = forward(ladder.methods(operation), x), ladder.expected(operation, x)
            yield from timed_rows(operation, ladder.graph, x, methods, [expected], settings.repeats)


def compare_assignments(store: GraphStore, settings: Benchmark, device: str) -> Rows:
    """Times mean aggregation under the hardware's scheduler and from a task pool.

    Both the plain kernel and hubwarp's are timed, and in both orders of the ids, since in the order
    by degree the pool's first chunk is all hubs.
    """
    for ids, edges in in_both_orders(store, device):
        graph = Graph.from_edge_index(edges, store.csr.num_nodes)
        exact = CsrMean(graph, torch.float64)
        factors = factors_of("mean", graph)
        means: dict[str, Convolution] = {
            rung: partial(Rung(rung, graph), "mean", **factors) for rung in PLAIN_TLPGNN
        }
        means |= {f"hubwarp {how}": own_mean(graph, how) for how in ("hardware", "software")}
        for width in settings.widths:
            x = torch.randn(graph.num_targets, width, device=device)
            methods, expected = forward(means, x), [exact(x.double())]
            yield from timed_rows("mean", graph, x, methods, expected, settings.repeats, ids)
