import gc
import weakref

import pytest
import torch
import torch_geometric.nn
from torch_geometric import EdgeIndex

from hubwarp import Graph
from hubwarp.nn import GATConv, GATv2Conv, GCNConv, GINConv, SAGEConv, TransformerConv
from hubwarp.nn.inputs import resolve

X = torch.arange(4.0)[:, None]


def edges():
    return torch.tensor([[0, 1, 2], [1, 2, 3]])


def neighbours(edge_index):
    return GINConv(torch.nn.Identity(), eps=-1.0)(X, edge_index).flatten().tolist()


def test_an_edge_index_is_converted_once_and_freed_with_its_tensor():
    edge_index = edges()
    graph = weakref.ref(resolve(X, edge_index)[0])
    assert resolve(X, edge_index)[0] is graph()
    assert resolve(torch.zeros(9, 1), edge_index)[0].num_sources == 9
    del edge_index
    gc.collect()
    assert graph() is None


@pytest.mark.parametrize("inference", [False, True])
def test_changes_in_place_are_seen(inference):
    with torch.inference_mode(inference):
        edge_index = edges()
        assert neighbours(edge_index) == [0, 0, 1, 2]
        edge_index[0, 0] = 3
        assert neighbours(edge_index) == [0, 3, 1, 2]
        edge_index[1].zero_()
        assert neighbours(edge_index) == [6, 0, 0, 0]


def test_a_graph_first_used_in_inference_mode_can_be_trained_on():
    edge_index, layer = edges(), GCNConv(1, 2)
    with torch.inference_mode():
        layer(X, edge_index)
    x = X.clone().requires_grad_()
    layer(x, edge_index).sum().backward()
    assert x.grad.any()


def test_other_forms_of_edge_index():
    for form in (edges().int(), edges().T.contiguous().T, EdgeIndex(edges())):
        assert neighbours(form) == [0, 0, 1, 2]


@pytest.mark.parametrize(
    "call",
    [
        lambda: GCNConv(1, 1, flow="target_to_source"),
        lambda: GCNConv(1, 1, aggr="max"),
        lambda: SAGEConv(1, 1, aggr="lstm"),
        lambda: SAGEConv(1, 1, aggr=["mean", "max"]),
        lambda: GINConv(torch.relu, nonsense=1),
        lambda: GATConv(1, 1, edge_dim=3),
        lambda: GATv2Conv(1, 1, edge_dim=3),
        lambda: TransformerConv(1, 1)(X, edges(), edge_attr=torch.ones(3)),
        lambda: SAGEConv(1, 1)(X, (2 * torch.eye(4)).to_sparse()),
        lambda: GATConv(1, 1)(X, edges(), edge_attr=torch.ones(3)),
    ],
)
def test_an_unsupported_argument_raises(call):
    with pytest.raises(NotImplementedError, match="does not support"):
        call()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: GCNConv(1, 1)(X[:3], edges()), IndexError),
        (lambda: GATConv(1, 1)(X, -edges()), IndexError),
        (lambda: GATv2Conv(1, 1)((X, None), edges()), ValueError),
        (lambda: SAGEConv(1, 1)((X, X[:2]), edges()), IndexError),
        (lambda: SAGEConv(1, 1)(X, edges(), size=(9, 4)), ValueError),
        (lambda: SAGEConv(1, 1)(X[:3], Graph.from_edge_index(edges())), ValueError),
        (lambda: GATConv(1, 1)((X, X[:3]), Graph.from_edge_index(edges())), ValueError),
        (lambda: GINConv(torch.relu)(X, Graph.from_edge_index(edges(), (4, 6))), ValueError),
        (lambda: GCNConv(1, 1)(X, edges(), torch.ones(2)), ValueError),
        (lambda: GCNConv(1, 1)((X, X), edges()), ValueError),
        (lambda: GCNConv(1, 1)(X.double(), edges()), TypeError),
        (lambda: GCNConv(1, 1)(X, edges().float()), TypeError),
        (lambda: GCNConv(1, 1)(X, torch.eye(5).to_sparse()), ValueError),
    ],
)
def test_wrong_input_raises(call, error):
    with pytest.raises(error):
        call()


@pytest.mark.gpu
def test_a_parameter_on_another_device_raises():
    with pytest.raises(ValueError, match="move one"):
        GINConv(torch.relu)(X.cuda(), edges().cuda())
    with pytest.raises(ValueError, match="move one"):
        GCNConv(1, 1).cuda()(X.cuda(), edges().cuda(), torch.ones(3))


@pytest.mark.parametrize(
    "make", [lambda: GCNConv(1, 2), lambda: SAGEConv(1, 2, "max"), lambda: GATConv(1, 2)]
)
def test_derivatives_that_would_be_wrong_raise(make):
    layer, x = make(), X.clone().requires_grad_()
    with pytest.raises(NotImplementedError, match="create_graph"):
        torch.autograd.grad(layer(x, edges()).sum(), x, create_graph=True)
    layer.requires_grad_(False)
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError):
        layer(torch.autograd.forward_ad.make_dual(X, X), edges())


def test_gats_output_may_be_changed_in_place():
    layer = GATConv(1, 8, bias=False)
    layer(X, edges()).relu_().sum().backward()
    assert layer.lin.weight.grad.any()


def test_a_lazy_layer_loads_pygs_before_its_first_call():
    layer = SAGEConv(-1, 3)
    layer.load_state_dict(torch_geometric.nn.SAGEConv(-1, 3).state_dict())
    assert layer(X, edges()).isfinite().all()
