"""This module stores events as CSR arrays, each event in the rows of both its ends."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr
from hubwarp.store.arrays import map_csr, row_blocks, write_rows
from hubwarp.store.record import EDGE_ARRAYS

MAX_EVENTS = 2**30 - 1


def build_events(
    folder: Path, nodes: int, ends: np.ndarray, values: Mapping[str, np.ndarray], directions: int
) -> Csr:
    """Writes the events, whose `ends` are [events, 2] in the order of their times.

    `values` holds `EDGE_ARRAYS` with a row for each event. With two `directions`, a row lists the
    events that it is the target of before those that it is the source of.
    """
    count = len(ends)
    if count > MAX_EVENTS:
        raise HubwarpError(f"{count:,} events are too many; the limit is {MAX_EVENTS:,}")
    # Each entry has a number that holds its event and its relation, and sorts as its row must.
    rows = ends[:, ::-1].T if directions == 2 else ends[:, ::-1]
    entries = Csr.of_edges(np.arange(2 * count, dtype=np.int32), rows.ravel(), nodes)

    def blocks(row_bytes: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each entry's event, and whether it lies in the row of the event's source."""
        for block in row_blocks(2 * count, 16 + row_bytes):
            numbers = entries.indices[block]
            if directions == 2:
                is_reverse = numbers >= count
                yield np.where(is_reverse, numbers - count, numbers), is_reverse
            else:
                yield numbers >> 1, numbers & 1

    np.save(folder / "indptr.npy", entries.indptr)
    flat = ends.ravel()
    others = (flat[2 * events + is_reverse] for events, is_reverse in blocks(4))
    write_rows(folder / "indices.npy", (2 * count,), others, "<i4")
    if directions == 2:
        relations = (is_reverse for _, is_reverse in blocks(1))
        write_rows(folder / "relations.npy", (2 * count,), relations, "|i1")
    for name, each in values.items():
        taken = (each.take(events, axis=0) for events, _ in blocks(each[:1].nbytes))
        dtype = np.dtype(EDGE_ARRAYS[name]).str
        write_rows(folder / f"{name}.npy", (2 * count, *each.shape[1:]), taken, dtype)
    return map_csr(folder, nodes, 2 * count, weighted=False)
