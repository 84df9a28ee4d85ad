"""`LinkExamples` are a store's links of each split, with their candidates and negatives."""

from collections.abc import Mapping
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np

from hubwarp.config.settings import SamplerSettings, Settings
from hubwarp.graph.csr import Csr
from hubwarp.store.arrays import map_array
from hubwarp.store.events import EventExamples
from hubwarp.store.negatives import Candidates, NegativeSampler, PairSet
from hubwarp.store.record import HELD_OUT, StoreRecord
from hubwarp.store.store import GraphStore

LINK_ARRAYS = (*HELD_OUT, "valid_negatives", "test_negatives", "unused")
"""The names of the arrays of pairs, each stored as `links-<name>.npy`."""
MOST_VALIDATED_SOURCES = 10_000
_STEPS_ON_A_SMALL_GRAPH = 8


class LinkExamples:
    """Looks up the links of each split. An undirected link leads both ways.

    The training links of a static graph are its edges. A graph of events lists all its links.
    """

    def __init__(self, store: GraphStore) -> None:
        self._store = store
        counts = dict(store.meta.examples.counts)
        self.pairs = {name: _pairs(store, name, counts[name]) for name in LINK_ARRAYS}
        """The pairs of each of the `LINK_ARRAYS`, as rows of a source and a target."""
        self.by_source = cache(self._by_source)
        self.negatives = cache(self._negatives)
        self.candidates_in = cache(self._candidates_in)
        self._held_out = cache(self._pair_set)

    @cached_property
    def trained(self) -> Csr:
        """The distinct training links, as a static graph holds them."""
        meta = self._store.meta
        if not meta.events:
            return self._store.csr
        pairs = _pairs(self._store, "train", meta.examples.counts.train)
        if not meta.directed:
            pairs = np.concatenate([pairs, pairs[:, ::-1]])
        return Csr.of_edges(pairs[:, 0], pairs[:, 1], meta.nodes)

    def known_before(self, split: str) -> tuple[str, ...]:
        """Names the links that are no candidates when a held-out split is ranked."""
        if self._store.meta.examples.repeats:
            return ()
        return ("train", "unused", "valid") if split == "test" else ("train", "unused")

    @cached_property
    def candidates(self) -> Candidates:
        relation = self._store.meta.relation
        nodes = np.flatnonzero(self._store.node_types == relation.target).astype(np.int32)
        return Candidates(nodes, include_sources=relation.is_within_a_type)

    def _candidates_in(self, split: str) -> Candidates:
        """Returns a held-out split's candidates, which leave out the nodes that it cannot know."""
        if "test" in self._held_out_by(split):
            return self.candidates
        seen = (self.trained.in_degree() > 0) | (self.trained.out_degree() > 0)
        for name in self._held_out_by(split):
            seen[self.pairs[name]] = True
        return self.candidates._replace(nodes=self.candidates.nodes[seen[self.candidates.nodes]])

    def _held_out_by(self, split: str) -> tuple[str, ...]:
        """Names the arrays of links that a split knows of. In time, the test is yet to come."""
        is_before_test = split == "valid" and self._store.meta.examples.timed
        return ("valid", "unused") if is_before_test else (*HELD_OUT, "unused")

    def _by_source(self, split: str) -> Csr:
        """Returns a split's links as a `Csr` whose row u lists the targets of u's links."""
        store = self._store
        if split == "train":
            return self.trained.transposed() if store.meta.directed else self.trained
        pairs = self.pairs[split]
        if not store.meta.directed and store.meta.relation.is_within_a_type:
            pairs = np.concatenate([pairs, pairs[:, ::-1]])
        return Csr.of_edges(pairs[:, 1], pairs[:, 0], store.meta.nodes)

    def sources_in(self, split: str) -> np.ndarray:
        """Returns the sorted ids of the sources that have links in the split.

        Ranking takes sources times candidates products, and validation repeats that in every epoch.
        So on a graph of events, validation takes a seeded sample if it has very many sources.
        """
        sources = np.flatnonzero(self.by_source(split).in_degree())
        if self._store.meta.events and split == "valid" and len(sources) > MOST_VALIDATED_SOURCES:
            return np.sort(np.random.default_rng(0).choice(sources, MOST_VALIDATED_SOURCES, False))
        return sources

    def joins(self, first: np.ndarray, second: np.ndarray, split: str = "test") -> np.ndarray:
        """Tells for each pair whether a link that `split` knows of joins it, either way."""
        found = self._held_out(self._held_out_by(split)).contains(first, second)
        found |= self.trained.find(second, first) >= 0
        if self._store.meta.directed:
            found |= self.trained.find(first, second) >= 0
        return found

    def _negatives(self, split: str, each: int) -> np.ndarray:
        """Returns the store's own negatives, or else draws `each` for every link, from its source.

        The drawn negatives are in the order of their links. A loop fills the place of a negative
        for which no candidate is left. The negatives follow from the store alone, so all of its
        runs are scored on the same pairs.
        """
        store = self._store
        given = self.pairs[f"{split}_negatives"]
        if len(given):
            return given
        other = self.negatives("valid", each) if split == "test" else self.pairs["test_negatives"]
        candidates = self.candidates_in(split)
        joins = partial(self.joins, split=split)
        sampler = NegativeSampler(candidates, joins, PairSet(other, store.meta.nodes), split, each)
        sources = self.pairs[split][:, 0]
        return sampler.draw(sources, self._is_crowded(split, each)[sources])

    def _is_crowded(self, split: str, each: int) -> np.ndarray:
        """Marks the nodes whose validation negatives could take about half of their non-links."""
        store = self._store
        linked = self.trained.in_degree()
        if store.meta.directed:
            linked = linked + self.trained.out_degree()
        for name in self._held_out_by(split):
            linked = linked + np.bincount(self.pairs[name].ravel(), minlength=len(linked))
        validated = np.bincount(self.pairs["valid"][:, 0], minlength=len(linked))
        return len(self.candidates_in(split).nodes) - linked <= 2 * each * (validated + 1)

    def _pair_set(self, names: tuple[str, ...]) -> PairSet:
        pairs = np.concatenate([self.pairs[name] for name in names])
        return PairSet(pairs, self._store.meta.nodes)


def write_links(folder: Path, links: Mapping[str, np.ndarray]) -> None:
    for name, pairs in links.items():
        if _has_file(name, len(pairs)):
            np.save(folder / f"links-{name}.npy", pairs)


def _pairs(store: GraphStore, name: str, count: int) -> np.ndarray:
    if store.meta.events and count:
        examples = EventExamples.of(store)
        return examples.ends[examples.rows_in("none" if name == "unused" else name)]
    if store.meta.events or not _has_file(name, count):
        return np.empty((0, 2), np.int32)
    return map_array(store.folder / f"links-{name}.npy", np.int32, (count, 2))


def _has_file(name: str, count: int) -> bool:
    """Tells whether an array of links has a file.

    An empty `unused` has no file, so the store has the same files and id as before version 4.
    """
    return name != "unused" or count > 0


def negatives_of_each(links: np.ndarray, negatives: np.ndarray) -> int:
    """Returns the number of negatives for each link, or 0 if the links have none of their own.

    A link's own negatives share its source, and are listed in the order of the links.
    """
    each, rest = divmod(len(negatives), max(1, len(links)))
    if rest or not (negatives[:, 0].reshape(len(links), each) == links[:, :1]).all():
        return 0
    return each


def links_per_step(settings: Settings, meta: StoreRecord) -> int:
    """Returns the most links that a rank takes in a step.

    The default batch size shrinks where it would hide most of the graph from the model.
    """
    sampler = settings.sampler
    links = meta.examples.counts.train
    if sampler.global_batch_size:
        return -(-sampler.global_batch_size // settings.train.ranks)
    if sampler.batch_size == "all":
        return links
    is_default = sampler.batch_size == SamplerSettings().batch_size
    if is_default and hides_most(settings, meta, sampler.batch_size):
        return -(-links // _STEPS_ON_A_SMALL_GRAPH)
    return sampler.batch_size


def hides_most(settings: Settings, meta: StoreRecord, batch_size: int) -> bool:
    """Returns whether such a batch hides over half of the links from a model that reads them."""
    counts = meta.featureless if settings.model.counts is None else settings.model.counts
    reads_links = counts or any(settings.fanouts)
    is_most = 2 * batch_size > meta.examples.counts.train
    return settings.sampler.hide_links and reads_links and is_most and not meta.events
