"""This module judges by a random ranking's score whether a link metric can tell models apart."""

from functools import cache

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.store.links import LinkExamples
from hubwarp.store.record import HELD_OUT
from hubwarp.tasks.task import Metric

_ROOMY_CHANCE = 0.5
"""A random ranking may score at most this under a default metric or an advised cut-off."""
_USELESS_CHANCE = 0.95
_ADVISED_CUT_OFFS = (100, 50, 20, 10, 5, 3, 2, 1)


class Chance:
    """Judges the metrics with a cut-off, which give every model 1 if too few items are ranked.

    `name` is the data set's. `negatives` is the number of negatives that each held-out link gets
    for `hits@K`.
    """

    def __init__(self, name: str, links: LinkExamples, negatives: int) -> None:
        self._name = name
        self._links = links
        self._negatives = negatives
        self._candidate_counts = cache(self._count_candidates)

    def as_default(self, metric: Metric) -> Metric:
        """Returns the metric, or one that weighs the order too if a random ranking scores high."""
        if metric.kind not in ("recall", "hits") or self._score(metric) <= _ROOMY_CHANCE:
            return metric
        return Metric(f"ndcg@{metric.cut_off}" if metric.kind == "recall" else "roc_auc")

    def check(self, metric: Metric) -> None:
        """Refuses a metric under which all models would score alike, or nearly so."""
        name = self._name
        for split in HELD_OUT if metric.kind in ("recall", "ndcg") else ():
            wanted = self._links.by_source(split).in_degree_of(self._links.sources_in(split))
            if (self._candidate_counts(split) <= wanted).all():
                raise HubwarpError(
                    f"{metric.name} cannot tell models apart on {name}: each source of the {split} "
                    "split has a link to every candidate; give only the edges that are links"
                )
        if metric.kind not in ("recall", "hits") or self._score(metric) <= _USELESS_CHANCE:
            return
        if metric.kind == "hits":
            cause = f"a held-out split has only {self._fewest_negatives():,} negatives"
        else:
            most = max(self._candidate_counts(split).max() for split in HELD_OUT)
            cause = f"a source has at most {most:,} candidates"
        lower = (Metric(f"{metric.kind}@{cut_off}") for cut_off in _ADVISED_CUT_OFFS)
        advised = next((each.name for each in lower if self._score(each) <= _ROOMY_CHANCE), "auto")
        raise HubwarpError(
            f"{metric.name} cannot tell models apart on {name}: {cause}, so a random ranking "
            f"scores {self._score(metric):.2f}; set train.metric to {advised}"
        )

    def _score(self, metric: Metric) -> float:
        """Returns a random ranking's expected recall@K or hits@K, on the easier held-out split."""
        if metric.kind == "hits":
            return min(1, metric.cut_off / (self._fewest_negatives() + 1))
        shares = (metric.cut_off / self._candidate_counts(split) for split in HELD_OUT)
        return max(float(each.clip(max=1).mean()) for each in shares)

    def _fewest_negatives(self) -> int:
        drawn = (self._links.negatives(split, self._negatives) for split in HELD_OUT)
        return min(int(np.count_nonzero(np.not_equal(*pairs.T))) for pairs in drawn)

    def _count_candidates(self, split: str) -> np.ndarray:
        """Counts the candidates that are ranked for each source of the split."""
        candidates = self._links.candidates_in(split)
        sources = self._links.sources_in(split)
        counts = np.full(len(sources), len(candidates.nodes))
        if candidates.include_sources:
            counts -= 1  # A source is no candidate of its own.
        for earlier in self._links.known_before(split):
            counts -= self._links.by_source(earlier).in_degree_of(sources)
        return counts.clip(min=1)
