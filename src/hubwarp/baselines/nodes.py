"""Baselines for classes and numbers on nodes.

All of them estimate a matrix of targets: each class's or label's probability, or the standardized
numbers.
"""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse
import torch
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from hubwarp.baselines.scores import Scores
from hubwarp.graph.sparse_table import SparseTable
from hubwarp.graph.store import HELD_OUT, GraphStore
from hubwarp.progress import log
from hubwarp.runtime.host import thread_budget
from hubwarp.sampling.draws import CpuSampler
from hubwarp.tasks.task import Task

_MOST_TRAINED, _MOST_NEIGHBOURS, _NODES_AT_ONCE = 20_000, 100, 1024
_PENALTIES = (0.1, 10, 1000)
_WIDEST_FOR_TREES, _MOST_TREES, _MOST_ROUNDS = 128, 1500, 200
_MOST_HOPS, _MOST_PROPAGATED, _MOST_VALUES, _SPREAD = 20, 2e10, 2**28, 0.9
_LEAST_CHANCE = 1e-6

Rows: TypeAlias = np.ndarray | scipy.sparse.csr_array
Estimate = Callable[[str], np.ndarray]
"""The targets of a held-out split's nodes."""


class NodeBaselines:
    """The constant guess, linear models, boosted trees and label propagation."""

    def __init__(self, store: GraphStore, task: Task) -> None:
        self._store, self._task, self._train = store, task, store.nodes_in("train")
        self._is_numbers = store.meta.measures is not None
        self._is_classes = not (self._is_numbers or store.multilabel)
        fitted = np.random.default_rng(0).permutation(self._train)[:_MOST_TRAINED]
        self._nodes = {"train": np.sort(fitted)} | {s: task.scored_nodes(s) for s in HELD_OUT}
        self._wanted = self._targets(self._nodes["train"])
        self._prior = np.ma.masked_invalid(self._wanted).mean(axis=0).filled(0)

    def scores(self) -> Iterator[Scores]:
        yield self._scores("constant", self._constant)
        rows = {split: self._features(nodes) for split, nodes in self._nodes.items()}
        own = " on structural features" * self._store.meta.structural
        for name in (own, " with neighbour means"):
            if name != own:
                rows = {s: _beside(rows[s], self._means(nodes)) for s, nodes in self._nodes.items()}
            yield self._linear(f"linear{name}", _scaled(rows))
            yield self._trees(f"boosted trees{name}", _narrowed(rows))
        if propagated := self._propagated():
            yield self._scores("label propagation", propagated)

    def _scores(self, name: str, estimate: Estimate) -> Scores:
        return Scores(name, *(self._score(split, estimate(split)) for split in HELD_OUT))

    def _score(self, split: str, estimate: np.ndarray) -> float:
        outputs = torch.from_numpy(estimate).float()
        if self._is_classes:
            outputs = outputs.clamp(min=_LEAST_CHANCE).log()
        elif not self._is_numbers:
            outputs = outputs.logit(_LEAST_CHANCE)
        return self._task.score(split, self._task.condense(outputs).numpy())

    def _targets(self, nodes: np.ndarray) -> np.ndarray:
        """NaN where a label is missing."""
        labels = self._task.batch(nodes, len(nodes)).fields["labels"]
        if self._is_classes:
            return (labels[:, None] == np.arange(self._task.width)).astype(np.float32)
        return labels if self._is_numbers else np.where(labels < 0, np.nan, labels)

    def _constant(self, split: str) -> np.ndarray:
        return np.tile(self._prior, (len(self._nodes[split]), 1))

    def _features(self, nodes: np.ndarray) -> Rows:
        if isinstance(features := self._store.features, SparseTable):
            return features.take(nodes).as_scipy()
        return features[nodes].astype(np.float32)

    def _means(self, nodes: np.ndarray) -> Rows:
        """Of the features of each node's neighbours, or of a sample of them."""
        sampler, parts = CpuSampler(self._store.csr, self._store.csr, thread_budget()), []
        for block in np.split(nodes, range(_NODES_AT_ONCE, len(nodes), _NODES_AT_ONCE)):
            draw = sampler.draw(block, [_MOST_NEIGHBOURS])
            edges, degree = draw.hops[0], draw.hops[0].in_degree()
            shares = np.repeat(1 / degree.clip(min=1), degree).astype(np.float32)
            shape = (len(block), len(draw.nodes))
            mean = scipy.sparse.csr_array((shares, edges.indices, edges.indptr), shape)
            parts.append(mean @ self._features(draw.nodes))
        return scipy.sparse.vstack(parts) if scipy.sparse.issparse(parts[0]) else np.vstack(parts)

    def _linear(self, name: str, rows: dict[str, Rows]) -> Scores:
        """With the penalty that validates best."""

        def with_penalty(penalty: float) -> Scores:
            model = Ridge(penalty) if self._is_numbers else LogisticRegression(C=1 / penalty)
            return self._scores(name, self._fitted(model, rows).__getitem__)

        best = max if self._task.metric.higher_is_better else min
        return best(map(with_penalty, _PENALTIES), key=lambda scores: scores.valid)

    def _trees(self, name: str, rows: dict[str, Rows]) -> Scores:
        rounds = int(np.clip(_MOST_TREES // self._task.width, 10, _MOST_ROUNDS))
        kind = HistGradientBoostingRegressor if self._is_numbers else HistGradientBoostingClassifier
        model = kind(
            learning_rate=min(0.3, 10 / rounds),
            max_iter=rounds,
            min_samples_leaf=int(np.clip(len(self._wanted) // 50, 1, 20)),
            l2_regularization=1,
            early_stopping=False,  # It would need two nodes of every class.
            random_state=0,
        )
        return self._scores(name, self._fitted(model, rows).__getitem__)

    def _fitted(self, model: Any, rows: dict[str, Rows]) -> dict[str, np.ndarray]:
        """It is fitted once for classes, and otherwise once for each column."""
        found = {split: self._constant(split) for split in HELD_OUT}
        columns = [self._wanted.argmax(axis=1)] if self._is_classes else self._wanted.T
        for index, wanted in enumerate(columns):
            if len(np.unique(wanted[known := np.flatnonzero(~np.isnan(wanted))])) < 2:
                continue
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                model.fit(rows["train"][known], wanted[known])
            for split, estimate in found.items():
                if self._is_classes:
                    estimate[:, model.classes_] = model.predict_proba(rows[split])
                elif self._is_numbers:
                    estimate[:, index] = model.predict(rows[split])
                else:
                    estimate[:, index] = model.predict_proba(rows[split])[:, 1]
        return found

    def _propagated(self) -> Estimate | None:
        """The training labels' mean, weighted by how often a node's random walks reach each."""
        csr, width = self._store.csr, 2 * self._task.width
        hops = min(_MOST_HOPS, int(_MOST_PROPAGATED / max(1, csr.num_edges * width)))
        if hops == 0 or csr.num_nodes * width > _MOST_VALUES:
            log.info("label propagation is left out: the graph is too large for so many classes")
            return None
        targets, given = self._targets(self._train), np.zeros((csr.num_nodes, width), np.float32)
        given[self._train] = np.hstack([np.nan_to_num(targets), ~np.isnan(targets)])
        adjacency, spread = csr.adjacency(), given
        scale = _SPREAD / csr.in_weight().clip(min=np.finfo(np.float32).tiny)[:, None]
        for _ in range(hops):
            spread = adjacency @ spread * scale + (1 - _SPREAD) * given

        def estimate(split: str) -> np.ndarray:
            totals, weights = np.hsplit(spread[self._nodes[split]], 2)
            return np.divide(totals, weights, out=self._constant(split), where=weights > 0)

        return estimate


def _beside(left: Rows, right: Rows) -> Rows:
    if scipy.sparse.issparse(left):
        return scipy.sparse.hstack([left, right], "csr")
    return np.hstack([left, right])


def _scaled(rows: dict[str, Rows]) -> dict[str, Rows]:
    """Standardizing would make sparse rows dense."""
    scaler = MaxAbsScaler() if scipy.sparse.issparse(rows["train"]) else StandardScaler()
    scaler.fit(rows["train"])
    return {split: scaler.transform(each) for split, each in rows.items()}


def _narrowed(rows: dict[str, Rows]) -> dict[str, Rows]:
    """Dense, and if they are wide, their leading components."""
    if (width := rows["train"].shape[1]) <= 2 * _WIDEST_FOR_TREES:
        return {
            s: each if isinstance(each, np.ndarray) else each.toarray() for s, each in rows.items()
        }
    count = min(_WIDEST_FOR_TREES, width, rows["train"].shape[0])
    with np.errstate(invalid="ignore", divide="ignore"):  # Constant rows have no variance.
        components = TruncatedSVD(count, random_state=0).fit(rows["train"])
    return {split: components.transform(each) for split, each in rows.items()}
