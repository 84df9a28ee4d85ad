"""The reorder stage renumbers the nodes, so that the most often read come first."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from hubwarp.graph.csr import Csr
from hubwarp.progress import log, progress
from hubwarp.result_versions import made_by
from hubwarp.runtime.threads import map_ahead
from hubwarp.store.arrays import create_csr, row_blocks, uneven_blocks, write_rows
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples
from hubwarp.store.identity import new_store, seal
from hubwarp.store.ids import NodeNames
from hubwarp.store.links import LinkExamples, write_links
from hubwarp.store.record import TRAIN
from hubwarp.store.sparse_table import SparseTable, write_sparse
from hubwarp.store.store import NODE_TIMES_FILE, GraphStore


def reorder(store_dir: Path, out: Path) -> None:
    """Copies a store with its nodes by descending out-degree; ties keep their order.

    On a graph of events only the training events count, so that later ones move no training node.
    """
    store = GraphStore(store_dir)
    old = store.csr
    order = _by_training_events(store) if old.events else _descending(old.out_degree())
    new_id = np.empty(old.num_nodes, np.int32)
    new_id[order] = np.arange(old.num_nodes, dtype=np.int32)

    with new_store(out) as folder:
        csr = create_csr(folder, old.in_degree()[order], weighted=store.meta.weighted)
        csr.fill(old, old.indptr[order], new_id)
        if old.events:
            _move_events(store, csr, order, new_id, folder)
        else:
            csr.sort_rows()
            _move_links(store, csr, order, new_id, folder)
        features = store.features
        if isinstance(features, SparseTable):
            write_sparse(folder, features.in_blocks(order))
        else:
            rows = _rows_in_order(features, order)
            write_rows(folder / "features.npy", features.shape, rows, features.dtype.str)
        names = store.names
        per_node: list[NodeNames | NodeExamples] = [
            names._replace(keys=None),
            NodeExamples.of(store),
        ]
        for by_node in map_ahead(lambda each: each.take(order), per_node):
            by_node.write(folder)
        if names.keys:
            names.keys.write(folder)
        if store.meta.typed and store.meta.typed.timed:
            np.save(folder / NODE_TIMES_FILE, store.node_times[order])
        changed = {"order": "out-degree", **made_by("reorder", after=store.meta)}
        seal(folder, store.meta.model_copy(update=changed))
    log.info("reordered %s nodes by descending out-degree", f"{old.num_nodes:,}")


def _move_links(
    store: GraphStore, csr: Csr, order: np.ndarray, new_id: np.ndarray, folder: Path
) -> None:
    """Writes a static store's held-out links, and its values of edges in the order of `csr`."""
    if store.meta.examples.are_pairs:
        pairs = LinkExamples(store).pairs
        write_links(folder, {name: new_id[each] for name, each in pairs.items()})
    for name in store.edge_arrays.keys() - {"weights"}:  # The weights have moved with `csr`.
        values = store.edge_arrays[name]
        moved = (values[store.csr.positions(*order[ends])] for ends in _edge_blocks(csr))
        write_rows(folder / f"{name}.npy", values.shape, moved, values.dtype.str)


def _move_events(
    store: GraphStore, csr: Csr, order: np.ndarray, new_id: np.ndarray, folder: Path
) -> None:
    """Writes the examples, and the events' values. Each row keeps the order of its events."""
    examples = EventExamples.of(store)
    examples._replace(ends=new_id[examples.ends]).write(folder)
    shifts = store.csr.indptr[order] - csr.indptr[:-1]

    def old_places(entry_bytes: int) -> Iterator[np.ndarray]:
        for rows in uneven_blocks(csr.indptr, 16 + entry_bytes):
            bounds = csr.indptr[rows.start : rows.stop + 1]
            yield np.arange(bounds[0], bounds[-1]) + shifts[rows].repeat(np.diff(bounds))

    for name, values in store.edge_arrays.items():
        moved = (values.take(places, axis=0) for places in old_places(values[:1].nbytes))
        write_rows(folder / f"{name}.npy", values.shape, moved, values.dtype.str)


def _by_training_events(store: GraphStore) -> np.ndarray:
    """Orders the nodes that training sees by their events, then those of validation, then all."""
    examples = EventExamples.of(store)
    arrays = store.edge_arrays
    trained, validated = (
        store.csr.in_degree_among(examples.reach(split, arrays["times"], arrays.get("splits")))
        for split in ("train", "valid")
    )
    validated[examples.ends[examples.rows_in("valid")]] = 1
    trains = NodeExamples.of(store).split == TRAIN
    return _descending(np.where(trains, 2 + trained, validated > 0))


def _descending(degree: np.ndarray) -> np.ndarray:
    """Returns the nodes by descending degree, with ties in their given order.

    Each key packs a degree above an id, since a plain sort is much faster than a stable `argsort`.
    """
    keys = (-degree << 31) + np.arange(len(degree))
    keys.sort()
    return keys & (2**31 - 1)


def _edge_blocks(csr: Csr) -> Iterator[np.ndarray]:
    for rows in uneven_blocks(csr.indptr, 64):
        bounds = csr.indptr[rows.start : rows.stop + 1]
        targets = np.repeat(np.arange(rows.start, rows.stop), np.diff(bounds))
        yield np.stack([csr.indices[bounds[0] : bounds[-1]], targets])


def _rows_in_order(features: np.ndarray, order: np.ndarray) -> Iterator[np.ndarray]:
    with progress("reorder features", len(order), "rows") as advance:
        blocks = row_blocks(len(order), features[0].nbytes)
        for rows in map_ahead(lambda block: features.take(order[block], axis=0), blocks):
            yield rows
            advance(len(rows))
