"""This module is a PyG user's loop: PyG's own `GraphSAGE`, over hubwarp's `NeighborLoader`."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from hubwarp.benchmarks.peers import edge_index_of, pyg_layers
from hubwarp.config.settings import Settings
from hubwarp.loading.neighbor_loader import NeighborLoader
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore


class NeighborLoop:
    """Trains on batches that are trimmed to each layer. The features and labels are the host's."""

    def __init__(
        self, store: GraphStore, settings: Settings, device: torch.device, cache_rows: int
    ) -> None:
        model, train = settings.model, settings.train
        self._model = pyg_layers().GraphSAGE(
            store.meta.width,
            model.hidden,
            len(settings.fanouts),
            len(store.meta.examples.classes),
            dropout=model.dropout,
        )
        from torch_geometric.data import Data

        examples = NodeExamples.of(store)
        data = Data(
            x=torch.tensor(np.asarray(store.features, np.float32)),
            y=torch.tensor(examples.labels).long(),
            edge_index=edge_index_of(store, str(device)),
        )
        self._loader = NeighborLoader(
            data,
            settings.fanouts,
            examples.nodes_in("train"),
            batch_size=int(settings.sampler.batch_size),
            shuffle=True,
            device=device,
            cache=f"{100 * cache_rows / store.meta.nodes:.4f}%",
        )
        self._optimizer = torch.optim.Adam(
            self._model.to(device).parameters(),
            train.lr,
            weight_decay=train.weight_decay,
            fused=True,
        )

    def load_epoch(self) -> None:
        """Takes an epoch's batches without training, and waits until the last one is whole."""
        for _ in self._loader:
            pass
        device = self._loader.device
        torch.get_device_module(device).synchronize(device)

    def run_epoch(self) -> float:
        losses: list[Tensor] = []
        for batch in self._loader:
            out = self._model(
                batch.x,
                batch.edge_index,
                num_sampled_nodes_per_hop=batch.num_sampled_nodes,
                num_sampled_edges_per_hop=batch.num_sampled_edges,
            )
            loss = cross_entropy(out[: batch.batch_size], batch.y[: batch.batch_size])
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            losses.append(loss.detach())
        return torch.stack(losses).mean().item()
