"""These baselines serve node classification and node regression on a static graph."""

from collections.abc import Iterator

import numpy as np
import scipy.sparse

from hubwarp.baselines import columns
from hubwarp.baselines.columns import SplitRows
from hubwarp.baselines.fitting import Estimate, Fitting
from hubwarp.baselines.propagation import propagated
from hubwarp.baselines.scores import Scores
from hubwarp.data.columns.structural import structural_features
from hubwarp.store.record import HELD_OUT
from hubwarp.store.store import GraphStore
from hubwarp.tasks.labelled import LabelledTask


class NodeBaselines:
    """Scores the constant guess, linear models, boosted trees and label propagation."""

    def __init__(self, store: GraphStore, task: LabelledTask) -> None:
        self._store = store
        self._nodes = task.rows_in
        self._fitting = Fitting(task, store.meta.examples, self._nodes["train"])

    def scores(self) -> Iterator[Scores]:
        store = self._store
        yield self._fitting.constant()
        own = {split: columns.features(store, nodes) for split, nodes in self._nodes.items()}
        if store.meta.structural:  # The graph's own features are the degree profiles.
            yield from self._learnt(" on structural features", own)
        else:
            yield from self._learnt("", own)
            yield from self._learnt(" on structural features", self._degree_profiles())
        averages = columns.averages(store)
        yield from self._learnt(" with neighbour means", self._with_graph(own, averages))
        yield self._fitting.best("label propagation", map(self._propagated, averages))

    def _degree_profiles(self) -> SplitRows:
        profiles = np.concatenate(list(structural_features(self._store.csr)))
        return {split: profiles[nodes] for split, nodes in self._nodes.items()}

    def _with_graph(self, own: SplitRows, averages: list[scipy.sparse.csr_array]) -> SplitRows:
        degrees = columns.degrees(self._store)
        rows = {}
        for split, nodes in self._nodes.items():
            means = [columns.neighbour_means(self._store, each, nodes) for each in averages]
            rows[split] = columns.side_by_side([own[split], *means, degrees[nodes]])
        return rows

    def _learnt(self, suffix: str, rows: SplitRows) -> Iterator[Scores]:
        fitting = self._fitting
        yield fitting.best(f"linear{suffix}", fitting.linear(columns.scaled(rows)))
        narrowed = columns.narrowing(rows["train"], fitting.targets)
        dense = {split: narrowed(each) for split, each in rows.items()}
        yield fitting.best(f"boosted trees{suffix}", fitting.trees(dense))

    def _propagated(self, average: scipy.sparse.csr_array) -> Estimate:
        fitting = self._fitting
        asked = np.concatenate([self._nodes[split] for split in HELD_OUT])
        found = propagated(average, self._nodes["train"], fitting.targets, asked, fitting.prior)
        parts = np.split(found, [len(self._nodes["valid"])])
        return dict(zip(HELD_OUT, parts, strict=True)).__getitem__
