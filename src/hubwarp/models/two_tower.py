"""This module implements a two-tower recommender, which serves sources that it has never seen."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from hubwarp.config.settings import Settings
from hubwarp.graph.block import Block, BlockEvents
from hubwarp.models.counts import Counts
from hubwarp.models.model import Model, Needs
from hubwarp.nn.convolution import projected
from hubwarp.ops.epilogue import epilogue
from hubwarp.ops.scattered import Matrix, as_dense
from hubwarp.ops.weighted_sum import weighted_sum
from hubwarp.store.record import EventsRecord

# At the start, the k-th latest link weighs k to this power.
_FIRST_DECAY = -0.5


class TwoTower(Model):
    """A model whose output for a node is its vector as a source, beside its vector as a target.

    A target's vector is its embedding plus a linear map of its features. A source's vector is a
    weighted sum of the targets of its latest links, so a source needs no embedding of its own. A
    link's weight is learnt from how many links came after it, and from its features.
    """

    def __init__(self, settings: Settings, features: int, events: EventsRecord | None) -> None:
        super().__init__(settings)
        width = settings.model.width
        (self._most_links,) = settings.fanouts
        self._dropout = settings.model.dropout
        self.widths = [width, 2 * width]
        self.needs = Needs(1, keys=1, in_weight=False, dense_features=False, edge_rows=False)
        self.of_features = nn.Linear(features, width, bias=False)
        nn.init.zeros_(self.of_features.weight)
        self.of_any_source = nn.Parameter(torch.zeros(width))
        """Every source adds this vector, which lets it carry what is popular with all of them."""
        self.decay = nn.Parameter(torch.tensor(_FIRST_DECAY)) if events and events.timed else None
        self.of_link = nn.Parameter(torch.zeros(events.width)) if events and events.width else None

    def add_counts(self) -> None:
        self.counts = Counts(self.widths[:1])

    def first_input(
        self, rows: Matrix, vectors: Tensor | None, keys: Tensor | None = None
    ) -> Matrix:
        assert vectors is not None
        return vectors + projected(self.of_features, rows)

    def layer(self, index: int, x: Matrix, block: Block, keys: Tensor | None = None) -> Tensor:
        targets = as_dense(x)
        weights = self._link_weights(block.events, targets)
        summed = weighted_sum(block, weights * targets)
        total = weighted_sum(block, weights.contiguous())
        # A long history makes a surer, and so a longer, vector than a single link does.
        links = (
            block.degree() if self._most_links < 0 else block.degree().clamp(max=self._most_links)
        )
        sources = summed * (links.sqrt()[:, None] / total.clamp(min=torch.finfo(total.dtype).eps))
        if self.training and keys is not None and self._dropout:
            sources = epilogue(sources, dropout=self._dropout, key=keys[:1])
        sources = self.with_counts(index, sources + self.of_any_source, block)
        return torch.cat([sources, targets[: block.num_targets]], dim=1)

    def embed(self, outputs: Sequence[Tensor]) -> Tensor:
        return outputs[-1]

    def _link_weights(self, events: BlockEvents | None, like: Tensor) -> Tensor:
        """Returns the weight of the link that led to each of a block's sources, as [sources, 1]."""
        logarithms = like.new_zeros(like.shape[0])
        if events and self.decay is not None:
            logarithms = logarithms + self.decay * events.recency.log1p()
        if events and self.of_link is not None:
            # The bound keeps one outlying feature from overflowing.
            logarithms = logarithms + (events.features @ self.of_link).clamp(-5, 5)
        return logarithms.exp()[:, None]
