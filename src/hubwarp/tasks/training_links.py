"""This module batches a store's training links with their negatives."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from hubwarp._native import sampling as native
from hubwarp.config.settings import Settings
from hubwarp.graph.csr import offsets
from hubwarp.sampling.draws import NOTHING_HIDDEN, Hidden
from hubwarp.sampling.steps import ExampleBatch, ExampleNumbers
from hubwarp.store.links import links_per_step
from hubwarp.store.negatives import Candidates
from hubwarp.store.store import GraphStore
from hubwarp.tasks.shared_negatives import SharedNegatives

_PADDING = np.iinfo(np.int64).max


class _Owned:
    """The `ExampleNumbers` of some nodes: the numbers of the links that they own."""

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
    """These `TrainingExamples` are a store's edges, numbered by the nodes that own them.

    A directed edge belongs to its target. An edge that is stored both ways counts once, and belongs
    to its later node, which in a reordered store has the lower degree. So no hub owns many links,
    and parts with equally many nodes have about equally many links.
    """

    are_nodes = False

    def __init__(self, store: GraphStore, candidates: Candidates, settings: Settings) -> None:
        self._store = store
        self._csr = store.csr
        self._candidates = candidates
        self._shared = SharedNegatives.for_run(settings, candidates.nodes, store.csr)
        self._negatives = 0 if self._shared else settings.sampler.negatives
        self._hides = settings.sampler.hide_links
        self.batch_size = links_per_step(settings, store.meta)
        indptr = store.csr.indptr
        self._starts = indptr
        if not store.meta.directed:
            nodes = np.arange(store.meta.nodes, dtype=np.int32)
            self._starts = offsets(store.csr.positions(nodes, nodes) - indptr[:-1])

    def most_targets(self, examples: int) -> int:
        return examples * (2 + self._negatives) + (self._shared.count if self._shared else 0)

    def owned_by(self, nodes: np.ndarray) -> ExampleNumbers:
        return _Owned(self._starts, nodes)

    def batch(self, numbers: np.ndarray, capacity: int, counters: Sequence[int]) -> ExampleBatch:
        """Returns a batch of links, each with negatives that pair its source with other targets.

        The field `ends` holds places in the batch's targets, as int32 [ends, capacity]. Its rows
        are the sources, the true targets, and then the negatives' targets, unless those are shared.
        The field `live` is 1 for each link, and 0 for the padding.
        """
        targets, ends, edges, rows = native.link_batch(
            starts=self._starts,
            indptr=self._csr.indptr,
            indices=self._csr.indices,
            directed=self._store.meta.directed,
            sides=None if self._candidates.include_sources else self._store.node_types,
            candidates=self._candidates.nodes,
            numbers=numbers,
            negatives=self._negatives,
            key=native.key(counters),
            hides=self._hides,
        )
        padded = np.zeros((2 + self._negatives, capacity), np.int32)
        padded[:, : len(numbers)] = ends.reshape(len(padded), len(numbers))
        fields = {"ends": padded, "live": (np.arange(capacity) < len(numbers)).astype(np.float32)}
        if self._shared:
            targets, _, shared = self._shared.joined(targets, np.random.default_rng(counters))
            fields |= shared
        hidden = self._hide(edges, rows, targets, capacity) if self._hides else NOTHING_HIDDEN
        return ExampleBatch(targets, fields, hidden)

    def _hide(
        self, edges: np.ndarray, rows: np.ndarray, targets: np.ndarray, capacity: int
    ) -> Hidden:
        """Returns a padded `Hidden`. `rows` holds each edge's row, as a place in `targets`."""
        csr = self._csr
        most = min(csr.num_nodes, self.most_targets(capacity))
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
