"""The network that the workflow trains."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from itertools import pairwise

import torch
from torch import Tensor, nn

from hubwarp.config.settings import Settings
from hubwarp.graph.graph import Graph
from hubwarp.nn import GCNConv, SAGEConv

_LAYERS = {"gcn": GCNConv, "sage": SAGEConv}


class Network(nn.Module):
    """A convolution for each fan-out, with ReLU and dropout between them."""

    def __init__(self, settings: Settings, features: int, classes: int) -> None:
        super().__init__()
        model = settings.model
        self.widths = [features, *[model.hidden] * (len(settings.sampler.fanouts) - 1), classes]
        self.convs = nn.ModuleList(_LAYERS[model.name](*pair) for pair in pairwise(self.widths))
        self._dropout = model.dropout
        self._in_bf16 = settings.train.precision == "bf16"

    def forward(self, x: Tensor, blocks: Sequence[Graph]) -> Tensor:
        for index, block in enumerate(blocks):
            x = self.layer(index, x, block)
        return x

    def layer(self, index: int, x: Tensor, block: Graph) -> Tensor:
        with self._precision(x.device):
            x = self.convs[index](x, block)
        if index == len(self.convs) - 1:
            return x.float()
        return nn.functional.dropout(x.relu(), self._dropout, self.training)

    def _precision(self, device: torch.device) -> AbstractContextManager[object]:
        return torch.autocast(device.type, torch.bfloat16, enabled=self._in_bf16)
