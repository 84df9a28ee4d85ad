"""Drawing neighbourhoods on the CPU, as arrays. It imports no torch, so a worker starts quickly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hubwarp._native import sampling as native
from hubwarp.graph.csr import Csr, as_ids

Sizes = tuple[int, ...]
"""Of a batch, or of its buffers: the targets, and then each hop's edges and vertices reached."""


class Draw(NamedTuple):
    nodes: np.ndarray
    """The distinct vertices whose features are read, in the order reached; targets come first."""
    hops: list[Csr]
    """From the targets outward. Rows and indices are places in `nodes`."""
    degree: np.ndarray
    """float32 [nodes]: the number of in-edges in the whole graph."""
    in_weight: np.ndarray
    """float32 [nodes]: the sum of their weights."""

    @property
    def sizes(self) -> Sizes:
        counts = (count for hop in self.hops for count in (hop.num_nodes, hop.num_edges))
        return (*counts, len(self.nodes))


class Chunk(NamedTuple):
    targets: np.ndarray
    sources: int
    edges: int


def keys_of(counters: Sequence[int], count: int) -> list[int]:
    """The keys of the first random streams under some counters, such as those of a step's hops."""
    return [native.key([*counters, stream]) for stream in range(count)]


class CpuSampler:
    """Samples without replacement. A draw depends on the counters, the hop and the vertex alone."""

    def __init__(self, csr: Csr, whole: Csr, threads: int) -> None:
        """`csr` is sampled. It may be a part of `whole`, whose degrees the draws carry."""
        self.csr, self.whole, self._threads = csr, whole, threads
        self._native = native.Sampler(csr.indptr, csr.indices, csr.weights)
        self._in_weight = None if whole.weights is None else whole.in_weight()

    def draw(
        self, targets: np.ndarray, fanouts: Sequence[int], counters: Sequence[int] = ()
    ) -> Draw:
        """Each hop draws anew for every vertex reached so far. `targets` are distinct ids."""
        nodes, hops = as_ids(targets), []
        for fanout, key in zip(fanouts, keys_of(counters, len(fanouts)), strict=True):
            indptr, indices, weights, nodes = self._native.draw(nodes, fanout, key, self._threads)
            hops.append(Csr(indptr, indices, None if self.csr.weights is None else weights))
        degree = (self.whole.indptr[nodes + 1] - self.whole.indptr[nodes]).astype(np.float32)
        in_weight = degree if self._in_weight is None else self._in_weight[nodes]
        return Draw(nodes, hops, degree, in_weight)

    def chunks(self, targets: np.ndarray, max_sources: int, max_edges: int) -> list[Chunk]:
        """Runs of targets whose whole neighbourhoods keep to the limits, but for a lone hub's."""
        runs = self._native.cut(as_ids(targets), max_sources, max_edges).reshape(-1, 3).tolist()
        starts = [0] + [end for end, _, _ in runs]
        return [
            Chunk(targets[start:end], sources, edges)
            for start, (end, sources, edges) in zip(starts, runs, strict=False)
        ]
