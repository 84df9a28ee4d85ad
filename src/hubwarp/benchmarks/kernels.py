"""These benchmarks time hubwarp's kernels beside cuSPARSE, PyG and TLPGNN's ladder of kernels.

Graphs are converted before anything is timed.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from itertools import product
from typing import Any

import torch
from torch import Tensor

from hubwarp.benchmarks.ladder import OPERATIONS, Convolution, Ladder, own_mean, plain_means
from hubwarp.benchmarks.measure import Method, Row, Rows, compare
from hubwarp.benchmarks.outside import OutsidePeer, outside_peers
from hubwarp.benchmarks.peers import CsrMean, edge_index_of, pyg_layers, reference_layer
from hubwarp.config.benchmark import Benchmark
from hubwarp.graph.graph import Graph
from hubwarp.models.network import ATTENTION_LAYERS
from hubwarp.nn import TransformerConv
from hubwarp.progress import log
from hubwarp.store.store import GraphStore

_MEASURED = (
    *("method", "ms", "min_ms", "max_ms", "repeats", "added_bytes", "gathered_gb_per_s"),
    *("compulsory_gb_per_s", "relative_error", "note"),
)


def compare_aggregation(store: GraphStore, settings: Benchmark, device: str) -> Rows:
    """Times mean aggregation with the store's ids and with shuffled ids."""
    with outside_peers(settings.peers) as outside:
        for row in _aggregation_rows(store, settings, device, outside):
            peer = outside.get(row["method"])
            yield row | {"peer_version": peer.version} if peer else row


def _aggregation_rows(
    store: GraphStore, settings: Benchmark, device: str, outside: Mapping[str, OutsidePeer]
) -> Rows:
    with_pyg = device == "cuda" and find_spec("torch_geometric")
    if device == "cuda" and not with_pyg:
        log.warning("PyG is left out; run `pip install torch-geometric` to time it too")
    for ids, edges in _in_both_orders(store, device):
        graph = Graph.from_edge_index(edges, store.csr.num_nodes)
        exact = CsrMean(graph, torch.float64)
        peer = "cuSPARSE" if edges.is_cuda else "torch CSR"
        means = {"hubwarp": own_mean(graph)}
        means[peer] = CsrMean(graph, torch.float32)
        if with_pyg and ids == "by degree":
            means["PyG"] = partial(pyg_layers().SimpleConv("mean"), edge_index=edges)
        plain = plain_means(graph) if edges.is_cuda else {}
        for each in outside.values():
            each.open_graph(edges, graph.num_targets)
        rows = partial(_timed_rows, "mean", graph, ids, settings.repeats, outside=outside)
        for width in settings.widths:
            # Without this, the next arrays would land in the cached block of PyG's last messages,
            # and keep all of that memory reserved.
            torch.cuda.empty_cache()
            x, grad = torch.randn(2, graph.num_targets, width, device=graph.device)
            expected = [exact(x.double()), exact.transposed @ grad.double()]
            yield from rows(means | plain, expected[:1], x)
            yield from rows(means, expected, x.detach().requires_grad_(), grad)


def compare_assignments(store: GraphStore, settings: Benchmark, device: str) -> Rows:
    """Times mean aggregation under the hardware's scheduler and from a task pool.

    Both the plain kernel and hubwarp's are timed, and in both orders of the ids, since in the order
    by degree the pool's first chunk is all hubs.
    """
    for ids, edges in _in_both_orders(store, device):
        graph = Graph.from_edge_index(edges, store.csr.num_nodes)
        exact = CsrMean(graph, torch.float64)
        means = plain_means(graph)
        means |= {f"hubwarp {how}": own_mean(graph, how) for how in ("hardware", "software")}
        for width in settings.widths:
            x = torch.randn(graph.num_targets, width, device=device)
            expected = [exact(x.double())]
            yield from _timed_rows("mean", graph, ids, settings.repeats, means, expected, x)


def compare_ablation(store: GraphStore, settings: Benchmark, device: str) -> Rows:
    ladder = Ladder(store, settings.heads)
    for x in map(ladder.features, settings.widths):
        for operation in OPERATIONS:
            rows = partial(_timed_rows, operation, ladder.graph, "by degree", settings.repeats)
            yield from rows(ladder.methods(operation), [ladder.expected(operation, x)], x)


def compare_attention(store: GraphStore, settings: Benchmark, device: str) -> Rows:
    """Times whole layers, forward and backward, without self-loops, which would slow PyG alone."""
    edge_index = edge_index_of(store, device)
    nodes = store.csr.num_nodes
    graph = Graph.from_edge_index(edge_index, nodes)
    for width, layer in product(settings.widths, ATTENTION_LAYERS.values()):
        torch.cuda.empty_cache()
        shape = (width, width // settings.heads, settings.heads)
        options: dict[str, Any] = {} if layer is TransformerConv else {"add_self_loops": False}
        ours = layer(*shape, **options).to(graph.device)
        peer = getattr(pyg_layers(), layer.__name__)(*shape, **options).to(graph.device)
        peer.load_state_dict(ours.state_dict())
        x, grad = torch.randn(2, nodes, width, device=graph.device)
        expected = [reference_layer(peer, x, graph)]
        methods: dict[str, Method] = {
            "hubwarp": partial(_layer_step, ours, x, graph, grad),
            "PyG": partial(_layer_step, peer, x, edge_index, grad),
        }
        for row in compare(methods, expected, settings.repeats):
            yield _case(layer.__name__, 2, "by degree", width) | row


def _in_both_orders(store: GraphStore, device: str) -> list[tuple[str, Tensor]]:
    """Returns the edges under the store's ids and under random ids, sorted by target and source."""
    edge_index = edge_index_of(store, device)
    nodes = store.csr.num_nodes
    source, target = torch.randperm(nodes, device=device)[edge_index]
    keys = (target * nodes + source).sort().values
    return [("by degree", edge_index), ("shuffled", torch.stack([keys % nodes, keys // nodes]))]


def _case(operation: str, passes: int, ids: str, width: int) -> Row:
    named = "forward" if passes == 1 else "forward and backward"
    leading = {"operation": operation, "pass": named, "ids": ids, "width": width}
    return leading | dict.fromkeys(_MEASURED)


def _timed_rows(
    operation: str,
    graph: Graph,
    ids: str,
    repeats: int,
    convolutions: Mapping[str, Convolution],
    expected: Sequence[Tensor],
    x: Tensor,
    grad: Tensor | None = None,
    outside: Mapping[str, OutsidePeer] | None = None,
) -> Rows:
    """Times the convolutions, backward too if `grad` is given, and yields a row for each.

    The gathered bandwidth counts a feature row for every edge. The compulsory bandwidth counts each
    array as read or written just once.
    """
    passes = len(expected)
    index_bytes = 4 * graph.num_edges
    gathered = passes * (index_bytes + graph.num_edges * x[0].nbytes + x.nbytes)
    compulsory = passes * (index_bytes + 2 * x.nbytes)
    methods: dict[str, Method] = {
        name: partial(_passes, each, x, grad) for name, each in convolutions.items()
    }
    methods |= {name: peer.mean(x, grad) for name, peer in (outside or {}).items()}
    for row in compare(methods, expected, repeats):
        if "ms" in row:
            row["gathered_gb_per_s"] = gathered / row["ms"] / 1e6
            row["compulsory_gb_per_s"] = compulsory / row["ms"] / 1e6
        yield _case(operation, passes, ids, x.shape[1]) | row


def _passes(convolution: Convolution, x: Tensor, grad: Tensor | None) -> list[Tensor]:
    out = convolution(x)
    return [out] if grad is None else [out, *torch.autograd.grad(out, x, grad)]


def _layer_step(layer: torch.nn.Module, x: Tensor, edges: object, grad: Tensor) -> list[Tensor]:
    out = layer(x, edges)
    torch.autograd.grad(out, list(layer.parameters()), grad)
    return [out]
