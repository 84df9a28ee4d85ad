"""With `train.loss: softmax`, all links of a step are ranked against the same drawn targets."""

from collections.abc import Mapping
from typing import Self

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from hubwarp.config.settings import Settings
from hubwarp.graph.csr import Csr
from hubwarp.ops.sparse_rows import take_rows
from hubwarp.tasks.decoders import Decoder


class SharedNegatives:
    """Draws a step's negatives, each with a chance that grows as the root of its number of links.

    Popular targets take most of a softmax's sum, so drawing them more often lowers the variance. If
    there are at most `most` candidates, a step takes them all, and its softmax is exact.
    """

    def __init__(self, candidates: np.ndarray, trained: Csr, most: int) -> None:
        self._candidates = candidates
        self.count = min(most, len(candidates))
        weights = np.sqrt(1.0 + trained.in_degree_of(candidates))
        self._bounds = weights.cumsum()
        self._expected = self.count * weights / self._bounds[-1]

    @classmethod
    def for_run(cls, settings: Settings, candidates: np.ndarray, trained: Csr) -> Self | None:
        if settings.loss != "softmax":
            return None
        return cls(candidates, trained, settings.sampler.shared_negatives)

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Returns the negatives, and the logarithm of how often a step is expected to draw each."""
        if self.count == len(self._candidates):
            return self._candidates, np.zeros(self.count, np.float32)
        drawn = self._bounds.searchsorted(rng.random(self.count) * self._bounds[-1])
        return self._candidates[drawn], np.log(self._expected[drawn]).astype(np.float32)

    def joined(
        self, nodes: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray]]:
        """Draws the negatives, and lists them together with `nodes`.

        Returns the distinct nodes in the order of their first mention, the place of each of `nodes`
        among those, and the fields that `softmax_losses` reads.
        """
        negatives, log_expected = self.draw(rng)
        places, distinct = pd.factorize(np.concatenate([nodes, negatives]))
        own, shared = np.split(places.astype(np.int32), [len(nodes)])
        return distinct, own, {"shared": shared, "log_expected": log_expected}


def softmax_losses(decoder: Decoder, outputs: Tensor, fields: Mapping[str, Tensor]) -> Tensor:
    """Returns each link's cross entropy among all candidates, as the shared negatives estimate it.

    Each negative's term is divided by how often it is expected, which makes the sum over the other
    candidates unbiased. A negative that is the link's own target is left out.
    """
    ends = fields["ends"]
    shared = fields["shared"]
    rows = take_rows(outputs, torch.cat([ends.flatten(), shared]))
    sources, targets, negatives = rows.split([ends.shape[1], ends.shape[1], len(shared)])
    links = decoder(sources, targets)
    others = decoder.all_pairs(sources, negatives) - fields["log_expected"]
    others = others.masked_fill(ends[1, :, None] == shared, torch.finfo(others.dtype).min)
    return torch.logaddexp(links, others.logsumexp(dim=1)) - links
