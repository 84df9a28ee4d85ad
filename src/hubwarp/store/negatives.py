"""This module draws the negatives against which held-out links are scored."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hubwarp.graph.csr import Csr, offsets
from hubwarp.store.arrays import row_blocks
from hubwarp.store.record import HELD_OUT

_MOST_DRAWS = 64
_MISSING = -1


class Candidates(NamedTuple):
    """The nodes at which a link may end, which are those of the type of the links' targets."""

    nodes: np.ndarray
    include_sources: bool
    """Whether the sources are of that type too. A source is then no candidate of its own."""

    def draw(self, sources: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws one candidate for each source, uniformly."""
        if not self.include_sources:
            return self.nodes[rng.integers(len(self.nodes), size=len(sources))]
        drawn = rng.integers(len(self.nodes) - 1, size=len(sources), dtype=np.int32)
        return self.nodes[drawn + (drawn >= self.nodes.searchsorted(sources))]


class PairSet:
    """A set of pairs of nodes, in which a pair equals its reverse.

    Both directions are stored, so that the many look-ups of one source read a single row.
    """

    def __init__(self, pairs: np.ndarray, nodes: int) -> None:
        self.nodes = nodes
        self._csr = Csr.of_edges(pairs.ravel(), pairs[:, ::-1].ravel(), nodes)

    def contains(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if self._csr.num_edges == 0:
            return np.zeros(len(first), bool)
        return self._csr.find(second, first) >= 0


class NegativeSampler:
    """Gives each link of a held-out split `each` distinct targets that its source has no link to.

    `joins` tells which pairs are links. The pairs in `taken` are the other split's negatives, which
    serve only where a source has too few other candidates.
    """

    def __init__(
        self,
        candidates: Candidates,
        joins: Callable[[np.ndarray, np.ndarray], np.ndarray],
        taken: PairSet,
        split: str,
        each: int,
    ) -> None:
        self._candidates = candidates
        self._joins = joins
        self._taken = taken
        self._split = split
        self._each = each

    def draw(self, sources: np.ndarray, crowded: np.ndarray) -> np.ndarray:
        """Returns `each` pairs for every link in turn. A loop stands for a missing negative.

        `crowded` marks the links whose source has so few candidates that they are better listed.
        """
        rng = np.random.default_rng(HELD_OUT.index(self._split))
        pairs = np.full((len(sources), self._each, 2), _MISSING, np.int32)
        pairs[:, :, 0] = sources[:, None]
        targets = pairs[:, :, 1]
        roomy = np.flatnonzero(~crowded)
        for block in row_blocks(len(roomy), 64 * self._each):
            targets[roomy[block]] = self._by_rejection(sources[roomy[block]], rng)
        unfilled = np.flatnonzero(targets.min(axis=1) == _MISSING)
        if len(unfilled):
            targets[unfilled] = self._by_listing(sources[unfilled])
        return pairs.reshape(-1, 2)

    def _by_rejection(self, sources: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws targets [links, each] at random, and draws again where one does not serve."""
        targets = np.full((len(sources), self._each), _MISSING, np.int32)
        pending = np.arange(len(sources))
        for _ in range(_MOST_DRAWS):
            rows = targets[pending]
            missing = rows == _MISSING
            asking = sources[pending].repeat(missing.sum(axis=1))
            drawn = self._candidates.draw(asking, rng)
            drawn[self._joins(asking, drawn) | self._taken.contains(asking, drawn)] = _MISSING
            rows[missing] = drawn
            rows.sort(axis=1)
            rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = _MISSING
            targets[pending] = rows
            pending = pending[rows.min(axis=1) == _MISSING]
            if len(pending) == 0:
                break
        return targets

    def _by_listing(self, sources: np.ndarray) -> np.ndarray:
        """Deals each source's pool of candidates to its links in turn, as targets [links, each]."""
        by_source = np.argsort(sources, kind="stable")
        distinct, counts = np.unique(sources, return_counts=True)
        starts = offsets(counts)
        keys = np.random.default_rng(0).integers(2**64, size=self._taken.nodes, dtype=np.uint64) | 1
        targets = np.empty((len(sources), self._each), np.int32)
        columns = np.arange(self._each)
        for block in row_blocks(len(distinct), 64 * len(self._candidates.nodes)):
            ordered, sizes = self._pools(distinct[block], keys)
            places = np.arange(starts[block.start], starts[block.stop])
            rows = np.arange(len(sizes)).repeat(counts[block])[:, None]
            turns = places[:, None] - starts[block][rows]
            dealt = ordered[rows, (turns * self._each + columns) % sizes[rows].clip(min=1)]
            loops = distinct[block][rows]
            targets[by_source[places]] = np.where(columns < sizes[rows], dealt, loops)
        return targets

    def _pools(self, sources: np.ndarray, keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each source's candidates with its pool first, and the size of that pool.

        Validation leaves half of the candidates to the test. The product of two nodes' random
        `keys` shuffles the pairs, so that both ends of a pair tend to leave it to the same split.
        """
        nodes = self._candidates.nodes
        first = sources.repeat(len(nodes))
        second = np.tile(nodes, len(sources))
        free = ((first != second) & ~self._joins(first, second)).reshape(len(sources), -1)
        unused = free & ~self._taken.contains(first, second).reshape(free.shape)
        order = np.lexsort((keys[sources, None] * keys[nodes], ~unused, ~free))
        sizes = unused.sum(axis=1)
        if self._split == "valid":
            sizes //= 2
        return nodes[order], np.minimum(sizes.clip(min=self._each), free.sum(axis=1))
