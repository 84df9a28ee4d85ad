"""From the outputs at a link's two ends to its score."""

import torch
from torch import Tensor, nn

from hubwarp.config.settings import ModelSettings
from hubwarp.store.store import StoreRecord

_VALUES_AT_ONCE = 2**24


def new_decoder(model: ModelSettings, meta: StoreRecord) -> "Decoder":
    if model.decoder == "mlp":
        return MlpDecoder(model.width, ordered=meta.directed and not meta.sides)
    return Decoder()


class Decoder(nn.Module):
    """The dot product, which scores both directions alike."""

    def forward(self, sources: Tensor, targets: Tensor) -> Tensor:
        """Of rows in their last dimension, with the others broadcast."""
        return (sources * targets).sum(dim=-1)

    def all_pairs(self, sources: Tensor, targets: Tensor) -> Tensor:
        """[sources, targets]."""
        return sources @ targets.T


class MlpDecoder(Decoder):
    """A hidden layer on the ends' product; if their order matters, on their difference too."""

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
