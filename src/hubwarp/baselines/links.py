"""Baselines for links: rules that need no training."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from hubwarp.baselines.scores import Scores
from hubwarp.graph.arrays import uneven_blocks
from hubwarp.graph.csr import offsets
from hubwarp.graph.store import HELD_OUT, GraphStore
from hubwarp.tasks.links import Links
from hubwarp.tasks.scorers import Scorer

_BLOCK_BYTES = 32 * 2**20


def link_scores(store: GraphStore, task: Links, most_sources: int) -> Iterator[Scores]:
    """The two sides of a bipartite graph have no common neighbours, so it gets no Adamic-Adar."""
    scorers: dict[str, Scorer] = {
        "constant": ByTarget(np.zeros(store.meta.nodes)),
        "popularity": ByTarget(store.csr.in_degree()),
    }
    if store.sides is None:
        scorers["Adamic-Adar"] = AdamicAdar(store)
    for name, scorer in scorers.items():
        yield Scores(name, *(task.score_by(split, scorer, most_sources) for split in HELD_OUT))


class ByTarget:
    """A `Scorer` that gives each target a score of its own, whatever the source."""

    block_bytes = _BLOCK_BYTES

    def __init__(self, scores: np.ndarray) -> None:
        self._scores = scores.astype(np.float32)

    def pairs(self, pairs: np.ndarray) -> np.ndarray:
        return self._scores[pairs[:, 1]]

    def against(self, targets: np.ndarray) -> Callable[[np.ndarray], Tensor]:
        row = torch.from_numpy(self._scores[targets])
        return lambda sources: row.repeat(len(sources), 1)


class AdamicAdar:
    """A `Scorer`: the sum over the common neighbours of 1 / log(degree), ignoring direction."""

    block_bytes = _BLOCK_BYTES

    def __init__(self, store: GraphStore) -> None:
        linked = store.csr.adjacency()
        linked.data[:] = 1
        self._linked = linked.maximum(linked.T).tocsr() if store.meta.directed else linked
        self._degree = np.diff(self._linked.indptr)
        self._weights = 1 / np.log(self._degree.clip(min=2))

    def pairs(self, pairs: np.ndarray) -> np.ndarray:
        scores = np.empty(len(pairs), np.float32)
        for block in uneven_blocks(offsets(self._degree[pairs].sum(axis=1)), 16):
            sources, targets = (self._linked[ends] for ends in pairs[block].T)
            scores[block] = sources.multiply(targets) @ self._weights
        return scores

    def against(self, targets: np.ndarray) -> Callable[[np.ndarray], Tensor]:
        reached = (scipy.sparse.diags_array(self._weights) @ self._linked[targets].T).tocsr()
        return lambda sources: torch.from_numpy((self._linked[sources] @ reached).toarray()).float()
