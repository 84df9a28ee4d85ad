import numpy as np
import pytest
import torch

from hubwarp import Graph
from hubwarp.graph.adjacency import from_csr
from hubwarp.graph.schedule import piece_length
from hubwarp.ops import aggregate
from support import awkward_edges


@pytest.mark.parametrize(
    ("edge_index", "nodes", "error", "says"),
    [
        (torch.tensor([[0], [3]]), 3, IndexError, "names target 3, but there are 3"),
        (torch.tensor([[-1], [0]]), 3, IndexError, "names source -1"),
        (torch.tensor([[2**32], [0]]), 3, IndexError, "names source 4294967296"),
        (torch.tensor([[2], [0]]), (2, 5), IndexError, "names source 2"),
        (torch.tensor([[10**12], [0]]), None, ValueError, "a graph has 0 to"),
        (torch.zeros(3, 2).long(), 3, ValueError, r"shape \[2, edges\]"),
        (torch.zeros(2, 3), 3, TypeError, "must hold integers"),
        (np.zeros((2, 3), int), 3, TypeError, "torch.Tensor"),
    ],
)
def test_a_wrong_edge_index_raises(edge_index, nodes, error, says):
    with pytest.raises(error, match=says):
        Graph.from_edge_index(edge_index, nodes)


def test_a_graph_keeps_repeats_and_loops_and_owns_its_arrays():
    edge_index = torch.tensor([[0, 0, 1], [1, 1, 1]], dtype=torch.int32)
    graph = Graph.from_edge_index(edge_index)
    edge_index.fill_(99)
    assert (graph.num_sources, graph.num_targets, graph.num_edges) == (2, 2, 3)
    assert aggregate(graph, torch.tensor([[1.0], [10.0]])).tolist() == [[0], [12]]
    assert graph.to("cpu") is graph


def test_tasks_are_short_and_cover_each_edge_once_in_both_directions(device):
    graph = Graph.from_edge_index(*awkward_edges("giant hub")).to(device)
    for edges in (graph.incoming, graph.outgoing()):
        span, place = edges.schedule.tasks.T
        order = (span >> 16).argsort()
        lengths, rows = (span & 0xFFFF)[order], (place & 0xFFFFFFFF)[order]
        assert lengths.max() <= piece_length(edges.num_rows, graph.num_edges)
        assert torch.equal(rows.repeat_interleave(lengths).int(), edges.edge_rows())
        assert len(rows.unique()) == edges.num_rows


def test_hidden_communities_are_found_and_their_order_changes_no_bit(device):
    nodes, size = 70_000, 500
    source = torch.randint(nodes, (20 * nodes,))
    near = source // size * size + torch.randint(size, source.shape)
    target = torch.where(torch.rand(len(source)) < 0.8, near, torch.randint(nodes, source.shape))
    disguise = torch.randperm(nodes)
    graph = Graph.from_edge_index(disguise[torch.stack([source, target])].to(device), nodes)

    rows = (graph.incoming.schedule.tasks[:, 1] & 0xFFFFFFFF).cpu()
    planted = disguise.argsort()[rows] // size
    assert (planted[1:] == planted[:-1]).float().mean() > 0.9
    x, in_id_order = torch.randn(nodes, 16, device=device), from_csr(*graph.incoming[:2])
    assert torch.equal(aggregate(graph, x), aggregate(Graph(in_id_order, nodes), x))
