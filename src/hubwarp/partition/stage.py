"""The partition stage divides a store's training nodes, and writes each part to a folder."""

import time
from pathlib import Path

import numpy as np

from hubwarp.errors import HubwarpError, suggest
from hubwarp.folders import new_folder
from hubwarp.graph.csr import Csr, offsets
from hubwarp.hashing import hash_files
from hubwarp.partition.assign import METHODS, assign, resolve
from hubwarp.partition.parts import (
    PARTITION,
    PartitionRecord,
    PartSizes,
    part_folder,
    prune,
    statistics_of,
)
from hubwarp.plugins import Plugin
from hubwarp.progress import log
from hubwarp.result_versions import made_by
from hubwarp.store.arrays import create_csr
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore


def partition(store_dir: Path, out: Path, parts: int, hops: int, method: str) -> None:
    if method not in METHODS and not Plugin.named(method):
        raise HubwarpError(f"'{method}' is not a partition method; {suggest(method, METHODS)}")
    began = time.perf_counter()
    store = GraphStore(store_dir)
    csr = store.history("train")
    all_train = NodeExamples.of(store).nodes_in("train")
    sizes = []
    divided = _as_in_training(store, all_train) if store.meta.events and parts > 1 else csr
    if store.meta.typed:  # Only the entities own examples, so only they must be divided evenly.
        all_train = all_train[store.node_types[all_train] == store.meta.typed.entity]
    method = resolve(method, divided, len(all_train), parts, hops)
    # A link's other end is one hop away, and its negatives are anywhere.
    if store.meta.examples.have_two_ends:
        reach = hops + 1
        shares_edges = True
    else:
        reach = hops
        shares_edges = parts == 1 or store.meta.events is not None
    with new_folder(out, PARTITION) as folder:
        for index, train in enumerate(assign(divided, all_train, parts, hops, method)):
            nodes, lengths = prune(csr, train, reach)
            here = part_folder(folder, index)
            here.mkdir()
            np.save(here / "train.npy", train)
            np.save(here / "nodes.npy", nodes)
            if shares_edges:
                np.save(here / "indptr.npy", offsets(lengths))
            else:
                create_csr(here, lengths, weighted=store.meta.weighted).fill(csr, csr.indptr[:-1])
            sizes.append(PartSizes(train=len(train), nodes=len(nodes), edges=int(lengths.sum())))
            log.info("part %d: %s", index, ", ".join(f"{n:,} {k}" for k, n in sizes[-1]))
        if own := Plugin.named(method):
            own.check_unchanged()
        meta = PartitionRecord(
            store=store.id,
            method=method,
            hops=hops,
            nodes=csr.num_nodes,
            edges=csr.num_edges,
            parts=sizes,
            **statistics_of(csr, sizes),
            shares_edges=shares_edges,
            content=hash_files(folder, folder.glob("*/*.npy")),
            seconds=time.perf_counter() - began,
            **made_by("partition"),
        )
        PARTITION.write(folder, meta)
    copies = meta.copies_per_vertex
    log.info("%s made %d parts of %d hops, %.2f copies a node", method, parts, hops, copies)


def _as_in_training(store: GraphStore, train: np.ndarray) -> Csr:
    """Returns the events and nodes that training sees, so that no later one moves an example."""
    arrays = store.edge_arrays
    seen = EventExamples.of(store).reach("train", arrays["times"], arrays.get("splits"))
    csr = Csr(store.csr.indptr, store.csr.indices).only(seen)
    return Csr(csr.indptr[: train.max() + 2], csr.indices)
