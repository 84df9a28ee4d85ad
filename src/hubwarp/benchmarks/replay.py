"""This module replays a trace of batches for hit rates, even of policies that training lacks.

A batch is looked up as a whole, as a GPU would do it, and only then changes a dynamic cache.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice

import numpy as np

REFERENCES = ("fifo", "lru", "optimal")
"""`optimal` is the best static choice in hindsight."""


class DynamicCache:
    """A FIFO cache, or an LRU cache if it `renews`. A batch's later rows count as the newer."""

    def __init__(self, nodes: int, rows: int, *, renews: bool) -> None:
        self._rows = rows
        self._renews = renews
        self._held = np.zeros(nodes, bool)
        self._queue = np.empty(0, np.int32)  # The oldest row comes first.

    def read(self, inputs: np.ndarray) -> int:
        """Reads a batch's rows through the cache, and returns the number of hits."""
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
    batches_an_epoch: int,
    nodes: int,
    rankings: dict[str, np.ndarray],
    sizes: Sequence[int],
    references: Collection[str] = REFERENCES,
) -> dict[tuple[str, int], list[float]]:
    """Returns the overall hit rate and then each epoch's, by policy and number of cached rows.

    The trace's first epoch only warms the caches up.
    """
    caches = {
        (name, rows): DynamicCache(nodes, rows, renews=name == "lru")
        for name in ("fifo", "lru")
        for rows in sizes
        if name in references
    }
    hits: dict[tuple[str, int], list[int]] = {key: [] for key in caches}
    trace = iter(trace)
    epochs = []
    for first in trace:
        reads = np.zeros(nodes, np.int32)
        epoch_hits = dict.fromkeys(caches, 0)
        for inputs in chain([first], islice(trace, batches_an_epoch - 1)):
            reads[inputs] += 1
            for key, cache in caches.items():
                epoch_hits[key] += cache.read(inputs)
        read = np.flatnonzero(reads)
        epochs.append((read, reads[read]))
        for key, count in epoch_hits.items():
            hits[key].append(count)
    if "optimal" in references:
        reads = np.zeros(nodes, np.int64)
        for read, times in epochs[1:]:
            reads[read] += times
        rankings = rankings | {"optimal": np.argsort(-reads)}
    for name, order in rankings.items():
        place = np.argsort(order)
        for rows in sizes:
            hits[name, rows] = [times[place[read] < rows].sum() for read, times in epochs]
    totals = np.array([times.sum() for _, times in epochs[1:]])
    return {key: [sum(h[1:]) / totals.sum(), *(h[1:] / totals)] for key, h in hits.items()}
