"""What is set on a layer after it is made gives PyG's numbers, or is refused."""

import copy

import numpy as np
import pytest
import torch
import torch_geometric.nn
from torch.nn.utils import prune

import hubwarp
from support import awkward_edges, random_csr, relative_error, sample

MAKERS = {
    "gcn": lambda nn: nn.GCNConv(4, 6),
    "sage": lambda nn: nn.SAGEConv(4, 6),
    "projected sage": lambda nn: nn.SAGEConv(4, 6, project=True),
    "gin": lambda nn: nn.GINConv(torch.nn.Linear(4, 6)),
    "gat": lambda nn: nn.GATConv(4, 3, heads=2, bias=False),
    "gatv2": lambda nn: nn.GATv2Conv(4, 3, heads=2, bias=False),
    "transformer": lambda nn: nn.TransformerConv(4, 3, heads=2, beta=True),
}


class Doubled(torch.nn.Linear):
    """A map that does more than apply its weight, as an adapter's does."""

    def forward(self, x):
        return 2 * super().forward(x)


def twins(kind):
    theirs, ours = (MAKERS[kind](nn) for nn in (torch_geometric.nn, hubwarp.nn))
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def assert_alike(kind, ours, theirs):
    """On a block, but for GCN, whose degrees would differ there, and on a whole graph."""
    if kind != "gcn":
        inputs, (block,) = sample(random_csr(200, 2000), np.arange(5, 15), [6], (1,))
        block.estimates_sums = False
        x = torch.randn(len(inputs), 4)
        assert relative_error(ours(x, block), theirs(x, block.edge_index)[:10]) < 1e-5
    edges, nodes = awkward_edges("loops")
    x = torch.randn(nodes, 4)
    assert relative_error(ours(x, edges), theirs(x, edges)) < 1e-5


@pytest.mark.parametrize("kind", MAKERS)
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("flow", "target_to_source"),
        ("node_dim", 1),
        ("aggr", "max"),
        ("aggr_module", torch_geometric.nn.MaxAggregation()),
        ("explain", True),
        ("message", lambda x_j: 2 * x_j),
    ],
)
def test_what_no_kernel_does_is_refused_and_changes_nothing(kind, name, value):
    ours, theirs = twins(kind)
    with pytest.raises(NotImplementedError, match=name):
        setattr(ours, name, value)
    ours.flow, ours.node_dim, ours.explain = "source_to_target", 0, False
    assert_alike(kind, ours, theirs)


@pytest.mark.parametrize(
    ("kind", "name"), [("gatv2", "share_weights"), ("transformer", "add_self_loops")]
)
def test_a_switch_that_pyg_would_not_follow_alike_is_refused(kind, name):
    with pytest.raises(NotImplementedError, match=name):
        setattr(MAKERS[kind](hubwarp.nn), name, True)


def test_a_subclass_with_its_own_messages_is_refused():
    with pytest.raises(NotImplementedError, match=r"never call Halved\.message"):

        class Halved(hubwarp.nn.SAGEConv):
            def message(self, x_j):
                return x_j / 2


@pytest.mark.parametrize(
    ("kind", "name", "make"),
    [
        ("gcn", "normalize", lambda: False),
        ("gcn", "add_self_loops", lambda: False),
        ("gcn", "lin", lambda: torch.nn.Linear(4, 6)),
        ("sage", "normalize", lambda: True),
        ("sage", "root_weight", lambda: False),
        ("sage", "lin_l", lambda: Doubled(4, 6)),
        ("sage", "lin_r", lambda: torch.nn.Linear(4, 6)),
        ("projected sage", "project", lambda: False),
        ("gin", "eps", lambda: torch.tensor([0.7])),
        ("gat", "negative_slope", lambda: -0.5),
        ("gat", "add_self_loops", lambda: False),
        ("gat", "concat", lambda: False),
        ("gat", "lin", lambda: Doubled(4, 6)),
        ("gatv2", "negative_slope", lambda: -0.5),
        ("gatv2", "add_self_loops", lambda: False),
        ("transformer", "root_weight", lambda: False),
        ("transformer", "lin_beta", lambda: None),
    ],
)
def test_any_other_change_gives_pygs_numbers(kind, name, make):
    ours, theirs = twins(kind)
    assert_alike(kind, ours, theirs)  # Nothing of this call may be kept.
    value = make()
    for layer in (ours, theirs):
        setattr(layer, name, copy.deepcopy(value))
    assert_alike(kind, ours, theirs)


@pytest.mark.parametrize(("kind", "name"), [("sage", "lin_l"), ("sage", "lin_r"), ("gat", "lin")])
def test_a_pruned_map_follows_its_trained_weight(kind, name):
    ours, theirs = twins(kind)
    for layer in (ours, theirs):
        pruned = prune.l1_unstructured(getattr(layer, name), "weight", amount=0.5)
        pruned.weight_orig.detach().mul_(3)
    assert_alike(kind, ours, theirs)


def test_a_gcn_that_stops_normalizing_adds_no_loops_to_a_sparse_matrix():
    ours, theirs = twins("gcn")
    ours.normalize = theirs.normalize = False
    adjacency, x = torch.rand(5, 5).to_sparse(), torch.randn(5, 4)
    assert relative_error(ours(x, adjacency), theirs(x, adjacency)) < 1e-5


def test_an_impossible_dropout_is_refused():
    layer = MAKERS["gat"](hubwarp.nn)
    layer.dropout = 1.5
    with pytest.raises(ValueError, match="dropout 0 to 1"):
        layer(torch.randn(2, 4), torch.tensor([[0], [1]]))


def test_a_norm_that_is_told_to_stop_tracking_names_a_way_that_works():
    norm, x = hubwarp.nn.BatchNorm(3), torch.randn(8, 3) + 5
    norm.track_running_stats = False
    with pytest.raises(NotImplementedError, match="set its momentum to 0"):
        norm(x)
    norm.track_running_stats, norm.momentum = True, 0
    norm(x)
    assert (norm.running_mean.tolist(), norm.running_var.tolist()) == ([0] * 3, [1] * 3)
