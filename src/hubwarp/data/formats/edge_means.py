"""This module makes node features for a graph that has features on its edges only."""

from collections.abc import Iterable, Iterator

import numpy as np

from hubwarp.data.raw import checked_nodes
from hubwarp.errors import HubwarpError
from hubwarp.progress import log, progress


def edge_means(
    edges: Iterable[np.ndarray], values: Iterator[np.ndarray], num_nodes: int
) -> np.ndarray:
    """Returns the mean features of each node's listed edges, as [nodes, width].

    An edge counts at both its ends, and a node without edges gets 0. Only the sums are held in
    memory.
    """
    sums = None
    counts = np.zeros(num_nodes, np.int64)
    with progress("average edge features", None, "edges") as advance, np.errstate(all="ignore"):
        for pairs, rows in _aligned_blocks(edges, values):
            if rows.dtype.kind not in "biuf" or not np.isfinite(rows).all():
                raise HubwarpError("an edge feature is not a finite number; replace it")
            sums = np.zeros((rows.shape[1], num_nodes)) if sums is None else sums
            columns = np.ascontiguousarray(rows.T, np.float64)
            for ends in checked_nodes(pairs, num_nodes, "the edges").astype(np.intp, order="C"):
                np.add.at(counts, ends, 1)
                for total, column in zip(sums, columns, strict=True):
                    np.add.at(total, ends, column)
            advance(len(rows))
    if sums is None:
        raise HubwarpError("there are no edges whose features could be averaged; add node features")
    log.info("a node's features are the means of its edges' %d", len(sums))
    sums /= np.maximum(counts, 1)
    return sums.T


def _aligned_blocks(
    edges: Iterable[np.ndarray], values: Iterator[np.ndarray]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields blocks of edges and of their features, cut so that each pair covers the same edges."""
    rows: np.ndarray | None = None
    for pairs in edges:
        while pairs.shape[1]:
            rows = rows if rows is not None and len(rows) else next(values, None)
            if rows is None:
                raise HubwarpError("some edges have no features; give a row for each edge")
            count = min(pairs.shape[1], len(rows))
            yield pairs[:, :count], rows[:count]
            pairs, rows = pairs[:, count:], rows[count:]
    if (rows is not None and len(rows)) or next(values, None) is not None:
        raise HubwarpError("there are more rows of edge features than edges; give one for each")
