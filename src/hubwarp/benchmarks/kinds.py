"""What each kind of benchmark compares. Graphs are converted before anything is timed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hubwarp.benchmarks.ladder import PLAIN_TLPGNN, RUNGS, LadderMean, UnfusedAttention
from hubwarp.benchmarks.measure import Method, compare
from hubwarp.benchmarks.peer_training import pyg_layers
from hubwarp.benchmarks.peers import CsrMean, reference_attention
from hubwarp.config.benchmark import Benchmark
from hubwarp.graph.adjacency import from_csr
from hubwarp.graph.graph import Graph
from hubwarp.nn import GATConv
from hubwarp.ops import aggregate, assignment
from hubwarp.ops.attention import attention
from hubwarp.ops.tuning import ASSIGNMENTS

Rows = Iterator[dict[str, Any]]
Mean = Callable[[Tensor], Tensor]

_SLOPE = 0.2


def compare_aggregation(edge_index: Tensor, nodes: int, settings: Benchmark) -> Rows:
    """Mean aggregation, with the store's ids and with shuffled ones."""
    for ids, edges in (("by degree", edge_index), ("shuffled", _shuffled(edge_index, nodes))):
        graph = Graph.from_edge_index(edges, nodes)
        exact = CsrMean(graph, torch.float64)
        peer = "cuSPARSE" if edges.is_cuda else "torch CSR"
        means: dict[str, Mean] = {"hubwarp": _mean(graph), peer: CsrMean(graph, torch.float32)}
        plain = {rung: LadderMean(rung, graph) for rung in PLAIN_TLPGNN if edges.is_cuda}
        for width in settings.widths:
            x, grad = torch.randn(2, nodes, width, device=graph.device)
            expected = [exact(x.double()), exact.transposed @ grad.double()]
            forward = _forward(means | plain, x)
            yield from _mean_rows(graph, x, forward, expected[:1], settings, ids)
            both = {name: _with_backward(mean, x, grad) for name, mean in means.items()}
            yield from _mean_rows(graph, x, both, expected, settings, ids)


def compare_ablation(edge_index: Tensor, nodes: int, settings: Benchmark) -> Rows:
    """Every rung up to hubwarp's kernel under each assignment, and GAT unfused and fused."""
    graph = Graph.from_edge_index(edge_index, nodes)
    unordered = Graph(from_csr(*graph._incoming[:2]), nodes)
    means: dict[str, Mean] = {rung: LadderMean(rung, graph) for rung in RUNGS}
    means["hubwarp without community order"] = _mean(unordered)
    means |= {f"hubwarp {name}": _mean(graph, name) for name in ASSIGNMENTS if name != "auto"}
    means["hubwarp"] = _mean(graph)
    exact, unfused = CsrMean(graph, torch.float64), UnfusedAttention(graph)
    for width in settings.widths:
        x = torch.randn(nodes, width, device=graph.device)
        yield from _mean_rows(graph, x, _forward(means, x), [exact(x.double())], settings)

        source, target = torch.randn(2, nodes, settings.heads, device=graph.device)
        scores = {"source": source, "target": target, "slope": _SLOPE}
        fused = partial(attention, graph, dropout=0.0, loops=False, **scores)
        attentions = {"unfused GAT": partial(unfused, **scores), "hubwarp": fused}
        expected = [reference_attention(graph, x, source, target, _SLOPE)]
        for row in compare(_forward(attentions, x), expected, settings.repeats):
            yield _case("attention", "forward", width) | row


def compare_attention(edge_index: Tensor, nodes: int, settings: Benchmark) -> Rows:
    """A whole GATConv, forward and backward. No loops are added, which would slow PyG alone."""
    graph = Graph.from_edge_index(edge_index, nodes)
    for width in settings.widths:
        shape = (width, width // settings.heads, settings.heads)
        ours = GATConv(*shape, add_self_loops=False).to(graph.device)
        peer = pyg_layers().GATConv(*shape, add_self_loops=False).to(graph.device)
        peer.load_state_dict(ours.state_dict())
        x, grad = torch.randn(2, nodes, width, device=graph.device)
        with torch.no_grad():
            h = ours.lin(x)
            scores = (ours._score(h, ours.att_src), ours._score(h, ours.att_dst))
            expected = [reference_attention(graph, h, *scores, _SLOPE)]  # The bias starts at 0.
        methods: dict[str, Method] = {
            "hubwarp": partial(_layer_step, ours, x, graph, grad),
            "PyG": partial(_layer_step, peer, x, edge_index, grad),
        }
        for row in compare(methods, expected, settings.repeats):
            yield _case("GATConv", "forward and backward", width) | row


KINDS = {
    "aggregation": compare_aggregation,
    "ablation": compare_ablation,
    "attention": compare_attention,
}


def _shuffled(edge_index: Tensor, nodes: int) -> Tensor:
    """The graph under random ids, its edges again sorted by target and source."""
    source, target = torch.randperm(nodes, device=edge_index.device)[edge_index]
    keys = (target * nodes + source).sort().values
    return torch.stack([keys % nodes, keys // nodes])


def _mean(graph: Graph, assigned: str | None = None) -> Mean:
    def under_assignment(x: Tensor) -> Tensor:
        with assignment(str(assigned)):
            return aggregate(graph, x, "mean")

    return under_assignment if assigned else partial(aggregate, graph, reduce="mean")


def _forward(functions: Mapping[str, Mean], x: Tensor) -> dict[str, Method]:
    return {name: partial(lambda f: [f(x)], function) for name, function in functions.items()}


def _with_backward(mean: Mean, x: Tensor, grad: Tensor) -> Method:
    leaf = x.detach().requires_grad_()
    return lambda: [out := mean(leaf), *torch.autograd.grad(out, leaf, grad)]


def _layer_step(layer: torch.nn.Module, x: Tensor, edges: object, grad: Tensor) -> list[Tensor]:
    out = layer(x, edges)
    torch.autograd.grad(out, list(layer.parameters()), grad)
    return [out]


def _case(operation: str, passes: str, width: int, ids: str = "by degree") -> dict[str, Any]:
    return {"operation": operation, "pass": passes, "ids": ids, "width": width}


def _mean_rows(
    graph: Graph,
    x: Tensor,
    methods: Mapping[str, Method],
    expected: Sequence[Tensor],
    settings: Benchmark,
    ids: str = "by degree",
) -> Rows:
    """With two bandwidths: of a row for every edge, and of each array read or written just once."""
    passes, index_bytes = len(expected), 4 * graph.num_edges
    gathered = passes * (index_bytes + graph.num_edges * x[0].nbytes + x.nbytes)
    compulsory = passes * (index_bytes + 2 * x.nbytes)
    case = _case("mean", "forward" if passes == 1 else "forward and backward", x.shape[1], ids)
    for row in compare(methods, expected, settings.repeats):
        if "ms" in row:
            row["gathered_gb_per_s"] = gathered / row["ms"] / 1e6
            row["compulsory_gb_per_s"] = compulsory / row["ms"] / 1e6
        yield case | row
