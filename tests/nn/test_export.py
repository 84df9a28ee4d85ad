"""Layers outside eager torch, and with sparse inputs."""

import pytest
import torch
import torch_geometric.nn

from hubwarp.nn import BatchNorm, GATConv, GATv2Conv, GCNConv, GINConv, SAGEConv, TransformerConv
from support import SHAPES, awkward_edges

LAYERS = {
    "gcn": lambda: GCNConv(4, 3),
    "sage": lambda: SAGEConv(4, 3),
    "sage max": lambda: SAGEConv(4, 3, "max"),
    "gin": lambda: GINConv(torch.nn.Linear(4, 3), eps=0.5),
    "gat": lambda: GATConv(4, 3, heads=2, concat=False),
    "gatv2": lambda: GATv2Conv(4, 3, heads=2, concat=False),
    "transformer": lambda: TransformerConv(4, 1, heads=3, beta=True),
    "gat without loops": lambda: GATConv(4, 1, heads=3, add_self_loops=False),
}


class Net(torch.nn.Module):
    def __init__(self, conv):
        super().__init__()
        self.conv, self.norm = conv, BatchNorm(3)

    def forward(self, x, edge_index, *weight):
        return self.norm(self.conv(x, edge_index, *weight))


def inputs_of(shape, weighted=False):
    edge_index, nodes = awkward_edges(shape)
    return torch.randn(nodes, 4), edge_index, *[torch.rand(edge_index.shape[1])] * weighted


@pytest.mark.parametrize("name", [*LAYERS, "gcn weighted"])
def test_an_exported_layer_gives_the_kernels_result_on_any_graph(name):
    weighted, free = name.endswith("weighted"), torch.export.Dim.DYNAMIC
    net, example = Net(LAYERS[name.removesuffix(" weighted")]()), inputs_of("directed", weighted)
    net(*example)  # The norm gets statistics of its own.
    sizes = ({0: free}, {1: free}, *[({0: free},)] * weighted)
    program = torch.export.export(net.eval(), example, dynamic_shapes=sizes)
    assert "hubwarp" not in {getattr(each.target, "namespace", "") for each in program.graph.nodes}
    for shape in SHAPES[1:]:
        given = inputs_of(shape, weighted)
        torch.testing.assert_close(program.module()(*given), net(*given), atol=1e-4, rtol=1e-4)


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", LAYERS)
def test_a_trace_which_would_skip_the_checks_of_sizes_is_refused(name):
    for convert in (lambda layer: torch.jit.trace(layer, inputs_of("loops")), torch.jit.script):
        with pytest.raises(NotImplementedError, match=r"use torch\.export"):
            convert(LAYERS[name]())


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_sparse_features_and_adjacency_give_what_dense_ones_do(device, name, layout):
    x, layer = torch.randn(20, 4, device=device).relu(), LAYERS[name]().to(device)
    adjacency = (torch.rand(20, 20, device=device) < 0.2).float()
    if name == "gcn":  # As in PyG, its loops differ between the two forms.
        adjacency.fill_diagonal_(0)
    expected = layer(x, adjacency.T.nonzero().T)
    found = layer(x.to_sparse(layout=layout), adjacency.to_sparse(layout=layout))
    torch.testing.assert_close(found, expected)


@pytest.mark.filterwarnings("ignore:Sparse")
def test_an_adjacencys_values_are_gcns_weights_as_in_pyg():
    x, ours, theirs = torch.randn(20, 4), GCNConv(4, 3), torch_geometric.nn.GCNConv(4, 3)
    ours.load_state_dict(theirs.state_dict())
    adjacency = (torch.rand(20, 20) - 0.8).relu().fill_diagonal_(0)
    expected, edge_index = theirs(x, adjacency.to_sparse_csr()), adjacency.T.nonzero().T
    torch.testing.assert_close(ours(x, adjacency.to_sparse_csr()), expected)
    torch.testing.assert_close(ours(x, edge_index, adjacency.T[*edge_index][:, None]), expected)


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("options", [{}, {"improved": True}, {"add_self_loops": False}])
def test_gcn_adds_its_loop_to_an_adjacencys_own_as_pyg_does(options):
    ours, theirs = GCNConv(4, 3, **options), torch_geometric.nn.GCNConv(4, 3, **options)
    ours.load_state_dict(theirs.state_dict())
    x, adjacency = torch.randn(20, 4), (torch.rand(20, 20) - 0.5).relu().to_sparse_csr()
    torch.testing.assert_close(ours(x, adjacency), theirs(x, adjacency))
    with pytest.raises(ValueError, match="holds its own weights"):
        ours(x, adjacency, adjacency.values())


@pytest.mark.parametrize(("name", "strict"), [("gat", False), ("gatv2", True)])
def test_attention_weights_are_exported_for_any_graph(name, strict):
    layer, free = LAYERS[name](), torch.export.Dim.DYNAMIC
    asked = {"return_attention_weights": True}
    program = torch.export.export(
        layer,
        inputs_of("directed"),
        asked,
        dynamic_shapes=({0: free}, {1: free}, None),
        strict=strict,
    )
    given = inputs_of("loops")
    torch.testing.assert_close(program.module()(*given, **asked), layer(*given, **asked))
