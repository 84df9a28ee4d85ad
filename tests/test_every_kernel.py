"""Every variant of the convolutions' CUDA kernels, against the CPU. `make sanitize` runs this file.

It imports no PyG and makes few other calls, since a sanitizer slows all of them down.
"""

import itertools

import pytest
import torch

from hubwarp import Graph
from hubwarp.benchmarks.ladder import RUNGS, PlainAttention, Rung, factors_of
from hubwarp.benchmarks.peers import reference_sum
from hubwarp.ops import aggregate, assignment
from hubwarp.ops.attention import attention
from hubwarp.ops.weighted_sum import weighted_sum
from support import attended_by_head, awkward_edges, head_terms, relative_error

pytestmark = pytest.mark.gpu


def attend(graph, x, source, target, dropout=0.0):
    return attention(graph, x, source, target, slope=0.2, dropout=dropout, loops=True)


def all_results(graph, x, source, target, weight):
    leaves = [each.to(graph.device).requires_grad_() for each in (x, source, target, weight)]
    x, source, target, weight = leaves
    own = target[: graph.num_sources, 0]
    scale = source.detach()[:, 0]
    outs = [
        aggregate(graph, x, "mean"),
        aggregate(graph, x, "max"),
        weighted_sum(
            graph, x, edge_weight=weight, source_scale=scale, self_scale=own, skip_loops=True
        ),
        attend(graph, x, source, target),
    ]
    return [*outs, *torch.autograd.grad(outs, leaves, [out.detach() for out in outs])]


def graph_of(shape):
    if shape in ("few targets", "few sources", "dense"):
        size = {"few targets": (300, 7), "few sources": (7, 300), "dense": (40, 40)}[shape]
        return torch.stack([torch.randint(n, (6000,)) for n in size]), size
    edges, nodes = awkward_edges(shape)
    return edges, (nodes, nodes)


@pytest.mark.parametrize("shape", ["two hubs", "no edges", "few targets", "few sources", "dense"])
def test_the_convolutions(shape):
    edges, (sources, targets) = graph_of(shape)
    on_cpu, on_gpu = (Graph.from_edge_index(e, (sources, targets)) for e in (edges, edges.cuda()))
    # Two heads of these widths take loads of 1, 2 and the most columns, in one tile and several.
    for width, dtype in itertools.product((2, 6, 140, 144), (torch.float32, torch.bfloat16)):
        inputs = [torch.randn(sources, width).to(dtype)]
        inputs += [torch.randn(sources, 2), torch.randn(targets, 2), torch.rand(edges.shape[1])]
        expected = all_results(on_cpu, *(each.clone() for each in inputs))
        for name in ("hardware", "software"):
            with assignment(name):
                found = all_results(on_gpu, *inputs)
            for result, reference in zip(found, expected, strict=True):
                assert relative_error(result.cpu(), reference) < (
                    1e-4 if dtype.itemsize > 2 else 0.1
                )


@pytest.mark.parametrize("each", [3, 20, 96])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_attention_by_vectors(each, dtype):
    edges, size = graph_of("few targets")
    edges = edges[:, : 50 if each == 96 else None]  # Short rows take longer loads.
    inputs, results = [torch.randn(300, 2 * each).to(dtype), *torch.randn(2, 1, 2, each)], []
    for device in ("cpu", "cuda"):
        leaves = [each.to(device).requires_grad_() for each in inputs]
        out = attend(Graph.from_edge_index(edges.to(device), size), *leaves)
        results.append([out, *torch.autograd.grad(out, leaves, out.detach())])
    for expected, found in zip(*results, strict=True):
        assert relative_error(found.cpu(), expected) < (1e-4 if dtype.itemsize > 2 else 0.1)


@pytest.mark.parametrize("score", ["dot", "gatv2", "gat"])
@pytest.mark.parametrize("shape", ["two hubs", "no edges", "few targets", "few sources", "dense"])
def test_attention_across_heads(shape, score):
    edges, (sources, targets) = graph_of(shape)
    dropout = 0.3 if edges.numel() else 0  # A lone loop's scores then get no gradient, to the bit.
    graphs = [Graph.from_edge_index(each, (sources, targets)) for each in (edges, edges.cuda())]
    # A lane a head, and several; then runs of 16 and of 32 columns.
    for heads, width in ((3, 5), (2, 47), (3, 100), (1, 600)):
        given = head_terms(score, heads, width, sources, targets)
        expected = attended_by_head(graphs[0], given, dropout=dropout)
        for name in ("hardware", "software"):
            with assignment(name):
                found = attended_by_head(graphs[1], given, dropout=dropout)
            for result, reference in zip(found, expected, strict=True):
                assert relative_error(result.cpu(), reference) < 1e-4


def test_attention_dropout():
    graph = Graph.from_edge_index(*awkward_edges("two hubs", "cuda"))
    x = torch.randn(graph.num_sources, 16, device="cuda", requires_grad=True)
    out = attend(graph, x, *torch.randn(2, len(x), 2, device="cuda"), dropout=0.5)
    # The output is linear in x, so this holds only if backward drops the same edges.
    (grad,) = torch.autograd.grad(out, x, out.detach())
    assert relative_error((grad * x).sum(), out.square().sum()) < 1e-4


def test_the_community_order():
    edges, nodes = awkward_edges("giant hub")
    on_cpu, on_gpu = (Graph.from_edge_index(each, nodes) for each in (edges, edges.cuda()))
    assert torch.equal(on_gpu.incoming.communities.cpu(), on_cpu.incoming.communities)
    x = torch.randn(nodes, 4)
    assert relative_error(aggregate(on_gpu, x.cuda()).cpu(), aggregate(on_cpu, x)) < 1e-5


def test_the_ablation_kernels():
    graph = Graph.from_edge_index(*awkward_edges("two hubs", "cuda"))
    x, scores = (torch.randn(*shape, device="cuda") for shape in ((700, 36), (2, 700, 4)))
    for rung in RUNGS:
        for operation in ("mean", "gcn", "gin"):
            factors = factors_of(operation, graph)
            found = Rung(rung, graph)(operation, x, **factors)
            assert relative_error(found, reference_sum(graph, x, **factors)) < 1e-5
    fused = attention(graph, x, *scores, slope=0.2, dropout=0.0, loops=False)
    plain = PlainAttention(graph, *scores)
    for found in (plain.fused(x), *(plain.unfused(Rung(rung, graph), x) for rung in RUNGS[1:])):
        assert relative_error(found, fused) < 1e-5
