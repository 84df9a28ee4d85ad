"""Drawing the neighbourhoods of some targets as blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from hubwarp._native import sampling as native
from hubwarp.graph.csr import Csr, as_ids
from hubwarp.graph.graph import Graph, Origin


class Sample(NamedTuple):
    inputs: np.ndarray
    """The distinct vertices whose features are read; the targets come first."""
    blocks: list[Graph]
    """Input layer first. Each block's targets are the first of its sources."""


class Chunk(NamedTuple):
    targets: np.ndarray
    sources: int
    edges: int


class Sampler:
    """Samples without replacement. A draw depends on the counters, the hop and the vertex alone."""

    def __init__(self, csr: Csr, whole: Csr) -> None:
        """`csr` is sampled. It may be a part of `whole`, whose degrees the blocks carry."""
        self._native = native.Sampler(csr.indptr, csr.indices, csr.weights)
        self._offsets = whole.indptr
        self._in_weight = None if whole.weights is None else whole.in_weight()

    def sample(
        self, targets: np.ndarray, fanouts: Sequence[int], counters: Sequence[int] = ()
    ) -> Sample:
        """Each hop draws anew for every vertex reached so far. `targets` are distinct ids."""
        nodes, blocks = as_ids(targets), []
        for hop, fanout in enumerate(fanouts):
            key, threads = native.key([*counters, hop]), torch.get_num_threads()
            indptr, indices, weights, nodes = self._native.draw(nodes, fanout, key, threads)
            origin = self._origin(nodes, len(indptr) - 1, weights)
            blocks.append(Graph._from_csr(Csr(indptr, indices), len(nodes), origin))
        return Sample(nodes, blocks[::-1])

    def _origin(self, sources: np.ndarray, num_targets: int, weights: np.ndarray) -> Origin:
        degree = torch.from_numpy(self._offsets[sources + 1] - self._offsets[sources]).float()
        if self._in_weight is None:
            return Origin(degree[:num_targets], degree, None)
        in_weight = torch.from_numpy(self._in_weight[sources])
        return Origin(degree[:num_targets], in_weight, torch.from_numpy(weights))

    def chunks(self, targets: np.ndarray, max_sources: int, max_edges: int) -> list[Chunk]:
        """Runs of targets whose whole neighbourhoods keep to the limits, but for a lone hub's."""
        runs = self._native.cut(as_ids(targets), max_sources, max_edges).reshape(-1, 3).tolist()
        starts = [0] + [end for end, _, _ in runs]
        return [
            Chunk(targets[start:end], sources, edges)
            for start, (end, sources, edges) in zip(starts, runs, strict=False)
        ]
