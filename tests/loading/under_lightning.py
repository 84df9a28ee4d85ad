"""Trains on a synthetic ring under Lightning's DDP, and saves what each rank saw and learnt."""

import sys

import pytorch_lightning as lightning
import torch
from torch.nn.functional import cross_entropy
from torch_geometric.data import Data

import hubwarp

NODES, BATCH, EPOCHS, RATE = 24, 4, 2, 0.5


def ring():
    ids = torch.arange(NODES)
    x = torch.randn(NODES, 5, generator=torch.Generator().manual_seed(0))
    return Data(x=x, y=ids % 2, edge_index=torch.stack([ids, ids.roll(1)]))


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.conv, self.seen = hubwarp.nn.SAGEConv(5, 2), []
        self.first = {name: each.clone() for name, each in self.conv.state_dict().items()}

    def training_step(self, batch, _):
        if isinstance(batch, Data):
            count, out = batch.batch_size, self.conv(batch.x, batch.edge_index)
        else:
            count, out = len(batch.targets), self.conv(batch.x, batch.blocks[0])
        self.seen.append(batch.n_id[:count])
        return cross_entropy(out[:count], batch.y[:count])

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), RATE)

    def on_train_end(self):
        saved = {"seen": self.seen, "first": self.first, "last": self.conv.state_dict()}
        torch.save(saved, f"rank{self.global_rank}.pt")


if __name__ == "__main__":
    data, options = ring(), {"batch_size": BATCH, "shuffle": True, "distributed": True}
    if sys.argv[1] == "NeighborLoader":
        loader = hubwarp.NeighborLoader(data, [-1], **options)
    else:
        graph, everyone = hubwarp.Graph.from_edge_index(data.edge_index), torch.arange(NODES)
        loader = hubwarp.BlockLoader(
            graph, data.x, everyone, data.y, fanouts=[-1], device="cpu", **options
        )
    trainer = lightning.Trainer(
        max_epochs=EPOCHS, accelerator="cpu", devices=2, strategy="ddp", barebones=True
    )
    trainer.fit(Model(), loader)
