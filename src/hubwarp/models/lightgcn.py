"""This module implements LightGCN (He et al., 2020)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hubwarp.config.settings import Settings
from hubwarp.graph.block import Block
from hubwarp.models.counts import Counts
from hubwarp.models.model import Model, Needs
from hubwarp.nn.gcn import normalized_sum
from hubwarp.ops.scattered import Matrix, as_dense


class LightGcn(Model):
    """A model that averages the embeddings and their normalized sums over one hop, two and so on.

    The model reads no features. Between layers, a row holds the last sum beside the total so far.
    For a task on nodes, a linear map follows the last layer.
    """

    def __init__(self, settings: Settings, outputs: int) -> None:
        super().__init__(settings)
        width = settings.model.width
        layers = len(settings.fanouts)
        self.widths = [width, *[2 * width] * (layers - 1), width]
        self.needs = Needs(transposed_hops=layers, dense_features=False, edge_rows=False)
        self.output = nn.Identity() if settings.task == "links" else nn.Linear(width, outputs)

    def add_counts(self) -> None:
        self.counts = Counts([self.widths[0]] * self.num_layers)

    def first_input(
        self, rows: Matrix, vectors: Tensor | None, keys: Tensor | None = None
    ) -> Matrix:
        assert vectors is not None
        return vectors

    def layer(self, index: int, x: Matrix, block: Block, keys: Tensor | None = None) -> Tensor:
        parts = as_dense(x).split(self.widths[0], dim=1)
        summed = self.with_counts(index, normalized_sum(block, parts[0].contiguous()), block)
        total = parts[-1][: block.num_targets] + summed
        if index == self.num_layers - 1:
            return total / (self.num_layers + 1)
        return torch.cat([summed, total], dim=1)

    def head(self, outputs: Sequence[Tensor]) -> Tensor:
        return self.output(outputs[-1])

    def embed(self, outputs: Sequence[Tensor]) -> Tensor:
        return outputs[-1]
