"""This module draws neighbourhoods on the CPU. It imports no torch, so workers start quickly."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hubwarp._native import sampling as native
from hubwarp.graph.csr import Csr, as_ids
from hubwarp.sampling.trees import DrawnEvents, Forest, Past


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
        """Returns the number of nodes whose features are read."""
        return self[-1]

    @property
    def hops(self) -> list[HopSizes]:
        """Returns the counts of each hop, from the targets outward."""
        return [HopSizes(*self[first : first + 3]) for first in range(0, len(self) - 1, 2)]

    def fit(self, capacity: Sequence[int]) -> bool:
        return all(size <= most for size, most in zip(self, capacity, strict=True))


class Draw(NamedTuple):
    """A batch's sampled neighbourhoods, on the host."""

    nodes: np.ndarray
    """The nodes whose features are read: the targets, then each other node once, as reached.

    On a graph of events, a node is listed each time that it is reached."""
    hops: list[Csr]
    """The edges of each hop, from the targets outward. Rows and indices are places in `nodes`."""
    degree: np.ndarray
    """Each node's in-degree in the whole graph, as float32 [nodes]."""
    in_weight: np.ndarray
    """Each node's weighted in-degree in the whole graph, as float32 [nodes]."""
    edge_ids: list[np.ndarray] | None = None
    """For each hop, the edges' places in the graph that was sampled, if they were asked for."""
    events: DrawnEvents | None = None
    """What a graph of events adds. Its degrees count only the events that a node may read."""

    @property
    def sizes(self) -> Sizes:
        counts = (count for hop in self.hops for count in (hop.num_nodes, hop.num_edges))
        return Sizes((*counts, len(self.nodes)))


class Hidden(NamedTuple):
    """Edges into a batch's targets that sampling leaves out. The degrees leave them out too."""

    edges: np.ndarray
    """The edges' sorted int64 places in the graph. Places past the graph's end are padding."""
    in_weight: np.ndarray
    """The float32 weight that each target's in-degree loses, followed by any number of zeros."""


NOTHING_HIDDEN = Hidden(np.empty(0, np.int64), np.empty(0, np.float32))


class Chunk(NamedTuple):
    """Some targets, and the size of their whole neighbourhoods."""

    targets: np.ndarray
    sources: int
    edges: int


def keys_of(counters: Sequence[int], count: int) -> np.ndarray:
    """Returns the int64 keys of the first `count` random streams under these counters.

    A step has one such stream for each hop, for example.
    """
    keys = [native.key([*counters, stream]) for stream in range(count)]
    return np.array(keys, np.uint64).view(np.int64)


class CpuSampler:
    """A sampler without replacement. A draw depends only on the counters, the hop and the node."""

    def __init__(self, csr: Csr, whole: Csr, threads: int, *, edge_ids: bool = False) -> None:
        """The sampler draws from `csr`, which may be a part of `whole`. Degrees are `whole`'s."""
        self.csr = csr
        self.whole = whole
        self._threads = threads
        self._with_ids = edge_ids
        self._native = native.Sampler(csr.indptr, csr.indices, csr.weights)
        self._in_weight = None if whole.weights is None else whole.in_weight()

    def draw(
        self,
        targets: np.ndarray,
        fanouts: Sequence[int],
        counters: Sequence[int] = (),
        hidden: Hidden = NOTHING_HIDDEN,
        past: Past | None = None,
        *,
        labor: bool = False,
    ) -> Draw:
        """Each hop draws anew for every node reached so far. A target may be repeated.

        With `labor`, a hop's nodes draw as `LaborRow` in kernels/common/blocks.h describes.
        """
        if past is not None:
            return self._draw_trees(targets, fanouts, counters, past)
        nodes = as_ids(targets)
        hops = []
        edge_ids = []
        keys = keys_of(counters, len(fanouts)).view(np.uint64)
        for fanout, key in zip(fanouts, keys, strict=True):
            indptr, indices, weights, ids, nodes = self._native.draw(
                nodes, fanout, labor, key, hidden.edges, self._with_ids, self._threads
            )
            edge_ids.append(ids)
            hops.append(Csr(indptr, indices, None if self.csr.weights is None else weights))
        degree = (self.whole.indptr[nodes + 1] - self.whole.indptr[nodes]).astype(np.float32)
        in_weight = degree if self._in_weight is None else self._in_weight[nodes]
        if len(hidden.edges):
            own = nodes[: len(targets)]
            in_weight = in_weight.copy()
            first, end = (hidden.edges.searchsorted(self.csr.indptr[at]) for at in (own, own + 1))
            degree[: len(own)] -= end - first
            in_weight[: len(own)] -= hidden.in_weight[: len(own)]
        return Draw(nodes, hops, degree, in_weight, edge_ids if self._with_ids else None)

    def _draw_trees(
        self, targets: np.ndarray, fanouts: Sequence[int], counters: Sequence[int], past: Past
    ) -> Draw:
        forest = Forest(self.csr, targets, past)
        keys = keys_of(counters, len(fanouts))
        grown = [forest.grow(fanout, keys[hop:]) for hop, fanout in enumerate(fanouts)]
        edge_ids = [ids for _, ids in grown] if self._with_ids else None
        degree = forest.degree()
        hops = [edges for edges, _ in grown]
        return Draw(forest.nodes, hops, degree, degree, edge_ids, forest.events)

    def chunks(self, targets: np.ndarray, max_sources: int, max_edges: int) -> list[Chunk]:
        """Cuts the targets into runs whose whole neighbourhoods keep to the limits.

        A hub that exceeds the limits by itself gets a run of its own.
        """
        runs = self._native.cut(as_ids(targets), max_sources, max_edges).reshape(-1, 3).tolist()
        starts = [0] + [end for end, _, _ in runs]
        return [
            Chunk(targets[start:end], sources, edges)
            for start, (end, sources, edges) in zip(starts, runs, strict=False)
        ]
