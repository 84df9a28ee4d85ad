"""This module batches a store's training links with their negatives. It imports no torch."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hubwarp._native import sampling as native
from hubwarp.config.settings import SamplerSettings, Settings
from hubwarp.graph.csr import offsets
from hubwarp.sampling.draws import NOTHING_HIDDEN, Hidden
from hubwarp.sampling.steps import Examples
from hubwarp.store.links import Candidates
from hubwarp.store.store import GraphStore, StoreRecord

_PADDING = np.iinfo(np.int64).max
_STEPS_ON_A_SMALL_GRAPH = 8


def links_per_step(settings: Settings, meta: StoreRecord) -> int:
    """Returns the most links that a rank takes in a step.

    The default batch size shrinks where it would hide most of the graph from the model.
    """
    assert meta.links is not None
    sampler = settings.sampler
    if sampler.global_batch_size:
        return -(-sampler.global_batch_size // settings.train.ranks)
    if sampler.batch_size == "all":
        return meta.links.train
    is_default = sampler.batch_size == SamplerSettings().batch_size
    if is_default and hides_most(settings, meta, sampler.batch_size):
        return -(-meta.links.train // _STEPS_ON_A_SMALL_GRAPH)
    return sampler.batch_size


def hides_most(settings: Settings, meta: StoreRecord, batch_size: int) -> bool:
    """Returns whether such a batch hides over half of the links from a model that reads them."""
    assert meta.links is not None
    counts = meta.featureless if settings.model.counts is None else settings.model.counts
    reads_links = counts or any(settings.fanouts)
    return settings.sampler.hide_links and reads_links and 2 * batch_size > meta.links.train


class LinkBatch(NamedTuple):
    """Some links and their negatives, each of which pairs a link's source with another target."""

    targets: np.ndarray
    """The distinct nodes at the ends of the links and of the negatives."""
    ends: np.ndarray
    """The places in `targets` of the links' ends, as int32 [2 + negatives, capacity].

    The rows hold the sources, the true targets, and then the negatives' targets. Padding is 0.
    """
    hidden: Hidden


class _Owned:
    """The `Examples` of some nodes: the numbers of the links that they own."""

    def __init__(self, starts: np.ndarray, nodes: np.ndarray) -> None:
        self._own_starts = offsets(starts[1:][nodes] - starts[nodes])
        self._shifts = starts[nodes] - self._own_starts[:-1]
        self._has_all = self._own_starts[-1] == starts[-1]

    def __len__(self) -> int:
        return int(self._own_starts[-1])

    def __getitem__(self, places: np.ndarray, /) -> np.ndarray:
        if self._has_all:
            return places
        return places + self._shifts[self._own_starts.searchsorted(places, "right") - 1]


class TrainingLinks:
    """The edges of a store, numbered by the nodes that own them.

    A directed edge belongs to its target. An edge that is stored both ways counts once, and belongs
    to its later node, which in a reordered store has the lower degree. So no hub owns many links,
    and parts with equally many nodes have about equally many links.
    """

    def __init__(self, store: GraphStore, sampler: SamplerSettings) -> None:
        self._store = store
        self._csr = store.csr
        self._candidates = Candidates(store)
        self._negatives = sampler.negatives
        self._hides = sampler.hide_links
        indptr = store.csr.indptr
        self._starts = indptr
        if not store.meta.directed:
            nodes = np.arange(store.meta.nodes, dtype=np.int32)
            self._starts = offsets(store.csr.positions(nodes, nodes) - indptr[:-1])

    def owned_by(self, nodes: np.ndarray) -> Examples:
        return _Owned(self._starts, nodes)

    def most_targets(self, links: int) -> int:
        return min(self._csr.num_nodes, links * (2 + self._negatives))

    def batch(self, numbers: np.ndarray, capacity: int, counters: Sequence[int]) -> LinkBatch:
        """Returns a batch of up to `capacity` links. Only `counters` seeds its negatives."""
        targets, ends, edges, rows = native.link_batch(
            starts=self._starts,
            indptr=self._csr.indptr,
            indices=self._csr.indices,
            directed=self._store.meta.directed,
            sides=self._store.sides,
            candidates=self._candidates.nodes,
            numbers=numbers,
            negatives=self._negatives,
            key=native.key(counters),
            hides=self._hides,
        )
        padded = np.zeros((2 + self._negatives, capacity), np.int32)
        padded[:, : len(numbers)] = ends.reshape(len(padded), len(numbers))
        hidden = self._hide(edges, rows, targets, capacity) if self._hides else NOTHING_HIDDEN
        return LinkBatch(targets, padded, hidden)

    def _hide(
        self, edges: np.ndarray, rows: np.ndarray, targets: np.ndarray, capacity: int
    ) -> Hidden:
        """Returns a padded `Hidden`. `rows` holds each edge's row, as a place in `targets`."""
        csr = self._csr
        most = self.most_targets(capacity)
        counts = np.bincount(rows, minlength=len(targets))
        lost = counts
        if csr.weights is not None:  # Rounding must leave no weight to a node without edges.
            whole = self._in_weight[targets]
            degree = csr.in_degree_of(targets)
            weight = np.bincount(rows, csr.weights[edges], len(targets))
            lost = np.where(counts == degree, whole, np.minimum(weight, whole))
        hidden = Hidden(np.full(2 * capacity, _PADDING), np.zeros(most, np.float32))
        hidden.edges[: len(edges)] = edges
        hidden.in_weight[: len(lost)] = lost
        return hidden

    @cached_property
    def _in_weight(self) -> np.ndarray:
        return self._csr.in_weight()
