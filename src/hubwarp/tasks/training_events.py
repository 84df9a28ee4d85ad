"""This module batches the training examples of a graph of events."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np

from hubwarp.config.settings import Settings
from hubwarp.sampling.steps import ExampleBatch
from hubwarp.sampling.trees import Past
from hubwarp.store.events import EventExamples, Queries
from hubwarp.store.links import LinkExamples, links_per_step
from hubwarp.store.record import StoreRecord
from hubwarp.store.store import GraphStore
from hubwarp.tasks.shared_negatives import SharedNegatives

NO_PAST = -np.inf
"""Under this cutoff a node reads no event."""


def past_of(cutoffs: np.ndarray, settings: Settings, meta: StoreRecord) -> Past:
    """Returns the rule by which the run samples targets that have these cutoffs."""
    assert meta.events is not None
    one_way = meta.directed and not settings.model.reads_both_directions
    strategy = settings.sampler.strategy
    latest = meta.events.timed if strategy == "auto" else strategy == "latest"
    relations = 1 if one_way else meta.events.directions
    return Past(cutoffs, relations, latest, all_degrees=settings.model.reads_weights)


def targets_of(queries: Queries, settings: Settings, meta: StoreRecord) -> tuple[np.ndarray, Past]:
    """Lists the ends of one query after another, with what each end may read."""
    cutoffs = np.repeat(queries.cutoffs[:, None], queries.ends.shape[1], axis=1)
    if not settings.model.targets_read_links:
        cutoffs[:, 1:] = NO_PAST
    return queries.ends.ravel(), past_of(cutoffs.ravel(), settings, meta)


def padded(rows: np.ndarray, capacity: int) -> np.ndarray:
    """Returns the rows, followed by zeros up to `capacity` rows."""
    return np.pad(rows, [(0, capacity - len(rows)), *[(0, 0)] * (rows.ndim - 1)])


class _TrainingEvents(ABC):
    """These `TrainingExamples` are rows of `EventExamples`, each owned by its first end."""

    are_nodes = False

    def __init__(self, store: GraphStore, settings: Settings, batch_size: int) -> None:
        self._meta = store.meta
        self._settings = settings
        self._examples = EventExamples.of(store)
        self._rows = self._examples.rows_in("train")
        self.batch_size = batch_size

    def owned_by(self, nodes: np.ndarray) -> np.ndarray:
        is_owner = np.zeros(self._meta.nodes, bool)
        is_owner[nodes] = True
        return self._rows[is_owner[self._examples.ends[self._rows, 0]]]

    @abstractmethod
    def most_targets(self, examples: int) -> int: ...

    @abstractmethod
    def batch(
        self, numbers: np.ndarray, capacity: int, counters: Sequence[int]
    ) -> ExampleBatch: ...


class LabelledEvents(_TrainingEvents):
    """Batches labelled nodes or edges. `labels_of` pads the labels of some rows to a capacity."""

    def __init__(
        self,
        store: GraphStore,
        settings: Settings,
        batch_size: int,
        labels_of: Callable[[np.ndarray, int], np.ndarray],
    ) -> None:
        super().__init__(store, settings, batch_size)
        self._labels_of = labels_of

    def most_targets(self, examples: int) -> int:
        return examples * self._examples.ends.shape[1]

    def batch(self, numbers: np.ndarray, capacity: int, counters: Sequence[int]) -> ExampleBatch:
        queries = self._examples.queries(numbers, self._meta)
        targets, past = targets_of(queries, self._settings, self._meta)
        fields = {
            "labels": self._labels_of(numbers, capacity),
            "features": padded(queries.features, capacity),
        }
        return ExampleBatch(targets, fields, past=past)


class LinkEvents(_TrainingEvents):
    """Batches links with their negatives, in the fields that `TrainingLinks.batch` describes.

    A negative is read as of its link's time. It is one of the nodes that training can see, so that
    a node which first appears later changes nothing.
    """

    def __init__(self, store: GraphStore, links: LinkExamples, settings: Settings) -> None:
        super().__init__(store, settings, links_per_step(settings, store.meta))
        self._swaps = not store.meta.directed and store.meta.relation.is_within_a_type
        seen = links.trained.in_degree() > 0
        if links.candidates.include_sources:
            seen |= links.trained.out_degree() > 0
        self._candidates = links.candidates.nodes[seen[links.candidates.nodes]]
        self._shared = SharedNegatives.for_run(settings, self._candidates, links.trained)
        self._own_negatives = 0 if self._shared else settings.sampler.negatives

    def most_targets(self, examples: int) -> int:
        return examples * (2 + self._own_negatives) + (self._shared.count if self._shared else 0)

    def batch(self, numbers: np.ndarray, capacity: int, counters: Sequence[int]) -> ExampleBatch:
        rng = np.random.default_rng(counters)
        queries = self._examples.queries(numbers, self._meta)
        links = rng.permuted(queries.ends, axis=1) if self._swaps else queries.ends
        fields = {"live": padded(np.ones(len(links), np.float32), capacity)}
        if self._shared:
            # The targets read nothing, so each is listed once, whatever its links' times.
            distinct, ends, shared = self._shared.joined(links[:, 1], rng)
            targets = np.concatenate([distinct, links[:, 0]])
            cutoffs = np.concatenate([np.full(len(distinct), NO_PAST), queries.cutoffs])
            past = past_of(cutoffs, self._settings, self._meta)
            places = np.column_stack([len(distinct) + np.arange(len(links)), ends])
            fields |= shared
        else:
            negatives = rng.choice(self._candidates, (len(links), self._own_negatives))
            queries = queries._replace(ends=np.hstack([links, negatives]))
            targets, past = targets_of(queries, self._settings, self._meta)
            places = np.arange(len(targets)).reshape(queries.ends.shape)
        fields["ends"] = np.ascontiguousarray(padded(places, capacity).T, np.int32)
        return ExampleBatch(targets, fields, past=past)
