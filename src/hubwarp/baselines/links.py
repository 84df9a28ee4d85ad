"""The link baselines are scored on all held-out links, against the network's own negatives."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from typing import cast

import numpy as np
import scipy.sparse
import torch
from sklearn.preprocessing import normalize
from torch import Tensor

from hubwarp.baselines import columns, ease
from hubwarp.baselines.adamic_adar import AdamicAdar, AdamicAdarAsOf
from hubwarp.baselines.history import Contacts, History
from hubwarp.baselines.recent import OwnPast, Popularity, Recency
from hubwarp.baselines.rules import ByTarget, Lists, PairRule, Rule
from hubwarp.baselines.scores import Scores
from hubwarp.progress import progress
from hubwarp.store.arrays import BLOCK_BYTES, row_blocks
from hubwarp.store.events import EventExamples
from hubwarp.store.record import SPLITS
from hubwarp.store.store import GraphStore
from hubwarp.tasks.links import Links
from hubwarp.tasks.ranking import Standings
from hubwarp.tasks.timed_links import TimedLinks

_WINDOWS = 4.0 ** -np.arange(1, 7)
"""Recent popularity counts over one of these shares of the training period."""

Choice = Callable[[str], PairRule]
"""A choice of a baseline's settings maps a held-out split's name to the rule that scores it."""
Choices = Iterator[tuple[str, Sequence[Choice]]]


def link_scores(store: GraphStore, task: Links) -> Iterator[Scores]:
    """Scores each baseline, with the settings that validate best."""
    scoring = _Scoring(task)
    yield scoring.best("constant", [_always(ByTarget(np.zeros(store.meta.nodes)))])
    choices = _on_events(store, task) if isinstance(task, TimedLinks) else _on_graph(store, task)
    for name, each in choices:
        yield scoring.best(name, each)
    if store.meta.relation.is_within_a_type and not store.meta.structural:
        scorer = FeatureSimilarity(store)
        yield Scores("feature similarity", task.score_by("valid", scorer), task.test_by(scorer))


def _on_graph(store: GraphStore, task: Links) -> Choices:
    """Lists the baselines of a static graph. Nodes of two types share no neighbours."""
    meta = store.meta
    csr = store.csr
    popularity = [csr.in_degree(), csr.in_weight()] if meta.weighted else [csr.in_degree()]
    yield "popularity", [_always(ByTarget(each)) for each in popularity]
    if meta.relation.is_within_a_type:
        weightings = (False, True) if meta.weighted else (False,)
        rule = partial(AdamicAdar, csr, directed=meta.directed)
        yield "Adamic-Adar", [_always(rule(weighted=each)) for each in weightings]
    if task.ranks_all or not meta.relation.is_within_a_type:
        trained = task.examples.by_source("train")
        problem = ease.Problem(trained, task.examples.candidates.nodes, Contacts.timeless(trained))
        yield "EASE", _penalized(lambda split: problem)


def _on_events(store: GraphStore, task: TimedLinks) -> Choices:
    """Lists the baselines of a graph of events, each of which reads a link's own past."""
    meta = store.meta
    assert meta.events is not None
    overlaps = "splits" in meta.edge_arrays

    @cache
    def history(split: str) -> History:
        return History(store, task.links_in(split))

    def popular(window: float, split: str) -> Rule:
        return Popularity(history(split), window)

    popularity: list[Choice] = [partial(popular, np.inf)]
    if overlaps:  # A network's embeddings are fitted on all training links, whatever their times.
        popularity.append(_always(ByTarget(task.examples.trained.in_degree())))
    yield "popularity", popularity
    if meta.events.span:
        yield "recent popularity", [partial(popular, each) for each in meta.events.span * _WINDOWS]

    def recency(newcomers_age: float, split: str) -> PairRule:
        return Recency(history(split), newcomers_age)

    if meta.events.span and not task.ranks_all:
        ages = meta.events.span * np.append(1, _WINDOWS)
        yield "recency", [partial(recency, age) for age in ages]

    def repeated(latest: bool, split: str) -> Rule:
        return OwnPast(history(split), latest=latest)

    if meta.examples.repeats:
        orders = (False, True) if meta.events.timed else (False,)
        yield "source's own past", [partial(repeated, latest) for latest in orders]

    def adamic_adar(split: str) -> PairRule:
        if not task.ranks_all:
            return AdamicAdarAsOf(history(split).contacts(both_ways=True))
        # A network too reads the candidates as of the split's first time.
        graph = history(split).graph_before(task.links_in(split).cutoffs.min())
        return AdamicAdar(graph, directed=False)

    if meta.relation.is_within_a_type and not (task.ranks_all and overlaps):
        yield "Adamic-Adar", [adamic_adar]

    @lru_cache(maxsize=1)
    def problem(split: str) -> ease.Problem:
        earlier = SPLITS[SPLITS.index(split) - 1]
        fitted = history(split).links(history(split).within(EventExamples.of(store), earlier))
        return ease.Problem(fitted, task.examples.candidates.nodes, history(split).contacts())

    yield "EASE", _penalized(problem)


def _always(rule: Rule) -> Choice:
    return lambda split: rule


def _penalized(problem: Callable[[str], ease.Problem]) -> list[Choice]:
    def solved(penalty: float, split: str) -> Rule:
        return ease.Ease(problem(split), penalty)

    return [partial(solved, penalty) for penalty in ease.PENALTIES]


class _Scoring:
    """Asks rules what the task asks a network, as of the same times."""

    def __init__(self, task: Links) -> None:
        self._task = task
        self._lists = lru_cache(maxsize=2)(self._lists_of)

    def best(self, name: str, choices: Sequence[Choice]) -> Scores:
        valid = []
        with progress(name, len(choices), "settings") as advance:
            for choice in choices:
                valid.append(self._validate(choice("valid")))
                advance(1)
        rule = choices[valid.index(max(valid))]("test")
        if self._task.ranks_all:
            return Scores(name, max(valid), self._task.test_ranking(self._standings("test", rule)))
        return Scores(name, max(valid), self._task.test_pairs(*self._pair_scores("test", rule)))

    def _validate(self, rule: PairRule) -> float:
        task = self._task
        if task.ranks_all:
            return float(task.source_scores(self._standings("valid", rule)).mean())
        return task.score_pairs("valid", *self._pair_scores("valid", rule))

    def _standings(self, split: str, rule: PairRule) -> Standings:
        return cast(Rule, rule).standings(self._lists(split))

    def _pair_scores(self, split: str, rule: PairRule) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rule's scores of the split's links, and of its negatives."""
        task = self._task
        links = task.examples.pairs[split]
        negatives = task.negatives(split)
        if isinstance(task, TimedLinks):
            cutoffs = task.links_in(split).cutoffs
            of_negatives = cutoffs.repeat(len(negatives) // len(links))
        else:
            cutoffs = _timeless(len(links))
            of_negatives = _timeless(len(negatives))
        return rule.pairs(links, cutoffs), rule.pairs(negatives, of_negatives)

    def _lists_of(self, split: str) -> Lists:
        task = self._task
        count = len(task.examples.sources_in(split))
        cutoffs = _timeless(count)
        if isinstance(task, TimedLinks):
            cutoffs = task.queries_in(split).cutoffs[:count]
        return Lists.of(task.examples, split, cutoffs, task.metric.cut_off)


def _timeless(count: int) -> np.ndarray:
    """Returns the cutoffs of a static graph, all of whose edges are read."""
    return np.broadcast_to(np.inf, count)


class FeatureSimilarity:
    """This `Scorer` gives the cosine of the angle between two nodes' features."""

    block_bytes = BLOCK_BYTES

    def __init__(self, store: GraphStore) -> None:
        self._rows = normalize(columns.features(store, np.arange(store.meta.nodes)), copy=False)

    def pairs(self, pairs: np.ndarray) -> np.ndarray:
        scores = np.empty(len(pairs), np.float32)
        for block in row_blocks(len(pairs), 8 * self._rows.size // self._rows.shape[0]):
            sources, targets = (self._rows[ends] for ends in pairs[block].T)
            scores[block] = (sources * targets).sum(axis=1)
        return scores

    def against(self, targets: np.ndarray) -> Callable[[np.ndarray], Tensor]:
        transposed = self._rows[targets].T
        if not scipy.sparse.issparse(transposed):
            return lambda sources: torch.from_numpy(self._rows[sources] @ transposed)
        transposed = transposed.tocsr()
        return lambda sources: torch.from_numpy((self._rows[sources] @ transposed).toarray())
