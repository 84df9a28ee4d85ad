"""An ordinary PyG script on a synthetic graph, in which only the loader's import has changed."""

import torch
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data
from torch_geometric.nn import GAT, GraphSAGE
from torch_geometric.utils import stochastic_blockmodel_graph

from hubwarp import NeighborLoader  # In place of torch_geometric.loader's.

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
y = torch.arange(4).repeat_interleave(500)
edge_index = stochastic_blockmodel_graph([500] * 4, 0.002 + 0.02 * torch.eye(4))
data = Data(x=torch.randn(2000, 16) + torch.eye(4, 16)[y], edge_index=edge_index, y=y)
trains = torch.rand(2000) < 0.5

train_loader = NeighborLoader(data, [10, 5], input_nodes=trains, batch_size=128, shuffle=True)
test_loader = NeighborLoader(data, [-1, -1], input_nodes=~trains, batch_size=512)

for kind in (GraphSAGE, GAT):
    model = kind(16, 32, num_layers=2, out_channels=4).to(device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(5):
        for batch in train_loader:
            batch = batch.to(device)
            out = model(batch.x, batch.edge_index)[: batch.batch_size]
            optimizer.zero_grad()
            cross_entropy(out, batch.y[: batch.batch_size]).backward()
            optimizer.step()

    right = 0
    for batch in test_loader:
        batch = batch.to(device)
        with torch.no_grad():
            guess = model.eval()(batch.x, batch.edge_index).argmax(dim=1)
        right += int((guess == batch.y)[: batch.batch_size].sum())
    print(f"{kind.__name__}: test accuracy {right / int((~trains).sum()):.3f}")
