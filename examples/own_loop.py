"""hubwarp's sampler and cache under your own model and loop, on a small synthetic graph."""

import torch
from torch_geometric.nn import GraphConv

import hubwarp

# 4 classes. Most edges stay inside one, and a node's own features tell little.
torch.manual_seed(0)
nodes = 8000
y = torch.arange(nodes) % 4
x = torch.randn(nodes, 32) + 0.5 * torch.eye(4, 32)[y]
sources = torch.randint(nodes, (20 * nodes,))
targets = (sources + 4 * torch.randint_like(sources, nodes)) % nodes
targets[::5] = torch.randint_like(targets[::5], nodes)
graph = hubwarp.Graph.from_edge_index(torch.stack([sources, targets]), nodes)


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first = hubwarp.nn.SAGEConv(32, 64)
        self.second = GraphConv(64, 4, aggr="mean")

    def forward(self, x, blocks):
        x = self.first(x, blocks[0]).relu()  # hubwarp's layers take a block as it is.
        block = blocks[1]  # PyG's take its edges, and the targets' rows beside the sources'.
        return self.second((x, x[: block.num_targets]), block.edge_index)


train_nodes, test_nodes = torch.randperm(nodes).split([6000, 2000])
train = hubwarp.BlockLoader(graph, x, train_nodes, y=y, fanouts=[10, 10], batch_size=256)
test = hubwarp.BlockLoader(graph, x, test_nodes, y=y, fanouts=[-1, -1], shuffle=False)
model = Net().to(train.device)
optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

for _ in range(3):
    for batch in train:
        loss = torch.nn.functional.cross_entropy(model(batch.x, batch.blocks), batch.y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

with torch.no_grad():
    right = sum((model(each.x, each.blocks).argmax(dim=1) == each.y).sum() for each in test)
accuracy = float(right / len(test_nodes))
print(f"test accuracy {accuracy:.3f}")
