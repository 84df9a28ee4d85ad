"""The link baselines are rules that need no training, and are scored on all held-out links."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
import scipy.sparse
import torch
from sklearn.preprocessing import normalize
from torch import Tensor

from hubwarp.baselines import columns
from hubwarp.baselines.adamic_adar import AdamicAdar
from hubwarp.baselines.rules import ByTarget, Queries, Rule
from hubwarp.baselines.scores import Scores
from hubwarp.store.arrays import BLOCK_BYTES, row_blocks
from hubwarp.store.record import HELD_OUT
from hubwarp.store.store import GraphStore
from hubwarp.tasks.links import Links


def link_scores(store: GraphStore, task: Links) -> Iterator[Scores]:
    """Scores each baseline. On a weighted graph, validation decides whether a rule reads weights.

    Nodes of two types share neither neighbours nor features.
    """
    csr = store.csr
    best = partial(_best, task)
    yield best("constant", [ByTarget(np.zeros(store.meta.nodes))])
    popularity = [csr.in_degree(), csr.in_weight()] if store.meta.weighted else [csr.in_degree()]
    yield best("popularity", [ByTarget(each) for each in popularity])
    if not store.meta.relation.is_within_a_type:
        return
    weightings = (False, True) if store.meta.weighted else (False,)
    yield best("Adamic-Adar", [AdamicAdar(store, weighted=each) for each in weightings])
    if not store.meta.structural:
        scorer = FeatureSimilarity(store)
        yield Scores("feature similarity", *(task.score_by(split, scorer) for split in HELD_OUT))


def _best(task: Links, name: str, rules: Sequence[Rule]) -> Scores:
    def score(split: str, rule: Rule) -> float:
        if not task.ranks_all:
            pairs = (task.examples.pairs[split], task.negatives(split))
            return task.score_pairs(split, *map(rule.pairs, pairs))
        standings = rule.standings(Queries.of(task.examples, split))
        return float(task.source_scores(standings).mean())

    valid = [score("valid", rule) for rule in rules]
    return Scores(name, max(valid), score("test", rules[valid.index(max(valid))]))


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
