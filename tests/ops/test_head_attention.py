import pytest
import torch

from hubwarp import Graph
from hubwarp.ops import assignment
from hubwarp.ops.head_attention import Terms
from support import attended_by_head, awkward_edges, head_terms, relative_error

pytestmark = pytest.mark.usefixtures("poison")
SCORES = ["dot", "gatv2", "gat"]


def dense_scores(terms, nodes):
    """[targets, heads, sources]."""
    leaky = lambda x: torch.nn.functional.leaky_relu(x, terms.slope)  # noqa: E731
    query, value = (
        each.view(nodes, -1, 1 if each is terms.query and terms.score == "gat" else 8)
        for each in (terms.query, terms.value)
    )
    if terms.score == "dot":
        return torch.einsum("vhd,uhd->vhu", query, terms.key.view_as(query)) / 8**0.5
    vector = terms.vector.view(-1, 8)
    if terms.score == "gat":
        return leaky(query + vector @ terms.value.T)
    return torch.einsum("vuhd,hd->vhu", leaky(query[:, None] + value), vector)


@pytest.mark.parametrize("score", SCORES)
def test_dropout_keeps_its_share_unnormalized_and_backward_drops_the_same(device, score):
    nodes, heads, rate = 120, 2, 0.4
    linked = (torch.rand(nodes, nodes) < 0.7).fill_diagonal_(True)
    edges = linked.nonzero().T.flip(0)
    graph = Graph.from_edge_index(edges[:, torch.randperm(edges.shape[1])].to(device), nodes)
    # With one-hot values the output is the matrix of coefficients, which shows the mask.
    one_hot = torch.eye(nodes).repeat(1, heads)
    showing = Terms("dot", heads, one_hot, one_hot * 0, key=one_hot)
    kept = attended_by_head(graph, showing, dropout=rate)[0].view(nodes, heads, nodes).cpu() > 0
    assert (kept.sum() / (heads * linked.sum())).item() == pytest.approx(1 - rate, abs=0.015)
    assert (kept[:, 0] != kept[:, 1])[linked].float().mean() > 0.4

    given = head_terms(score, heads, 8, nodes, nodes)
    names = [name for name, each in given._asdict().items() if torch.is_tensor(each)][
        score == "gat" :
    ]
    leaves = {name: getattr(given, name).double().requires_grad_() for name in names}
    exact = given._replace(value=given.value.double())._replace(**leaves)
    weights = dense_scores(exact, nodes).masked_fill(~linked[:, None], -torch.inf).softmax(dim=2)
    values = exact.value.view(nodes, -1, 8).expand(-1, heads, -1)
    out = torch.einsum("vhu,uhd->vhd", weights * kept / (1 - rate), values).flatten(1)
    expected = [out, *torch.autograd.grad(out, list(leaves.values()), out.detach())]
    for found, reference in zip(
        attended_by_head(graph, given, dropout=rate), expected, strict=True
    ):
        assert relative_error(found.cpu(), reference) < 1e-5


@pytest.mark.parametrize("score", SCORES)
def test_bits_repeat_under_every_assignment(device, score):
    edges, nodes = awkward_edges("giant hub", device)
    graph, given = Graph.from_edge_index(edges, nodes), head_terms(score, 2, 16, nodes, nodes)
    results = []
    for name in ("hardware", "software", "hardware"):
        with assignment(name):
            results.append(attended_by_head(graph, given, dropout=0.3))
    assert all(all(map(torch.equal, results[0], other)) for other in results[1:])


@pytest.mark.gpu
@pytest.mark.parametrize("score", SCORES)
def test_memory_does_not_grow_with_the_edges(score):
    nodes, added = 20_000, []
    for edges in (nodes * 20, nodes * 200):
        graph = Graph.from_edge_index(torch.randint(nodes, (2, edges), device="cuda"), nodes)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        attended_by_head(graph, head_terms(score, 4, 8, nodes, nodes), dropout=0.5)
        added.append(torch.cuda.max_memory_allocated() - before)
    assert added[1] < 1.2 * added[0]
