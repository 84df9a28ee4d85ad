"""The network that the workflow trains."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from hubwarp.config.settings import ModelSettings, Settings
from hubwarp.graph.graph import Graph
from hubwarp.models.layers import collect, transform
from hubwarp.models.own import OwnNetwork
from hubwarp.nn import GATConv, GCNConv, GINConv, SAGEConv
from hubwarp.ops.activation import activate
from hubwarp.ops.scattered import Scattered
from hubwarp.plugins import Plugin


def layer_widths(settings: Settings, features: int, classes: int) -> list[int]:
    return [features, *[settings.model.width] * (len(settings.sampler.fanouts) - 1), classes]


def gin_network(model: ModelSettings, width_in: int, width_out: int) -> nn.Sequential:
    # Sums grow with the degree, so they need a norm; a batch norm would depend on the batch.
    first = (nn.Linear(width_in, model.hidden), nn.LayerNorm(model.hidden), nn.ReLU())
    return nn.Sequential(*first, nn.Linear(model.hidden, width_out))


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
        conv = GINConv(gin_network(model, width_in, width_out), train_eps=True)
    # Evaluation sums over all neighbours, so training must estimate that sum from its sample.
    conv._estimates_whole_sum = True
    return conv


def new_model(settings: Settings, features: int, classes: int) -> "Model":
    if own := Plugin.named(settings.model.name):
        return OwnNetwork(own, settings, features, classes)
    return Network(settings, features, classes)


class Network(nn.Module):
    """A convolution for each fan-out, with ReLU and dropout between them."""

    def __init__(self, settings: Settings, features: int, classes: int) -> None:
        super().__init__()
        model, layers = settings.model, len(settings.sampler.fanouts)
        self.widths = layer_widths(settings, features, classes)
        self.convs = nn.ModuleList(
            _convolution(model, *pair, last=index == layers - 1)
            for index, pair in enumerate(pairwise(self.widths))
        )
        self.num_keys = 2 * layers
        """The random streams of a step: each layer's for attention, and for its output."""
        self.reads_in_weight = isinstance(self.convs[0], GCNConv)
        """Whether its blocks need their sources' weighted in-degrees in the whole graph."""
        self.collects_first = not isinstance(self.convs[0], GATConv)
        """Whether it sums before any parameter, so that no gradient crosses the input block."""
        self._dropout = model.dropout
        self._dtype = torch.bfloat16 if settings.train.precision == "bf16" else torch.float32

    def forward(
        self, rows: Scattered, blocks: Sequence[Graph], keys: Tensor, after_read: Callable[[], None]
    ) -> Tensor:
        """The logits of a training step. `after_read` is called once `rows` are done with."""
        x: Tensor | Scattered = rows
        for index, (conv, block) in enumerate(zip(self.convs, blocks, strict=True)):
            x = collect(conv, x, block, self._dtype)
            if index == 0:
                after_read()
            with self._autocast(x):
                x, bias = transform(conv, x, block, keys[2 * index :][:1])
            if index < len(blocks) - 1:
                x = activate(x, bias, self._dropout, keys[2 * index + 1 :][:1])
        assert isinstance(x, Tensor)
        return x + bias

    def layer(self, index: int, x: Tensor, block: Graph) -> Tensor:
        """One layer of an evaluation."""
        with self._autocast(x):
            x = self.convs[index](x, block)
        return x.float() if index == len(self.convs) - 1 else x.relu()

    def _autocast(self, x: Tensor) -> torch.autocast:
        enabled = self._dtype == torch.bfloat16
        return torch.autocast(x.device.type, torch.bfloat16, enabled, cache_enabled=False)


Model = Network | OwnNetwork
