import pytest
import torch
import torch_geometric.nn as pyg

from hubwarp import Graph, nn
from hubwarp.nn import GATConv
from support import SHAPES, awkward_edges


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("GATConv", {}),
        ("GATConv", {"add_self_loops": False}),
        ("GATv2Conv", {}),
        ("GATv2Conv", {"add_self_loops": False}),
        ("TransformerConv", {}),
    ],
)
@pytest.mark.parametrize("in_channels", [5, (5, 5)])
def test_the_weights_and_their_gradients_are_pygs(device, shape, name, options, in_channels):
    edge_index, nodes = awkward_edges(shape, device)
    ours, theirs = (
        getattr(each, name)(in_channels, 4, 3, **options).to(device) for each in (nn, pyg)
    )
    theirs.load_state_dict(ours.state_dict())
    x, found = torch.randn(nodes, 5, device=device, requires_grad=True), []
    for layer in (ours, theirs):
        out, (edges, weights) = layer(x, edge_index, return_attention_weights=True)
        found.append((out, edges, weights, *torch.autograd.grad(weights.square().sum(), x)))
    torch.testing.assert_close(*found, atol=1e-4, rtol=1e-4)


def test_a_graphs_weights_come_with_its_own_order_of_edges():
    edge_index, nodes = awkward_edges("loops")
    graph, conv, x = Graph.from_edge_index(edge_index, nodes), GATConv(5, 4), torch.randn(nodes, 5)
    torch.testing.assert_close(
        conv(x, graph, return_attention_weights=True),
        conv(x, graph.edge_index, return_attention_weights=True),
    )
