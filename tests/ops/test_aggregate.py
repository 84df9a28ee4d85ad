import itertools

import pytest
import torch

from hubwarp import Graph
from hubwarp.ops import aggregate, assignment, tuning
from support import SHAPES, awkward_edges, relative_error

pytestmark = pytest.mark.usefixtures("poison")

REDUCTIONS = ("sum", "mean", "max")
WIDTHS = (1, 2, 3, 4, 7, 8, 16, 31, 32, 33, 47, 64, 100, 129, 256, 602, 1433)


def by_brute_force(edges, nodes, x, reduce, grad):
    """The output and the gradient in float64, with ties split evenly."""
    (source, target), x, grad = edges, x.detach().double(), grad.double()

    def summed(rows, at):
        return x.new_zeros(nodes, rows.shape[1]).index_add_(0, at, rows)

    if reduce == "max":
        index = target[:, None].expand(-1, x.shape[1])
        out = torch.zeros_like(x).scatter_reduce(0, index, x[source], "amax", include_self=False)
        share = (x[source] == out[target]).double()
    else:
        share = x.new_ones(len(source), 1)
    if reduce != "sum":
        share = share / summed(share, target)[target]
    return summed(share * x[source], target), summed(share * grad[target], source)


def run(graph, x, reduce, grad):
    leaf = x.detach().requires_grad_()
    out = aggregate(graph, leaf, reduce)
    return out.detach(), torch.autograd.grad(out, leaf, grad)[0]


def check(edges, nodes, x, reduce, tolerance=1e-5):
    grad = torch.randn(x.shape, device=x.device).to(x.dtype)
    results = run(Graph.from_edge_index(edges, nodes), x, reduce, grad)
    for result, expected in zip(
        results, by_brute_force(edges, nodes, x, reduce, grad), strict=True
    ):
        assert result.dtype == x.dtype
        assert relative_error(result, expected) <= tolerance, (reduce, x.shape)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("shape", SHAPES)
def test_matches_brute_force_at_every_width(device, shape, reduce):
    edges, nodes = awkward_edges(shape, device)
    for width in WIDTHS:
        check(edges, nodes, torch.randn(nodes, width, device=device), reduce)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_a_hub_of_100_000_neighbours(device, reduce):
    edges, nodes = awkward_edges("giant hub", device)
    for width in (1, 36, 48):
        check(edges, nodes, torch.randn(nodes, width, device=device) + 3, reduce)


@pytest.mark.parametrize("reduce", REDUCTIONS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_summed_in_fp32(device, dtype, reduce):
    edges, nodes = awkward_edges("two hubs", device)
    for width in (1, 6, 8, 72, 1433):
        x = (torch.randn(nodes, width, device=device) + 3).to(dtype)
        check(edges, nodes, x, reduce, tolerance=torch.finfo(dtype).eps / 2)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_views_give_the_same_bits_as_copies(device, reduce):
    edges, nodes = awkward_edges("two hubs", device)
    graph, wide = Graph.from_edge_index(edges, nodes), torch.randn(nodes, 64, device=device)
    misaligned = wide.flatten()[1 : 1 + nodes * 32].view(nodes, 32)
    for view in (wide[:, ::2], wide[:, 3:35], wide.T.contiguous().T[:, :32], misaligned):
        copy = view.clone(memory_format=torch.contiguous_format)
        assert all(map(torch.equal, run(graph, view, reduce, view), run(graph, copy, reduce, copy)))


def test_max_splits_ties_evenly_and_gives_zero_without_neighbours(device):
    graph = Graph.from_edge_index(torch.tensor([[0, 1, 2], [3, 3, 3]], device=device), 4)
    x = torch.tensor([[0.0, -2], [0, -5], [-1, -3], [9, 9]], device=device)
    out, grad = run(graph, x, "max", torch.ones_like(x))
    assert out.tolist() == [[0, 0], [0, 0], [0, 0], [0, -2]]
    assert grad.tolist() == [[0.5, 1], [0.5, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_nan_and_infinity_reach_only_the_rows_that_read_them(device, reduce):
    graph = Graph.from_edge_index(torch.tensor([[0, 1, 2, 1], [3, 3, 0, 2]], device=device), 4)
    x = torch.tensor([[torch.nan], [1], [-torch.inf], [5]], device=device)
    expected = torch.tensor([[-torch.inf], [0], [1], [torch.nan]], device=device)
    torch.testing.assert_close(aggregate(graph, x, reduce), expected, equal_nan=True)


def test_the_mean_on_a_dense_graph(device):
    edges = torch.randint(90, (2, 20_000), device=device)
    for width in (3, 16, 200):
        check(edges, 90, torch.randn(90, width, device=device), "mean")


def test_bipartite_and_empty_inputs(device):
    graph = Graph.from_edge_index(torch.tensor([[4, 0, 4], [1, 1, 0]], device=device), (5, 2))
    x = torch.arange(5.0, device=device)[:, None]
    out, grad = run(graph, x, "sum", torch.ones(2, 1, device=device))
    assert (out.tolist(), grad.flatten().tolist()) == ([[4], [4]], [1, 0, 0, 0, 2])
    assert aggregate(graph, x[:, :0], "mean").shape == (2, 0)
    nothing = Graph.from_edge_index(torch.empty(2, 0, dtype=torch.long, device=device))
    assert aggregate(nothing, x[:0], "max").shape == (0, 1)


@pytest.mark.parametrize("reduce", REDUCTIONS)
def test_bits_do_not_depend_on_threads_assignment_or_repetition(device, reduce):
    edges, nodes = awkward_edges("giant hub", device)
    graph, (x, grad) = Graph.from_edge_index(edges, nodes), torch.randn(2, nodes, 72, device=device)
    first, threads = run(graph, x, reduce, grad), torch.get_num_threads()
    try:
        for count, name in enumerate(tuning.ASSIGNMENTS, start=1):
            torch.set_num_threads(count)
            with assignment(name):
                assert all(map(torch.equal, first, run(graph, x, reduce, grad)))
    finally:
        torch.set_num_threads(threads)


@pytest.mark.parametrize(
    ("x", "reduce", "error", "message"),
    [
        (torch.zeros(4, 2), "sum", ValueError, "has 4 rows, but the graph needs 3"),
        (torch.zeros(3), "sum", ValueError, "must have shape"),
        (torch.zeros(3, 2).double(), "sum", TypeError, "not torch.float64"),
        (torch.zeros(3, 2).long(), "sum", TypeError, "not torch.int64"),
        (torch.zeros(3, 2).to_sparse(), "sum", TypeError, "dense"),
        (torch.zeros(3, 2).numpy(), "sum", TypeError, "dense"),
        (torch.zeros(3, 2, device="meta"), "sum", ValueError, "not for meta"),
        (torch.zeros(3, 2), "maen", ValueError, "did you mean 'mean'"),
    ],
)
def test_wrong_input_raises(x, reduce, error, message):
    with pytest.raises(error, match=message):
        aggregate(Graph.from_edge_index(torch.tensor([[0], [2]])), x, reduce)


def test_an_unknown_assignment_raises():
    with pytest.raises(ValueError, match="did you mean 'software'"), assignment("sofware"):
        pass


@pytest.mark.parametrize(
    ("rows", "edges", "pooled"), [(1000, 50_000, False), (1000, 50_001, True), (10**6 + 1, 9, True)]
)
def test_the_papers_rule_takes_the_pool_for_large_or_dense_graphs(rows, edges, pooled):
    with assignment("paper"):
        assert (tuning.layout(rows, edges, 8).pool_chunk > 0) == pooled


@pytest.mark.gpu
def test_a_tensor_on_another_device_raises():
    graph = Graph.from_edge_index(torch.tensor([[0], [2]]))
    for pair in ((graph, torch.zeros(3, 2).cuda()), (graph.to("cuda"), torch.zeros(3, 2))):
        with pytest.raises(ValueError, match="move one"):
            aggregate(*pair)


@pytest.mark.gpu
def test_every_team_shape_is_right(monkeypatch):
    edges, nodes = awkward_edges("two hubs", "cuda")
    powers = (1, 2, 4, 8, 16, 32)
    for lanes, ways, chunk in itertools.product(powers, powers, (0, 3)):
        if lanes * ways <= 32:
            chosen = tuning.ThreadLayout(64, lanes, ways, chunk)
            monkeypatch.setattr(tuning, "layout", lambda *_, chosen=chosen: chosen)
            check(edges, nodes, torch.randn(nodes, 20, device="cuda"), "mean")


@pytest.mark.gpu
def test_kernels_run_on_the_current_stream():
    edges, nodes = awkward_edges("directed", "cuda")
    graph, x = Graph.from_edge_index(edges, nodes), torch.zeros(nodes, 1, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(50_000_000)
        assert aggregate(graph, x.add_(1), "sum").sum().item() == edges.shape[1]
