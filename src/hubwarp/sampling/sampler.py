"""Drawing the neighbourhoods of some targets as blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from hubwarp._native import sampling as native
from hubwarp.graph.csr import Csr, as_ids
from hubwarp.graph.graph import Graph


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
        self._native = native.Sampler(csr.indptr, csr.indices)
        self._whole = whole

    def sample(
        self, targets: np.ndarray, fanouts: Sequence[int], counters: Sequence[int] = ()
    ) -> Sample:
        """Each hop draws anew for every vertex reached so far. `targets` are distinct ids."""
        nodes, hops = as_ids(targets), []
        for hop, fanout in enumerate(fanouts):
            key = native.key([*counters, hop])
            indptr, indices, nodes = self._native.draw(nodes, fanout, key, torch.get_num_threads())
            hops.append((Csr(indptr, indices), len(nodes)))
        offsets = self._whole.indptr
        degree = torch.from_numpy((offsets[nodes + 1] - offsets[nodes]).astype(np.float32))
        blocks = [Graph._from_csr(csr, sources, degree[:sources]) for csr, sources in hops]
        return Sample(nodes, blocks[::-1])

    def chunks(self, targets: np.ndarray, max_sources: int, max_edges: int) -> list[Chunk]:
        """Runs of targets whose whole neighbourhoods keep to the limits, but for a lone hub's."""
        runs = self._native.cut(as_ids(targets), max_sources, max_edges).reshape(-1, 3).tolist()
        starts = [0] + [end for end, _, _ in runs]
        return [
            Chunk(targets[start:end], sources, edges)
            for start, (end, sources, edges) in zip(starts, runs, strict=False)
        ]
