"""Uses every public name of the release on a synthetic graph, and writes program.json."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch

import hubwarp
from hubwarp.errors import HubwarpError
from hubwarp.nn import GATConv, GCNConv, GINConv, SAGEConv

found = {}


def keep(name, value):
    found[name] = torch.as_tensor(value).detach().double().round(decimals=6).tolist()


def pairs(edges):
    """Sorted, since only the grouping by target is promised."""
    return sorted(edges.T.tolist())


torch.manual_seed(0)
nodes = torch.arange(12)
edge_index = torch.stack([torch.arange(50) ** 2 // 3 % 12, torch.arange(50) * 5 % 11])
edge_weight = torch.arange(50) % 4 + 0.5
x = (torch.arange(36.0) * 1.7).sin().reshape(12, 3)
y = nodes % 3

# Graph
graph = hubwarp.Graph.from_edge_index(edge_index, num_nodes=12).to("cpu")
assert graph.device == torch.device("cpu")
keep("sizes", [graph.num_sources, graph.num_targets, graph.num_edges])
keep("edge_index", pairs(graph.edge_index))
into_five = edge_index[:, edge_index[1] < 5]
bipartite = hubwarp.Graph.from_edge_index(into_five, (12, 5))
keep("bipartite sizes", [bipartite.num_sources, bipartite.num_targets, bipartite.num_edges])
keep("counted nodes", hubwarp.Graph.from_edge_index(edge_index).num_sources)

# ops
keep("default aggregate", hubwarp.ops.aggregate(graph, x))
for reduce, name in (("sum", "hardware"), ("mean", "software"), ("max", "paper")):
    with hubwarp.ops.assignment(name):
        keep(reduce, hubwarp.ops.aggregate(graph, x, reduce=reduce))

# nn
layers = {
    "gcn": GCNConv(3, 2),
    "gcn improved": GCNConv(3, 2, improved=True, cached=True, bias=False),
    "gcn plain": GCNConv(in_channels=-1, out_channels=2, add_self_loops=False, normalize=False),
    "sage": SAGEConv(3, 2),
    "sage sum": SAGEConv((3, 3), 2, aggr="sum", normalize=True, project=True),
    "sage max": SAGEConv(-1, 2, aggr="max", root_weight=False, bias=False),
    "gin": GINConv(torch.nn.Linear(3, 2), eps=0.3, train_eps=True),
    "gat": GATConv(3, 1, heads=2),
    "gat mean": GATConv(
        (3, 3),
        2,
        heads=2,
        concat=False,
        negative_slope=0.1,
        dropout=0.5,
        add_self_loops=False,
        residual=True,
    ).eval(),
}
for name, conv in layers.items():
    given = x.clone().requires_grad_()
    out = conv(given, graph)
    assert torch.equal(out, conv(x, edge_index))
    keep(name, out)
    keep(f"{name}: gradient", torch.autograd.grad(out.sin().sum(), given)[0])
    for key, value in conv.state_dict().items():
        keep(f"{name}: {key}", value)
    if not isinstance(conv, GCNConv):
        keep(f"{name}: pair", conv((x, x[:5]), bipartite))
edge_weight.requires_grad_()
keep("gcn weighted", out := layers["gcn"](x, edge_index, edge_weight=edge_weight))
keep("gcn weighted: gradient", torch.autograd.grad(out.sin().sum(), edge_weight)[0])

# BlockLoader
loader = hubwarp.BlockLoader(
    graph,
    x,
    nodes[:8],
    y=y,
    fanouts=[2, 3],
    batch_size=4,
    cache="25%",
    policy="presample",
    device="cpu",
    shuffle=True,
    seed=5,
)
assert torch.device(loader.device).type == "cpu"
first, second = list(loader), list(loader)
loader.epoch = 7
for name, batch in {"first": first[0], "second": second[1], "later": next(iter(loader))}.items():
    assert torch.equal(batch.x, x[batch.n_id]) and torch.equal(batch.y, y[batch.targets])
    keep(f"{name} batch: targets", batch.targets)
    keep(f"{name} batch: n_id", sorted(batch.n_id.tolist()))
    for layer, block in enumerate(batch.blocks):
        assert isinstance(block, hubwarp.Graph)
        keep(f"{name} batch: block {layer}", pairs(batch.n_id[block.edge_index]))

(batch,) = hubwarp.BlockLoader(graph, x, nodes < 6, fanouts=[2], shuffle=False, device="cpu")
(block,) = batch.blocks
for name in ("gcn", "sage", "sage sum", "gin", "gat"):
    keep(f"{name}: block", layers[name](batch.x, block))
keep("sage: edges", layers["sage"]((batch.x, batch.x[: block.num_targets]), block.edge_index))

# save_dataset
data = SimpleNamespace(x=x, y=y, edge_index=edge_index)
masks = {"train_mask": nodes < 6, "val_mask": nodes // 3 == 2, "test_mask": nodes >= 9}
saved = {
    "object": hubwarp.save_dataset("object.npz", data),
    "arrays": hubwarp.save_dataset(
        "arrays.npz",
        x=x.numpy(),
        y=y.tolist(),
        edge_index=edge_index,
        edge_weight=edge_weight.detach(),
        ids=list(range(100, 112)),
        **masks,
    ),
}
for name, path in saved.items():
    with np.load(path) as arrays:
        for key in arrays if name == "arrays" else ["y"]:
            keep(f"saved {name}: {key}", arrays[key])
try:
    hubwarp.save_dataset("faulty.npz", x=x[:3], edge_index=edge_index)
except HubwarpError:
    keep("faulty file exists", Path("faulty.npz").exists())

# partition_graph
for method in ("auto", "pagraph", "stream", "hash"):
    parts = hubwarp.partition_graph(graph, [0, 3, 4, 9, 11], parts=2, hops=1, method=method)
    for number, part in enumerate(parts):
        assert pairs(edge_index[:, part.edges]) == pairs(part.graph.edge_index)
        keep(f"{method} part {number}: train_nodes", part.train_nodes)
        keep(f"{method} part {number}: nodes", part.nodes)
        keep(f"{method} part {number}: edges", part.graph.num_edges)

lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in found.items())
Path("program.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
