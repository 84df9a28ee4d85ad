import pytest
import torch

from hubwarp import Graph
from hubwarp.ops import assignment
from hubwarp.ops.attention import attention
from support import awkward_edges, relative_error

pytestmark = pytest.mark.usefixtures("poison")


def attend(graph, x, source, target, dropout=0.0, seed=0):
    torch.manual_seed(seed)
    return attention(graph, x, source, target, slope=0.2, dropout=dropout, loops=True)


def test_dropout_keeps_its_share_unnormalized_and_backward_drops_the_same(device):
    nodes, heads, rate = 200, 2, 0.4
    linked = (torch.rand(nodes, nodes, device=device) < 0.7).fill_diagonal_(True)
    edges = linked.nonzero().T.flip(0)
    graph = Graph.from_edge_index(edges[:, torch.randperm(edges.shape[1])], nodes)
    scores = torch.randn(2, nodes, heads, device=device)

    # With one-hot features the output is the matrix of coefficients, which shows the mask.
    one_hot = torch.eye(nodes, device=device).repeat(1, heads)
    kept = attend(graph, one_hot, *scores, rate).view(nodes, heads, nodes) > 0
    assert (kept.sum() / (heads * linked.sum())).item() == pytest.approx(1 - rate, abs=0.01)
    assert (kept[:, 0] != kept[:, 1])[linked].float().mean() > 0.4
    assert 0.4 < kept[:, 0].diagonal().float().mean() < 0.8

    x, grad = torch.randn(2, nodes, heads * 8, device=device)
    ours = [each.clone().requires_grad_() for each in (x, *scores)]
    dense = [each.double().requires_grad_() for each in (x, *scores)]
    logits = torch.nn.functional.leaky_relu(dense[2][:, :, None] + dense[1].T, 0.2)
    coefficients = logits.masked_fill(~linked[:, None], -torch.inf).softmax(dim=2)
    by_head = dense[0].view(nodes, heads, 8)
    expected = torch.einsum("vhu,uhd->vhd", coefficients * kept / (1 - rate), by_head).flatten(1)
    out = attend(graph, *ours, rate)
    assert relative_error(out, expected) < 1e-5
    gradients = torch.autograd.grad(out, ours, grad), torch.autograd.grad(expected, dense, grad)
    for result, reference in zip(*gradients, strict=True):
        assert relative_error(result, reference) < 1e-5
    assert not torch.equal(out, attend(graph, *ours, rate, seed=1))


def test_scores_of_ten_thousand_pick_one_neighbour_with_no_gradient_to_the_scores(device):
    edges, nodes = awkward_edges("two hubs", device)
    graph = Graph.from_edge_index(edges.unique(dim=1), nodes)
    rank = torch.randperm(nodes, device=device)
    source = ((rank - nodes / 2) * 1e3)[:, None].requires_grad_()
    x = torch.randn(nodes, 8, device=device)
    out = attend(graph, x, source, torch.full_like(source, -1e4))
    best = rank.scatter_reduce(0, edges[1], rank[edges[0]], "amax")
    assert torch.equal(out, x[rank.argsort()[best]])
    assert not torch.autograd.grad(out, source, torch.randn_like(out))[0].any()


def test_bits_repeat_under_every_assignment(device):
    edges, nodes = awkward_edges("giant hub", device)
    graph = Graph.from_edge_index(edges, nodes)
    inputs = [torch.randn(nodes, n, device=device, requires_grad=True) for n in (32, 4, 4)]
    results = []
    for name in ("hardware", "software", "hardware"):
        with assignment(name):
            out = attend(graph, *inputs, dropout=0.3)
            results.append([out, *torch.autograd.grad(out, inputs, out.detach())])
    assert all(all(map(torch.equal, results[0], other)) for other in results[1:])


@pytest.mark.gpu
def test_memory_does_not_grow_with_the_edges():
    nodes, added = 20_000, []
    for edges in (nodes * 20, nodes * 200):
        graph = Graph.from_edge_index(torch.randint(nodes, (2, edges), device="cuda"), nodes)
        inputs = [torch.randn(nodes, n, device="cuda", requires_grad=True) for n in (32, 4, 4)]
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        torch.autograd.grad(attend(graph, *inputs, dropout=0.5).sum(), inputs)
        added.append(torch.cuda.max_memory_allocated() - before)
    assert added[1] < 1.2 * added[0]
