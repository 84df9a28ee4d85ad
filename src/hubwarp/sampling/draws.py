"""Drawing neighbourhoods on the CPU, as arrays. It imports no torch, so a worker starts quickly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hubwarp._native import sampling as native
from hubwarp.graph.csr import Csr, as_ids


class HopSizes(NamedTuple):
    """The counts of one hop's block."""

    targets: int
    edges: int
    sources: int


class Sizes(tuple[int, ...]):
    """A batch's counts, or its buffers': the targets, then each hop's edges and nodes reached."""

    @property
    def targets(self) -> int:
        return self[0]

    @property
    def inputs(self) -> int:
        """The nodes whose features are read."""
        return self[-1]

    @property
    def hops(self) -> list[HopSizes]:
        """From the targets outward."""
        return [HopSizes(*self[first : first + 3]) for first in range(0, len(self) - 1, 2)]

    def fit(self, capacity: Sequence[int]) -> bool:
        return all(size <= most for size, most in zip(self, capacity, strict=True))


class Draw(NamedTuple):
    """A batch's sampled neighbourhoods, on the host."""

    nodes: np.ndarray
    """Those whose features are read: the targets, then each other once, in the order reached."""
    hops: list[Csr]
    """From the targets outward. Rows and indices are places in `nodes`."""
    degree: np.ndarray
    """float32 [nodes]: the number of in-edges in the whole graph."""
    in_weight: np.ndarray
    """float32 [nodes]: the sum of their weights."""
    edge_ids: list[np.ndarray] | None = None
    """For each hop, the edges' places in the graph that was sampled, if they were asked for."""

    @property
    def sizes(self) -> Sizes:
        counts = (count for hop in self.hops for count in (hop.num_nodes, hop.num_edges))
        return Sizes((*counts, len(self.nodes)))


class Hidden(NamedTuple):
    """Edges into a batch's targets, which it is sampled without. Degrees leave them out too."""

    edges: np.ndarray
    """int64: ascending places in the graph. Any past its end are padding."""
    in_weight: np.ndarray
    """float32: what each target's weighted in-degree loses, and then any number of zeros."""


NOTHING_HIDDEN = Hidden(np.empty(0, np.int64), np.empty(0, np.float32))


class Chunk(NamedTuple):
    """Some targets, and the size of their whole neighbourhoods."""

    targets: np.ndarray
    sources: int
    edges: int


def keys_of(counters: Sequence[int], count: int) -> np.ndarray:
    """int64: the keys of the first random streams under some counters, such as a step's hops'."""
    keys = [native.key([*counters, stream]) for stream in range(count)]
    return np.array(keys, np.uint64).view(np.int64)


class CpuSampler:
    """Samples without replacement. A draw depends on the counters, the hop and the node alone."""

    def __init__(self, csr: Csr, whole: Csr, threads: int, *, edge_ids: bool = False) -> None:
        """`csr` is sampled. It may be a part of `whole`, whose degrees the draws carry."""
        self.csr, self.whole, self._threads = csr, whole, threads
        self._with_ids = edge_ids
        self._native = native.Sampler(csr.indptr, csr.indices, csr.weights)
        self._in_weight = None if whole.weights is None else whole.in_weight()

    def draw(
        self,
        targets: np.ndarray,
        fanouts: Sequence[int],
        counters: Sequence[int] = (),
        hidden: Hidden = NOTHING_HIDDEN,
    ) -> Draw:
        """Each hop draws anew for every node reached so far. A target may be repeated."""
        nodes, hops, edge_ids = as_ids(targets), [], []
        for fanout, key in zip(
            fanouts, keys_of(counters, len(fanouts)).view(np.uint64), strict=True
        ):
            indptr, indices, weights, ids, nodes = self._native.draw(
                nodes, fanout, key, hidden.edges, self._with_ids, self._threads
            )
            edge_ids.append(ids)
            hops.append(Csr(indptr, indices, None if self.csr.weights is None else weights))
        degree = (self.whole.indptr[nodes + 1] - self.whole.indptr[nodes]).astype(np.float32)
        in_weight = degree if self._in_weight is None else self._in_weight[nodes]
        if len(hidden.edges):
            own, in_weight = nodes[: len(targets)], in_weight.copy()
            first, end = (hidden.edges.searchsorted(self.csr.indptr[at]) for at in (own, own + 1))
            degree[: len(own)] -= end - first
            in_weight[: len(own)] -= hidden.in_weight[: len(own)]
        return Draw(nodes, hops, degree, in_weight, edge_ids if self._with_ids else None)

    def chunks(self, targets: np.ndarray, max_sources: int, max_edges: int) -> list[Chunk]:
        """Runs of targets whose whole neighbourhoods keep to the limits, but for a lone hub's."""
        runs = self._native.cut(as_ids(targets), max_sources, max_edges).reshape(-1, 3).tolist()
        starts = [0] + [end for end, _, _ in runs]
        return [
            Chunk(targets[start:end], sources, edges)
            for start, (end, sources, edges) in zip(starts, runs, strict=False)
        ]
