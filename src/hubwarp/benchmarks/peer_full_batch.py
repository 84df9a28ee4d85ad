"""The baseline of a full-batch epoch is PyG's layers on a sparse matrix, which GCN caches."""

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy

from hubwarp.benchmarks.peer_base import Peer
from hubwarp.benchmarks.peers import pyg_layers
from hubwarp.config.settings import Settings
from hubwarp.store.store import GraphStore


class PygFullBatchTraining(Peer):
    """Trains gcn or sage on all nodes at once, with all features on the device."""

    def __init__(self, store: GraphStore, settings: Settings, device: torch.device) -> None:
        super().__init__(store, settings, device)
        self._x = torch.tensor(np.asarray(store.features, np.float32), device=device)
        ones = torch.ones(len(self._sources), device=device)
        self._matrix = torch.sparse_csr_tensor(
            self._offsets, self._sources, ones, [len(self._x)] * 2, check_invariants=False
        )
        model = settings.model
        layers = pyg_layers()
        self._convs = nn.ModuleList(
            layers.GCNConv(*shape, cached=True)
            if model.name == "gcn"
            else layers.SAGEConv(*shape, model.aggr)
            for shape in self._shapes
        )
        self._optimizer = self._adam(self._convs, self._residuals)

    def run_epoch(self) -> float:
        x = self._x
        with self._autocast():
            for layer, conv in enumerate(self._convs):
                out = conv(x, self._matrix)
                if self._residuals:
                    out = out + self._residuals[layer](x)
                x = self._activate(layer, out)
            loss = cross_entropy(self._head(x[self._train]), self._labels[self._train])
        self._optimizer.zero_grad()
        loss.backward()
        self._optimizer.step()
        return loss.item()
