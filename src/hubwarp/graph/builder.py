"""Turning a stream of edges into stored CSR arrays, with memory in proportion to the nodes."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hubwarp._native import csr as native
from hubwarp.errors import HubwarpError
from hubwarp.graph.arrays import create_csr
from hubwarp.graph.csr import Csr, as_ids
from hubwarp.progress import progress
from hubwarp.runtime.host import thread_budget


class WeightClash(HubwarpError):
    """An edge that is listed with different weights."""

    def __init__(self, source: int, target: int, *, directed: bool) -> None:
        self.ends, self._directed = (source, target), directed
        super().__init__(self.told_with(source, target))

    def told_with(self, source: object, target: object) -> str:
        """The message, with these names for the two nodes."""
        other_fix = "" if self._directed else ", or set `directed` if the two ways differ"
        return (
            f"the edge from {source} to {target} is listed with different weights; merge "
            f"them{other_fix}"
        )


def build_csr(
    folder: Path,
    num_nodes: int,
    edges: Iterable[np.ndarray],
    weights: np.ndarray | None = None,
    *,
    directed: bool,
) -> tuple[Csr, dict[str, int]]:
    """Stores the edges without loops or repeats, and in both directions unless `directed`.

    `edges` yields [2, n] blocks of ids below `num_nodes`, sources first; `weights` has a float32
    for each edge of them all. Also returns how many of the given edges were dropped; in an
    undirected graph, b to a repeats a to b.
    """
    directions = (slice(None),) if directed else (slice(None), slice(None, None, -1))
    weighted, threads = weights is not None, thread_budget()
    degree = np.zeros(num_nodes, np.int64)
    given = blocks = 0
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        spool = Path(scratch, "edges")
        with spool.open("wb") as file, progress("read edges", None, "edges") as advance:
            for block in edges:
                keep = block[0] != block[1]
                np.save(file, kept := as_ids(block[:, keep]))
                if weights is not None:
                    np.save(file, weights[given : given + len(keep)][keep])
                for direction in directions:
                    native.count_ids(kept[direction][1], degree, threads)
                given += len(keep)
                blocks += 1
                advance(len(keep))

        loose = create_csr(Path(scratch), degree, weighted=weighted)
        cursor = loose.indptr[:-1].copy()
        with spool.open("rb") as file, progress("group edges", blocks, "blocks") as advance:
            for _ in range(blocks):
                kept, values = np.load(file), np.load(file) if weighted else None
                for direction in directions:
                    sources, targets = kept[direction]
                    native.scatter_edges(
                        sources, targets, values, cursor, loose.indices, loose.weights, threads
                    )
                advance(1)
        spool.unlink()

        csr = create_csr(folder, loose.sort_rows(), weighted=weighted)
        csr.fill(loose, loose.indptr[:-1])
    _check_repeats_agree(csr, directed)
    listed, distinct = (each.num_edges // len(directions) for each in (loose, csr))
    return csr, {"loops_removed": given - listed, "repeats_removed": listed - distinct}


def _check_repeats_agree(csr: Csr, directed: bool) -> None:
    if csr.weights is None or not (clash := np.isnan(csr.weights)).any():
        return
    edge = clash.argmax()
    target = np.searchsorted(csr.indptr, edge, side="right") - 1
    raise WeightClash(int(csr.indices[edge]), int(target), directed=directed)
