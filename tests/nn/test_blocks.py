"""The layers on sampled blocks."""

import numpy as np
import pytest
import torch
import torch_geometric.nn

import hubwarp
from hubwarp.store.store import GraphStore
from support import random_arrays, relative_error, reordered_store, sample, save_npz


@pytest.fixture(scope="module")
def csr(tmp_path_factory):
    """Directed and weighted."""
    folder, arrays = tmp_path_factory.mktemp("weighted"), random_arrays(edges=900)
    arrays["edge_index"] = np.unique(arrays["edge_index"], axis=1)
    arrays["edge_weight"] = np.random.default_rng(0).random(arrays["edge_index"].shape[1])
    return GraphStore(reordered_store(folder, **save_npz(folder, arrays), directed=True)).csr


def test_gcn_scales_the_drawn_edges_up_under_the_whole_graphs_degrees(csr, device):
    dense = np.zeros((csr.num_nodes, csr.num_nodes))
    dense[np.repeat(np.arange(csr.num_nodes), csr.in_degree()), csr.indices] = csr.weights
    d = dense.sum(axis=1) + 1
    inputs, (block,) = sample(csr, np.arange(5, 25), [4], (1,))
    x, layer = torch.randn(len(inputs), 6), hubwarp.nn.GCNConv(6, 6)

    expected, (sources, targets) = [], block.edge_index.numpy()
    for row, v in enumerate(inputs[:20]):
        drawn = sources[targets == row]
        weights = dense[v, inputs[drawn]] / np.sqrt(d[inputs[drawn]] * d[v])
        growth = csr.in_degree()[v] / len(drawn)
        expected.append(x[row].numpy() / d[v] + growth * weights @ x[drawn].numpy())
    expected = layer.lin(torch.tensor(np.array(expected)).float())
    assert relative_error(layer.to(device)(x.to(device), block.to(device)).cpu(), expected) < 1e-5


@pytest.mark.parametrize(
    "make",
    [
        lambda nn: nn.SAGEConv(6, 3),
        lambda nn: nn.SAGEConv(6, 9, "max"),
        lambda nn: nn.SAGEConv(6, 9, "sum"),
        lambda nn: nn.GINConv(torch.nn.Linear(6, 3), eps=0.2, train_eps=True),
        lambda nn: nn.GATConv(6, 4, heads=2),
        lambda nn: nn.GATv2Conv(6, 4, heads=2),
        lambda nn: nn.TransformerConv(6, 4, heads=2),
    ],
)
def test_the_others_equal_pyg_on_the_blocks_edges(csr, device, make):
    inputs, (block,) = sample(csr, np.arange(5, 25), [4], (1,))
    block.estimates_sums = False
    theirs, ours = make(torch_geometric.nn).to(device), make(hubwarp.nn).to(device)
    ours.load_state_dict(theirs.state_dict())
    x = torch.randn(len(inputs), 6, device=device, requires_grad=True)
    outs = ours(x, block.to(device)), theirs((x, x[:20]), block.edge_index.to(device))
    assert relative_error(*outs) < 1e-5
    assert relative_error(*(torch.autograd.grad(out.square().sum(), x)[0] for out in outs)) < 1e-5


@pytest.mark.parametrize(("width", "heads"), [(6, 1), (33, 3), (100, 4)])
def test_gat_that_attends_before_it_projects_equals_pyg(csr, device, width, heads):
    inputs, (block,) = sample(csr, np.arange(5, 15), [6], (1,))
    theirs, ours = (
        nn.GATConv(width, 64, heads, residual=True).to(device)
        for nn in (torch_geometric.nn, hubwarp.nn)
    )
    ours.load_state_dict(theirs.state_dict())
    ours.lin.forward = lambda _: pytest.fail("the sources were projected")
    x, theirs = torch.randn(len(inputs), width, device=device), theirs.double()
    outs = (
        ours(x, block.to(device)),
        theirs((x.double(), x[:10].double()), block.edge_index.to(device)),
    )
    assert relative_error(*outs) < 1e-5
    for out in outs:
        out.square().sum().backward()
    for name, parameter in theirs.named_parameters():
        assert relative_error(ours.get_parameter(name).grad, parameter.grad) < 1e-4, name
