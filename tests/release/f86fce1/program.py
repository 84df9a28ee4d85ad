"""Uses the public names that the release added, on synthetic graphs, and writes program.json."""

import json
import pickle
from pathlib import Path

import pandas as pd
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data

import hubwarp
from hubwarp.nn import BatchNorm, GATv2Conv, GCNConv, SAGEConv, TransformerConv

found = {}


def keep(name, value):
    if isinstance(value, pd.DataFrame | pd.Series):
        value = value.to_numpy(dtype=float, copy=True)
    found[name] = torch.as_tensor(value).detach().double().round(decimals=6).tolist()


def run_of(experiment):
    folder = pd.read_csv(f"results/{experiment}/summary.csv")["run_dir"][0]
    return hubwarp.load_run(folder, device="cpu")


def table(name):
    return pd.read_csv(f"data/{name}.csv", dtype=str, keep_default_na=False)


torch.manual_seed(0)
nodes = torch.arange(12)
edge_index = torch.stack([torch.arange(50) ** 2 // 3 % 12, torch.arange(50) * 5 % 11])
graph = hubwarp.Graph.from_edge_index(edge_index, num_nodes=12)
x = (torch.arange(36.0) * 1.7).sin().reshape(12, 3)
y = nodes % 3

# nn
layers = {
    "gatv2": GATv2Conv(3, 1, heads=2),
    "gatv2 shared": GATv2Conv(3, 2, heads=2, concat=False, share_weights=True),
    "transformer": TransformerConv(3, 1, heads=2, beta=True),
}
for name, conv in layers.items():
    given = x.clone().requires_grad_()
    out = conv(given, graph)
    keep(name, out)
    keep(f"{name}: gradient", torch.autograd.grad(out.sin().sum(), given)[0])
    _, (_, weights) = conv(x, edge_index, return_attention_weights=True)
    keep(f"{name}: attention", weights)
adjacency = torch.sparse_coo_tensor(edge_index.flip(0), torch.ones(50), (12, 12)).coalesce()
keep("gcn on a sparse matrix", GCNConv(3, 2)(x, adjacency))

# Block, and a captured loop
loader = hubwarp.BlockLoader(
    graph,
    x,
    nodes[:8],
    y,
    fanouts=[2],
    batch_size=4,
    device="cpu",
    estimate_sums=True,
    edge_ids=True,
)
batch = next(iter(loader))
(block,) = batch.blocks
assert isinstance(block, hubwarp.Block) and not block.padded
keep("whole degree", block.whole_degree)
keep("sum scale", block.sum_scale())
keep("edge ids", block.edge_ids.sort().values)

conv, norm = SAGEConv(3, 3, aggr="sum"), BatchNorm(3)
optimizer = torch.optim.SGD([*conv.parameters(), *norm.parameters()], lr=0.1)


def step(batch):
    (block,) = batch.blocks
    loss = cross_entropy(norm(conv(batch.x, block), block), batch.y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    return loss


loop = loader.capture(step)
keep("losses", torch.stack([loss for _ in range(2) for loss in loop]))
keep("running mean", norm.state_dict()["running_mean"])

# NeighborLoader
data = Data(x=x, y=y, edge_index=edge_index)
neighbours = hubwarp.NeighborLoader(data, [2, 2], nodes[:6], batch_size=3, shuffle=True, seed=4)
for number, batch in enumerate(neighbours):
    assert torch.equal(batch.x, x[batch.n_id])
    assert torch.equal(batch.n_id[batch.edge_index], edge_index[:, batch.e_id])
    keep(f"batch {number}: targets", batch.n_id[: batch.batch_size])
    keep(f"batch {number}: edges", batch.e_id.sort().values)

# load_run
run = pickle.loads(pickle.dumps(run_of("regression")))
numbers = ["prediction_spend", "prediction_visits"]
keep("hidden width", run.settings.model.hidden)
keep("chosen nodes", run.predict(["p3", "007"])[numbers])
keep("chosen embeddings", run.embeddings(["p3", "007"]))
new = {"edges": table("joining_edges"), "features": table("new_people")}
keep("attached nodes", run.predict(**new, attach=True)[numbers])

run = run_of("sparse")
bags = (torch.arange(12 * 256).reshape(12, 256) % 29 == 0) / 9
keep("a run's model", run.model(bags, edge_index[:, :10], torch.arange(1.0, 11)))

run = run_of("links-lightgcn")
keep("pairs", run.predict(pairs=pd.read_csv("data/baskets.csv"))["score"])
keep("both sides' embeddings", run.embeddings([7]))

lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in found.items())
Path("program.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
