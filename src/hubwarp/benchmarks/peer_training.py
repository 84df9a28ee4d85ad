"""The usual baseline of an epoch is PyG's layers behind a sampler in torch.

It samples with replacement, which is cheaper than hubwarp's rule. It neither sees edge weights nor
hides a batch's links.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, softplus

from hubwarp.benchmarks.peer_base import CachedRows, EagerPeer
from hubwarp.benchmarks.peers import pyg_layers
from hubwarp.config.settings import ModelSettings, Settings
from hubwarp.models.network import ATTENTION_LAYERS
from hubwarp.nn.gin import gin_network
from hubwarp.store.links import LinkExamples
from hubwarp.store.store import GraphStore

Blocks = list[tuple[Tensor, int, int]]
"""Each layer's edges, number of targets and fan-out."""


class _BlockGCN(nn.Module):
    """A GCN layer for blocks, which PyG's GCNConv does not take.

    The layer aggregates first, which spares it most of the matrix product.
    """

    def __init__(self, width_in: int, width_out: int) -> None:
        super().__init__()
        self.sum = pyg_layers().SimpleConv()
        self.lin = nn.Linear(width_in, width_out)

    def forward(
        self, x: tuple[Tensor, Tensor], edges: Tensor, degree: Tensor, fanout: int
    ) -> Tensor:
        scale = (degree + 1).rsqrt()
        targets = len(x[1])
        summed = self.sum(x, edges, scale[edges[0]])
        own = scale[:targets, None]
        growth = (degree[:targets, None] / fanout).clamp(min=1)
        return self.lin(torch.addcmul(summed * (own * growth), x[1], own.square()))


def _pyg_layer(model: ModelSettings, width_in: int, width_out: int, last: bool) -> nn.Module:
    if model.name == "gcn":
        return _BlockGCN(width_in, width_out)
    if model.name == "sage":
        return pyg_layers().SAGEConv(width_in, width_out, model.aggr)
    if model.name == "gin":
        return pyg_layers().GINConv(gin_network(width_in, model.hidden, width_out), train_eps=True)
    shape = (width_out, model.output_heads) if last else (model.hidden, model.heads)
    return getattr(pyg_layers(), ATTENTION_LAYERS[model.name].__name__)(
        width_in, *shape, not last, dropout=model.attention_dropout
    )


class PygTraining(EagerPeer):
    """Trains PyG's layers behind a sampler in plain torch."""

    def __init__(
        self, store: GraphStore, settings: Settings, device: torch.device, cache_rows: int
    ) -> None:
        super().__init__(store, settings, device)
        self._rows = CachedRows(np.asarray(store.features), cache_rows, device)
        self._places = torch.full_like(self._labels, -1)
        self._degree = self._offsets.diff().float()
        self.convs = nn.ModuleList(
            _pyg_layer(settings.model, *pair, last=index == self._hidden_layers)
            for index, pair in enumerate(self._shapes)
        )
        self._optimizer = self._adam(self.convs, self._residuals)

    def _loss(self, examples: Tensor) -> Tensor:
        return cross_entropy(self._outputs(examples), self._labels[examples])

    def _outputs(self, targets: Tensor) -> Tensor:
        nodes, blocks = self._sample(targets)
        x = self._rows.fetch(nodes)
        degree = self._degree[nodes] if self._settings.model.name == "gcn" else None
        for layer, (edges, count, fanout) in enumerate(blocks):
            own = x[:count]
            gcn_arguments = () if degree is None else (degree, fanout)
            x = self.convs[layer]((x, own), edges, *gcn_arguments)
            x = self._activate(layer, x + self._residuals[layer](own) if self._residuals else x)
        return self._head(x)

    def _sample(self, targets: Tensor) -> tuple[Tensor, Blocks]:
        """Returns the input nodes and the blocks."""
        nodes = targets
        places = self._places
        blocks: Blocks = []
        places[nodes] = torch.arange(len(nodes), device=self._device)
        for fanout in self._settings.fanouts:
            known = len(nodes)
            first = self._offsets[nodes]
            degree = self._offsets[nodes + 1] - first
            slots = torch.arange(fanout, device=self._device)
            rows, slot = (slots < degree[:, None]).nonzero().unbind(1)
            degree = degree[rows]
            chosen = torch.randint_like(rows, 2**62) % degree
            sources = self._sources[first[rows] + slot.where(degree <= fanout, chosen)]
            new = sources[places[sources] < 0].unique()
            places[new] = torch.arange(known, known + len(new), device=self._device)
            nodes = torch.cat([nodes, new])
            blocks.insert(0, (torch.stack([places[sources], rows]), known, fanout))
        places.index_fill_(0, nodes, -1)
        return nodes, blocks


class PygLinkTraining(PygTraining):
    """Trains PyG's layers on links, with a dot product, and as many links an epoch as hubwarp."""

    def __init__(
        self, store: GraphStore, settings: Settings, device: torch.device, cache_rows: int
    ) -> None:
        super().__init__(store, settings, device, cache_rows)
        self._candidates = torch.tensor(LinkExamples(store).candidates.nodes, device=device).long()
        self._links = store.meta.examples.counts.train
        if steps := settings.sampler.steps:
            self._links = min(self._links, steps * self._batch_size)

    def _batches(self) -> tuple[Tensor, ...]:
        edges = torch.randint(len(self._sources), (self._links,), device=self._device)
        rows = torch.searchsorted(self._offsets, edges, right=True) - 1
        return torch.stack([self._sources[edges], rows]).split(self._batch_size, dim=1)

    def _loss(self, examples: Tensor) -> Tensor:
        shape = (self._settings.sampler.negatives, examples.shape[1])
        drawn = self._candidates[torch.randint(len(self._candidates), shape, device=self._device)]
        targets, places = torch.cat([examples, drawn]).unique(return_inverse=True)
        rows = self._outputs(targets)[places]
        scores = (rows[:1] * rows[1:]).sum(dim=2)
        if self._settings.train.loss == "bpr":
            return softplus(scores[1:] - scores[:1]).mean()
        return (softplus(-scores[:1]) + softplus(scores[1:])).mean()
