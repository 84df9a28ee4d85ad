"""Hit rates on a trace of batches, also for policies that training does not offer.

A batch is looked up as a whole, as a GPU would do it, and only then changes a dynamic cache.
"""

from collections.abc import Iterable, Sequence

import numpy as np


class DynamicCache:
    """FIFO, or with `renews` LRU. Of one batch's rows, the later count as the newer."""

    def __init__(self, nodes: int, rows: int, *, renews: bool) -> None:
        self._rows, self._renews = rows, renews
        self._held = np.zeros(nodes, bool)
        self._queue = np.empty(0, np.int32)  # Oldest first.

    def read(self, inputs: np.ndarray) -> int:
        """Returns the hits."""
        hit = self._held[inputs]
        entering = inputs if self._renews else inputs[~hit]
        self._held[entering] = False
        queue = np.concatenate([self._queue[self._held[self._queue]], entering])
        leaving = max(0, len(queue) - self._rows)
        self._held[queue[:leaving]] = False
        self._queue = queue[leaving:]
        self._held[self._queue] = True
        return int(hit.sum())


def replay(
    trace: Iterable[np.ndarray],
    warm_up: int,
    nodes: int,
    rankings: dict[str, np.ndarray],
    sizes: Sequence[int],
) -> dict[tuple[str, int], float]:
    """The hit rate by policy and cached rows, over the batches after the first `warm_up`.

    Beside the static `rankings` come `fifo`, `lru` and `optimal`, the best static choice in
    hindsight.
    """
    caches = {
        (name, rows): DynamicCache(nodes, rows, renews=name == "lru")
        for name in ("fifo", "lru")
        for rows in sizes
    }
    reads, hits = np.zeros(nodes, np.int64), dict.fromkeys(caches, 0)
    for index, inputs in enumerate(trace):
        counted = index >= warm_up
        reads[inputs] += counted
        for key, cache in caches.items():
            hits[key] += counted * cache.read(inputs)
    for name, order in (rankings | {"optimal": np.argsort(-reads)}).items():
        hits |= {(name, rows): int(reads[order[:rows]].sum()) for rows in sizes}
    return {key: count / int(reads.sum()) for key, count in hits.items()}
