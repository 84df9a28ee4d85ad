"""What a store's links can end at, which of them are known, and evaluation's negatives."""

from functools import cache, cached_property

import numpy as np

from hubwarp.graph.arrays import row_blocks
from hubwarp.graph.csr import Csr
from hubwarp.graph.store import HELD_OUT, GraphStore

_MOST_DRAWS = 64


class Candidates:
    """The nodes at which a link may end: a bipartite graph's targets, or all but its source."""

    def __init__(self, store: GraphStore) -> None:
        self.bipartite = store.sides is not None
        is_target = np.ones(store.meta.nodes, bool) if store.sides is None else store.sides == 1
        self.nodes = np.flatnonzero(is_target).astype(np.int32)

    def draw(self, sources: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One for each source, uniformly."""
        if self.bipartite:
            return self.nodes[rng.integers(len(self.nodes), size=len(sources))]
        drawn = rng.integers(len(self.nodes) - 1, size=len(sources), dtype=np.int32)
        return drawn + (drawn >= sources)


class KnownLinks:
    """The links of each split, for looking up. An undirected link leads both ways."""

    def __init__(self, store: GraphStore) -> None:
        self._store, self.by_source = store, cache(self._by_source)

    def _by_source(self, split: str) -> Csr:
        """Row u lists the targets of u's links."""
        store = self._store
        if split == "train":
            return store.csr.transposed() if store.meta.directed else store.csr
        pairs = store.links[split]
        if not store.meta.directed and store.sides is None:
            pairs = np.concatenate([pairs, pairs[:, ::-1]])
        return Csr.of_edges(pairs[:, 1], pairs[:, 0], store.meta.nodes)

    def joins(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Whether any split has a link between each two nodes, in either direction."""
        found = self._held_out.find(np.maximum(first, second), np.minimum(first, second)) >= 0
        found |= self._store.csr.find(second, first) >= 0
        if self._store.meta.directed:
            found |= self._store.csr.find(first, second) >= 0
        return found

    def negatives(self, split: str, each: int) -> np.ndarray:
        """The store's own; or `each` for every link in turn, with its source. A loop is none.

        They follow from the store alone, so all of its runs are scored on the same.
        """
        store, candidates = self._store, Candidates(self._store)
        if len(given := store.links[f"{split}_negatives"]):
            return given
        rng = np.random.default_rng(HELD_OUT.index(split))
        pairs = np.repeat(store.links[split][:, [0, 0]], each, axis=0)
        for block in row_blocks(len(pairs), 64):
            pending = np.arange(block.start, block.stop)
            for _ in range(_MOST_DRAWS):  # A source may be linked with every candidate.
                drawn = candidates.draw(sources := pairs[pending, 0], rng)
                free = ~self.joins(sources, drawn)
                pairs[pending[free], 1] = drawn[free]
                if len(pending := pending[~free]) == 0:
                    break
        return pairs

    @cached_property
    def _held_out(self) -> Csr:
        pairs = np.concatenate([self._store.links[split] for split in HELD_OUT])
        return Csr.of_edges(pairs.max(axis=1), pairs.min(axis=1), self._store.meta.nodes)


def negatives_of_each(links: np.ndarray, negatives: np.ndarray) -> int:
    """How many negatives each link has, if they come in turn and with its source; or else 0."""
    each, rest = divmod(len(negatives), max(1, len(links)))
    if rest or not (negatives[:, 0].reshape(len(links), each) == links[:, :1]).all():
        return 0
    return each
