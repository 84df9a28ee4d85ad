"""A part holds all that its training nodes read within L hops, and nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hubwarp._native import csr as native
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr
from hubwarp.runtime.host import thread_budget
from hubwarp.store.arrays import map_array, map_csr, uneven_blocks
from hubwarp.store.store import GraphStore
from hubwarp.versioned import Fields, Made, Record


class PartSizes(Fields):
    """How many training nodes, nodes and edges a part holds."""

    train: int
    nodes: int
    edges: int


class PartitionRecord(Made):
    """A partition's `meta.json`. docs/formats.md explains the statistics."""

    store: str
    """The store's id."""
    method: str
    hops: int
    nodes: int
    edges: int
    parts: list[PartSizes]
    balance: float
    copies_per_vertex: float
    vertices_pruned: float
    edges_pruned: float
    shares_edges: bool = False
    """Whether the parts read the store's edges, as a lone part and the parts of a link task do."""
    content: str | None = None
    """A hash of the parts' arrays."""
    seconds: float


PARTITION = Record("hubwarp-partition", 3, "meta.json", PartitionRecord)


@dataclass(frozen=True)
class StoredPart:
    """One part of a store. It keeps the store's node ids, so it needs no features of its own."""

    train: np.ndarray
    nodes: np.ndarray
    csr: Csr
    """The graph that is sampled. A node whose in-edges are never sampled may have an empty row."""
    indptr: np.ndarray | None = None
    """The offsets of the pruned graph, if `csr` is the store's whole graph; otherwise None."""

    def pruned(self) -> Csr:
        """Returns the part's graph, without the in-edges that its sampling can never reach."""
        if self.indptr is None:
            return self.csr
        indices = np.empty(self.indptr[-1], np.int32)
        weighted = self.csr.weights is not None
        copy = Csr(self.indptr, indices, np.empty(len(indices), np.float32) if weighted else None)
        copy.fill(self.csr, self.csr.indptr[:-1])
        return copy

    def out_degree(self) -> np.ndarray:
        """Returns the out-degrees of the `pruned` graph, without building that graph."""
        if self.indptr is None:
            return self.csr.out_degree()
        counts = np.zeros(self.csr.num_nodes, np.int64)
        lengths = np.diff(self.indptr)
        for rows in uneven_blocks(self.indptr, self.csr.indices.itemsize):
            sources = self.csr.copied(self.csr.indptr[rows], lengths[rows]).indices
            native.count_ids(sources, counts, thread_budget())
        return counts


def prune(csr: Csr, train: np.ndarray, hops: int) -> tuple[np.ndarray, np.ndarray]:
    """Returns the nodes that a part holds, and the length of every row of the part's graph.

    Nodes at depth `hops` are only read, so they keep no in-edges. The part's other nodes keep all
    their in-edges, in order.
    """
    depth = csr.depths(train, hops)
    expanded = (depth >= 0) & (depth < hops)
    return np.flatnonzero(depth >= 0).astype(np.int32), np.where(expanded, csr.in_degree(), 0)


def part_of(csr: Csr, train: np.ndarray, hops: int) -> StoredPart:
    """Builds the part of these training nodes in memory, without edge weights."""
    nodes, lengths = prune(csr, train, hops)
    return StoredPart(train, nodes, csr.copied(csr.indptr[:-1], lengths))


def part_folder(partition_dir: Path, index: int) -> Path:
    return partition_dir / f"part-{index}"


def open_part(partition_dir: Path, index: int, store: GraphStore) -> StoredPart:
    meta = PARTITION.read(partition_dir)
    if meta.store != store.id:
        raise HubwarpError(f"{partition_dir} was made from another store; partition this store")
    sizes = meta.parts[index]
    folder = part_folder(partition_dir, index)
    train = map_array(folder / "train.npy", np.int32, (sizes.train,))
    nodes = map_array(folder / "nodes.npy", np.int32, (sizes.nodes,))
    if meta.shares_edges:
        indptr = map_array(folder / "indptr.npy", np.int64, (meta.nodes + 1,))
        return StoredPart(train, nodes, store.history("train"), indptr)
    csr = map_csr(folder, meta.nodes, sizes.edges, weighted=store.meta.weighted)
    return StoredPart(train, nodes, csr)


def statistics_of(csr: Csr, parts: Sequence[PartSizes]) -> dict[str, Any]:
    """Returns a partition's statistics, named as in its record and the benchmarks' tables."""
    train = [part.train for part in parts]
    nodes, edges = sum(part.nodes for part in parts), sum(part.edges for part in parts)
    return {
        "balance": max(train) * len(parts) / sum(train) if sum(train) else 1.0,
        "copies_per_vertex": nodes / csr.num_nodes,
        "vertices_pruned": 1 - nodes / (len(parts) * csr.num_nodes),
        "edges_pruned": 1 - edges / (len(parts) * csr.num_edges) if csr.num_edges else 0.0,
    }
