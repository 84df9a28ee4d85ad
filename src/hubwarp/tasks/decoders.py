"""A decoder computes a link's score, or an edge's label, from the outputs at its two ends."""

import torch
from torch import Tensor, nn

from hubwarp.config.settings import ModelSettings
from hubwarp.store.record import StoreRecord

_VALUES_AT_ONCE = 2**24


def new_decoder(model: ModelSettings, meta: StoreRecord) -> "Decoder":
    if model.name == "two_tower":
        return TowerDecoder()
    if model.decoder == "mlp":
        return MlpDecoder(model.width, ordered=meta.directed and meta.relation.is_within_a_type)
    return Decoder()


class Decoder(nn.Module):
    """Scores a pair by the dot product, which is the same in both directions."""

    def forward(self, sources: Tensor, targets: Tensor) -> Tensor:
        """Scores pairs of vectors in the last dimension. The other dimensions are broadcast."""
        return (sources * targets).sum(dim=-1)

    def all_pairs(self, sources: Tensor, targets: Tensor) -> Tensor:
        """Scores every source against every target, as [sources, targets]."""
        return sources @ targets.T


class TowerDecoder(Decoder):
    """Multiplies the first half of a source's output with the second half of a target's."""

    def forward(self, sources: Tensor, targets: Tensor) -> Tensor:
        return super().forward(sources.chunk(2, dim=-1)[0], targets.chunk(2, dim=-1)[1])

    def all_pairs(self, sources: Tensor, targets: Tensor) -> Tensor:
        return super().all_pairs(sources.chunk(2, dim=-1)[0], targets.chunk(2, dim=-1)[1])


class MlpDecoder(Decoder):
    """Applies a hidden layer to the ends' product, and if `ordered`, to their difference too."""

    def __init__(self, width: int, *, ordered: bool) -> None:
        super().__init__()
        self.of_product = nn.Linear(width, width)
        self.of_difference = nn.Linear(width, width, bias=False) if ordered else None
        self.output = nn.Linear(width, 1)

    def forward(self, sources: Tensor, targets: Tensor) -> Tensor:
        hidden = self.of_product(sources * targets)
        if self.of_difference is not None:
            hidden = hidden + (self.of_difference(sources) - self.of_difference(targets))
        return self.output(hidden.relu()).squeeze(-1)

    def all_pairs(self, sources: Tensor, targets: Tensor) -> Tensor:
        runs = targets.split(max(1, _VALUES_AT_ONCE // sources.numel()))
        return torch.cat([self(sources[:, None], run[None]) for run in runs], dim=1)


class EdgeDecoder(nn.Module):
    """Applies a hidden layer to an edge's ends, their product and the edge's own features.

    An undirected edge between nodes of one type gets the same answer from either end.
    """

    def __init__(self, width: int, meta: StoreRecord) -> None:
        super().__init__()
        assert meta.events is not None
        self._ordered = meta.directed or not meta.relation.is_within_a_type
        inputs = (3 if self._ordered else 2) * width + meta.events.own_width
        self.hidden = nn.Linear(inputs, width)
        self.output = nn.Linear(width, len(meta.examples.classes))

    def forward(self, sources: Tensor, targets: Tensor, features: Tensor) -> Tensor:
        ends = [sources, targets] if self._ordered else [sources + targets]
        return self.output(self.hidden(torch.cat([*ends, sources * targets, features], 1)).relu())
