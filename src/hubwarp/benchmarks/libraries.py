"""These benchmarks time hubwarp's kernels beside those of cuSPARSE and PyG."""

from functools import partial
from importlib.util import find_spec
from itertools import product
from typing import Any

import torch
from torch import Tensor

from hubwarp.benchmarks.cases import (
    Convolution,
    Rows,
    case,
    edge_index_of,
    forward,
    in_both_orders,
    own_mean,
    timed_rows,
)
from hubwarp.benchmarks.ladder import PLAIN_TLPGNN, Rung, factors_of
from hubwarp.benchmarks.measure import Method, compare
from hubwarp.benchmarks.peer_training import pyg_layers
from hubwarp.benchmarks.peers import CsrMean, reference_layer
from hubwarp.config.benchmark import Benchmark
from hubwarp.graph.graph import Graph
from hubwarp.models.network import ATTENTION_LAYERS
from hubwarp.nn import TransformerConv
from hubwarp.progress import log
from hubwarp.store.store import GraphStore


def compare_aggregation(store: GraphStore, settings: Benchmark, device: str) -> Rows:
    """Times mean aggregation with the store's ids and with shuffled ids, which PyG skips."""
    with_pyg = device == "cuda" and find_spec("torch_geometric")
    if device == "cuda" and not with_pyg:
        log.warning("PyG is left out; run `pip install torch-geometric` to time it too")
    for ids, edges in in_both_orders(store, device):
        nodes = store.csr.num_nodes
        graph = Graph.from_edge_index(edges, nodes)
        exact = CsrMean(graph, torch.float64)
        factors = factors_of("mean", graph)
        peer = "cuSPARSE" if edges.is_cuda else "torch CSR"
        means: dict[str, Convolution] = {
            "hubwarp": own_mean(graph),
            peer: CsrMean(graph, torch.float32),
        }
        if with_pyg and ids == "by degree":
            means["PyG"] = partial(pyg_layers().SimpleConv("mean"), edge_index=edges)
        rungs = PLAIN_TLPGNN if edges.is_cuda else ()
        plain = {rung: partial(Rung(rung, graph), "mean", **factors) for rung in rungs}
        for width in settings.widths:
            # Without this, the next arrays would land in the cached block of PyG's last messages,
            # and keep all of that memory reserved.
            torch.cuda.empty_cache()
            x, grad = torch.randn(2, nodes, width, device=graph.device)
            expected = [exact(x.double()), exact.transposed @ grad.double()]
            alone = forward({**means, **plain}, x)
            yield from timed_rows("mean", graph, x, alone, expected[:1], settings.repeats, ids)
            both = {name: _with_backward(mean, x, grad) for name, mean in means.items()}
            yield from timed_rows("mean", graph, x, both, expected, settings.repeats, ids)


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
            yield case(layer.__name__, 2, width) | row


def _with_backward(mean: Convolution, x: Tensor, grad: Tensor) -> Method:
    leaf = x.detach().requires_grad_()

    def forward_and_backward() -> list[Tensor]:
        out = mean(leaf)
        return [out, *torch.autograd.grad(out, leaf, grad)]

    return forward_and_backward


def _layer_step(layer: torch.nn.Module, x: Tensor, edges: object, grad: Tensor) -> list[Tensor]:
    out = layer(x, edges)
    torch.autograd.grad(out, list(layer.parameters()), grad)
    return [out]
