"""The network that the workflow trains."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from hubwarp.config.settings import ModelSettings, Settings
from hubwarp.graph.graph import Graph
from hubwarp.nn import GATConv, GCNConv, GINConv, SAGEConv


def _convolution(model: ModelSettings, width_in: int, width_out: int, last: bool) -> nn.Module:
    if model.name == "gcn":
        return GCNConv(width_in, width_out)
    if model.name == "gat":
        heads, each = (model.output_heads, width_out) if last else (model.heads, model.hidden)
        return GATConv(width_in, each, heads, concat=not last, dropout=model.attention_dropout)
    conv: SAGEConv | GINConv
    if model.name == "sage":
        conv = SAGEConv(width_in, width_out, model.aggr)
    else:
        # Sums grow with the degree, so they need a norm; a batch norm would depend on the batch.
        first = (nn.Linear(width_in, model.hidden), nn.LayerNorm(model.hidden), nn.ReLU())
        conv = GINConv(nn.Sequential(*first, nn.Linear(model.hidden, width_out)), train_eps=True)
    # Evaluation sums over all neighbours, so training must estimate that sum from its sample.
    conv._estimates_whole_sum = True
    return conv


class Network(nn.Module):
    """A convolution for each fan-out, with ReLU and dropout between them."""

    def __init__(self, settings: Settings, features: int, classes: int) -> None:
        super().__init__()
        model, layers = settings.model, len(settings.sampler.fanouts)
        hidden = model.hidden * (model.heads if model.name == "gat" else 1)
        self.widths = [features, *[hidden] * (layers - 1), classes]
        self.convs = nn.ModuleList(
            _convolution(model, *pair, last=index == layers - 1)
            for index, pair in enumerate(pairwise(self.widths))
        )
        self._dropout = model.dropout
        self._in_bf16 = settings.train.precision == "bf16"

    def forward(self, x: Tensor, blocks: Sequence[Graph]) -> Tensor:
        for index, block in enumerate(blocks):
            x = self.layer(index, x, block)
        return x

    def layer(self, index: int, x: Tensor, block: Graph) -> Tensor:
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self._in_bf16):
            x = self.convs[index](x, block)
        if index == len(self.convs) - 1:
            return x.float()
        return nn.functional.dropout(x.relu(), self._dropout, self.training)
