"""This module stores a stream of edges as CSR arrays, with memory in proportion to the nodes."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hubwarp._native import csr as native
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr, as_ids
from hubwarp.progress import progress
from hubwarp.runtime.host import thread_budget
from hubwarp.store.arrays import create_array, create_csr, row_blocks, write_rows


class _Edges(NamedTuple):
    """A block of edges. `weights` and `times` are empty if the edges have none."""

    sources: np.ndarray
    targets: np.ndarray
    weights: np.ndarray
    times: np.ndarray


class WeightClash(HubwarpError):
    """The error for an edge that is listed with different weights."""

    def __init__(self, source: int, target: int, *, directed: bool) -> None:
        self.ends = (source, target)
        self._directed = directed
        super().__init__(self.told_with(source, target))

    def told_with(self, source: object, target: object, fix: str = "merge them") -> str:
        """Returns the message, with these names for the two nodes."""
        other_fix = "" if self._directed else ", or set `directed` if the two ways differ"
        return (
            f"the edge from {source} to {target} is listed with different weights; {fix}{other_fix}"
        )


def build_csr(
    folder: Path,
    num_nodes: int,
    edges: Iterable[np.ndarray],
    weights: np.ndarray | None = None,
    *,
    directed: bool,
    repeats: str | None = None,
    times: np.ndarray | None = None,
) -> tuple[Csr, dict[str, int]]:
    """Stores the edges without loops or repeats, and in both directions unless `directed`.

    `edges` yields [2, n] blocks of ids below `num_nodes`, sources first. `weights` has a float32
    for each edge of all the blocks. In an undirected graph, b to a repeats a to b. `repeats` says
    how an edge's repeats make one weight: sum, mean, max or count. Of their `times`, the earliest
    is stored.

    Returns the `Csr`, and the numbers of loops and of repeats that were removed.
    """
    directions = (slice(None),) if directed else (slice(None), slice(None, None, -1))
    weighted = weights is not None and repeats is None
    threads = thread_budget()
    degree = np.zeros(num_nodes, np.int64)
    given = blocks = 0
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        spool = Path(scratch, "edges")
        with spool.open("wb") as file, progress("read edges", None, "edges") as advance:
            for block in edges:
                keep = block[0] != block[1]
                np.save(file, as_ids(block.compress(keep, axis=1)))
                for values in (weights, times):
                    np.save(file, [] if values is None else values[given:][: len(keep)][keep])
                given += len(keep)
                blocks += 1
                advance(len(keep))

        def spooled(task: str) -> Iterator[_Edges]:
            with spool.open("rb") as file, progress(task, blocks, "blocks") as advance:
                for _ in range(blocks):
                    ends, *values = (np.load(file) for _ in range(3))
                    yield from (_Edges(*ends[direction], *values) for direction in directions)
                    advance(1)

        # Counting starts only after reading, or the reader's threads would hold it up.
        for spooled_block in spooled("count edges"):
            native.count_ids(spooled_block.targets, degree, threads)
        loose = create_csr(Path(scratch), degree, weighted=weighted)
        cursor = loose.indptr[:-1].copy()
        for sources, targets, values, _ in spooled("group edges"):
            carried = values if weighted else None
            native.scatter_edges(
                sources, targets, carried, cursor, loose.indices, loose.weights, threads
            )
        del degree, cursor  # Memory peaks next, with both copies of the edges mapped.
        if repeats is None and times is None:
            spool.unlink()

        csr = create_csr(folder, loose.sort_rows(), weighted=weighted)
        csr.fill(loose, loose.indptr[:-1])
        _check_repeats_agree(csr, directed)
        if repeats is not None:
            csr = _with_merged_weights(
                csr, spooled("merge weights"), repeats, folder, Path(scratch)
            )
        if times is not None:
            _write_earliest(csr, spooled("store times"), folder)
    listed, distinct = (each.num_edges // len(directions) for each in (loose, csr))
    return csr, {"loops_removed": given - listed, "repeats_removed": listed - distinct}


def _with_merged_weights(
    csr: Csr, edges: Iterable[_Edges], how: str, folder: Path, scratch: Path
) -> Csr:
    totals, counts = create_array(scratch / "totals.npy", np.float64, (2, csr.num_edges))
    for block in edges:
        at = csr.positions(block.sources, block.targets)
        np.add.at(counts, at, 1.0)
        if how != "count":
            (np.maximum if how == "max" else np.add).at(totals, at, block.weights.astype(float))
    merged = counts if how == "count" else totals
    if how == "mean":
        merged /= counts
    if merged.max(initial=0) > np.finfo(np.float32).max:
        raise HubwarpError("a sum of weights is too large for float32; divide the weights")
    path = folder / "weights.npy"
    write_rows(path, merged.shape, (merged[rows] for rows in row_blocks(len(merged), 8)))
    return Csr(csr.indptr, csr.indices, np.load(path, mmap_mode="r"))


def _write_earliest(csr: Csr, edges: Iterable[_Edges], folder: Path) -> None:
    earliest = create_array(folder / "times.npy", np.float64, (csr.num_edges,))
    earliest[:] = np.inf
    for block in edges:
        np.minimum.at(earliest, csr.positions(block.sources, block.targets), block.times)


def _check_repeats_agree(csr: Csr, directed: bool) -> None:
    if csr.weights is None:
        return
    clash = np.isnan(csr.weights)
    if not clash.any():
        return
    edge = clash.argmax()
    target = np.searchsorted(csr.indptr, edge, side="right") - 1
    raise WeightClash(int(csr.indices[edge]), int(target), directed=directed)
