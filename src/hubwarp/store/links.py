"""This module gives a store's candidate targets, known links and negatives for evaluation."""

from functools import cache, cached_property

import numpy as np

from hubwarp.graph.csr import Csr
from hubwarp.store.negatives import NegativeSampler, PairSet
from hubwarp.store.store import HELD_OUT, GraphStore


class Candidates:
    """The nodes at which a link may end: a bipartite graph's targets, or any but the source."""

    def __init__(self, store: GraphStore) -> None:
        self.bipartite = store.sides is not None
        is_target = np.ones(store.meta.nodes, bool) if store.sides is None else store.sides == 1
        self.nodes = np.flatnonzero(is_target).astype(np.int32)

    def draw(self, sources: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draws one candidate for each source, uniformly."""
        if self.bipartite:
            return self.nodes[rng.integers(len(self.nodes), size=len(sources))]
        drawn = rng.integers(len(self.nodes) - 1, size=len(sources), dtype=np.int32)
        return drawn + (drawn >= sources)


class KnownLinks:
    """Looks up the links of each split. An undirected link leads both ways."""

    def __init__(self, store: GraphStore) -> None:
        self._store = store
        self.by_source = cache(self._by_source)
        self.negatives = cache(self._negatives)

    def _by_source(self, split: str) -> Csr:
        """Returns a split's links as a `Csr` whose row u lists the targets of u's links."""
        store = self._store
        if split == "train":
            return store.csr.transposed() if store.meta.directed else store.csr
        pairs = store.links[split]
        if not store.meta.directed and store.sides is None:
            pairs = np.concatenate([pairs, pairs[:, ::-1]])
        return Csr.of_edges(pairs[:, 1], pairs[:, 0], store.meta.nodes)

    def sources_in(self, split: str) -> np.ndarray:
        """Returns the sorted ids of the sources that have links in the split."""
        return np.flatnonzero(self.by_source(split).in_degree())

    def joins(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Tells for each pair whether any split links its two nodes, in either direction."""
        found = self._held_out.contains(first, second)
        found |= self._store.csr.find(second, first) >= 0
        if self._store.meta.directed:
            found |= self._store.csr.find(first, second) >= 0
        return found

    def _negatives(self, split: str, each: int) -> np.ndarray:
        """Returns the store's own negatives, or else draws `each` for every link, from its source.

        The drawn negatives are in the order of their links. A loop fills the place of a negative
        for which no candidate is left. The negatives follow from the store alone, so all of its
        runs are scored on the same pairs.
        """
        store = self._store
        given = store.links[f"{split}_negatives"]
        if len(given):
            return given
        other = self.negatives("valid", each) if split == "test" else store.links["test_negatives"]
        sampler = NegativeSampler(
            Candidates(store), self.joins, PairSet(other, store.meta.nodes), split, each
        )
        sources = store.links[split][:, 0]
        return sampler.draw(sources, self._is_crowded(each)[sources])

    def _is_crowded(self, each: int) -> np.ndarray:
        """Marks the nodes whose validation negatives could take about half of their non-links."""
        store = self._store
        linked = store.csr.in_degree()
        if store.meta.directed:
            linked = linked + store.csr.out_degree()
        for split in (*HELD_OUT, "unused"):
            linked = linked + np.bincount(store.links[split].ravel(), minlength=len(linked))
        validated = np.bincount(store.links["valid"][:, 0], minlength=len(linked))
        return len(Candidates(store).nodes) - linked <= 2 * each * (validated + 1)

    @cached_property
    def _held_out(self) -> PairSet:
        pairs = np.concatenate([self._store.links[split] for split in (*HELD_OUT, "unused")])
        return PairSet(pairs, self._store.meta.nodes)


def negatives_of_each(links: np.ndarray, negatives: np.ndarray) -> int:
    """Returns the number of negatives for each link, or 0 if the links have none of their own.

    A link's own negatives share its source, and are listed in the order of the links.
    """
    each, rest = divmod(len(negatives), max(1, len(links)))
    if rest or not (negatives[:, 0].reshape(len(links), each) == links[:, :1]).all():
        return 0
    return each
