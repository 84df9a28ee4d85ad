"""Turning a stream of edges into stored CSR arrays, with memory in proportion to the nodes."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from hubwarp._native import csr as native
from hubwarp.graph.arrays import create_array, create_csr
from hubwarp.graph.csr import Csr, as_ids, offsets
from hubwarp.progress import progress


def build_csr(
    folder: Path, num_nodes: int, edges: Iterable[np.ndarray], *, directed: bool
) -> tuple[Csr, dict[str, int]]:
    """Stores the edges without loops or repeats, and in both directions unless `directed`.

    `edges` yields [2, n] blocks of ids below `num_nodes`, sources first. Also returns how many
    of the given edges were dropped; in an undirected graph, b to a repeats a to b.
    """
    directions = (slice(None),) if directed else (slice(None), slice(None, None, -1))
    degree = np.zeros(num_nodes, np.int64)
    loops, blocks = 0, 0
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        spool = Path(scratch, "edges")
        with spool.open("wb") as file, progress("read edges", None, "edges") as advance:
            for block in edges:
                kept = as_ids(block[:, block[0] != block[1]])
                for direction in directions:
                    native.count_ids(kept[direction][1], degree)
                np.save(file, kept)
                loops += block.shape[1] - kept.shape[1]
                blocks += 1
                advance(block.shape[1])

        indptr = offsets(degree)
        loose = Csr(indptr, create_array(Path(scratch, "loose.npy"), np.int32, (indptr[-1],)))
        cursor = indptr[:-1].copy()
        with spool.open("rb") as file, progress("group edges", blocks, "blocks") as advance:
            for _ in range(blocks):
                kept = np.load(file)
                for direction in directions:
                    native.scatter_edges(*kept[direction], cursor, loose.indices)
                advance(1)
        spool.unlink()

        csr = create_csr(folder, loose.sort_rows())
        csr.fill(loose.indices, indptr[:-1], None)
    repeats = (loose.num_edges - csr.num_edges) // len(directions)
    return csr, {"loops_removed": loops, "repeats_removed": repeats}
