"""On a graph of events, a held-out link is predicted from the events before it."""

from functools import cache

import numpy as np
import torch

from hubwarp.config.settings import Settings
from hubwarp.sampling.steps import TrainingExamples
from hubwarp.store.events import EventExamples, Queries
from hubwarp.store.record import HELD_OUT
from hubwarp.store.store import GraphStore
from hubwarp.tasks.links import Links
from hubwarp.tasks.scorers import Scorer
from hubwarp.tasks.training_events import NO_PAST, LinkEvents


class TimedLinks(Links):
    """The rows of this `Task` are the validation's queries, and then the test's.

    If the metric compares links with negatives, a query is a link with its negatives, all as of the
    link's time. If the metric ranks all candidates, each source gets one list for the whole split,
    as of its first link there. The split's queries are then its sources and, after them, the
    candidates, which are read as of the split's first time.
    """

    def __init__(
        self, settings: Settings, store: GraphStore, device: torch.device, detailed: bool
    ) -> None:
        super().__init__(settings, store, device, detailed)
        self._events = EventExamples.of(store)
        self.queries_in = cache(self._queries_in)

    def _training_links(self) -> TrainingExamples:
        return LinkEvents(self._store, self.examples, self._settings)

    def scored_rows(self, split: str) -> np.ndarray:
        first = len(self.queries_in("valid").ends) if split == "test" else 0
        return first + np.arange(len(self.queries_in(split).ends), dtype=np.int32)

    def queries(self, rows: np.ndarray) -> Queries:
        both = zip(*map(self.queries_in, HELD_OUT), strict=True)
        return Queries(*map(np.concatenate, both)).take(rows)

    def links_in(self, split: str) -> Queries:
        frozen = self._settings.evaluate.history == "frozen"
        return self._events.queries(self._events.rows_in(split), self._store.meta, frozen=frozen)

    def _queries_in(self, split: str) -> Queries:
        links = self.links_in(split)
        if not self.ranks_all:
            negatives = self.negatives(split)[:, 1].reshape(len(links.ends), -1)
            return links._replace(ends=np.hstack([links.ends, negatives]))
        meta = self._store.meta
        leads_both_ways = not meta.directed and meta.relation.is_within_a_type
        asking = links.ends if leads_both_ways else links.ends[:, :1]
        sources = self.examples.sources_in(split)
        distinct, places = np.unique(asking, return_index=True)
        places = places[distinct.searchsorted(sources)]
        candidates = self.examples.candidates_in(split).nodes
        # The links are in the order of their times, so the first of all is the earliest.
        first_links = np.append(places // asking.shape[1], np.zeros(len(candidates), np.int64))
        queries = links.take(first_links)._replace(ends=np.append(sources, candidates)[:, None])
        if not self._settings.model.targets_read_links:
            queries.cutoffs[len(sources) :] = NO_PAST
        return queries

    def _split_scorer(self, split: str, reduced_outputs: np.ndarray) -> Scorer:
        nodes = self.queries_in(split).ends[:, 0]
        sources = len(nodes) - len(self.examples.candidates_in(split).nodes)
        return self.scorer(nodes, reduced_outputs, sources=sources)

    def _pair_scores(
        self, split: str, reduced_outputs: np.ndarray, *, negatives: bool = True
    ) -> tuple[np.ndarray, np.ndarray]:
        if self.ranks_all:
            return super()._pair_scores(split, reduced_outputs, negatives=negatives)
        return reduced_outputs[:, 0], reduced_outputs[:, 1:].ravel()
