"""This module reads a graph from one `.npz` file of plain arrays or sparse matrices."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from hubwarp.data.formats.archives import NpzArchive, NpzArray
from hubwarp.data.formats.npz_names import IDS, read_classes, read_ids
from hubwarp.data.formats.npz_sparse import find_sparse
from hubwarp.data.formats.npz_splits import read_splits
from hubwarp.data.raw import FeatureBlock, RawGraph, dense_blocks
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import MAX_NODES
from hubwarp.progress import log
from hubwarp.runtime.host import total_ram

_EDGES = ("edge_index", "edges")
_FEATURES = ("x", "features", "node_features", "X", "feat", "feats", "node_feat", "attr_matrix")
_LABELS = ("y", "labels", "node_labels", "Y", "label", "node_label")
_LEAST_BYTES_A_NODE = 32


class _Edges(NamedTuple):
    blocks: Iterable[np.ndarray]
    weights: np.ndarray | None
    nodes: int | None


class _Features(NamedTuple):
    blocks: Iterable[FeatureBlock] | None = None
    rows: int | None = None
    width: int = 0


def read_npz(archive: NpzArchive, fold: int, *, with_splits: bool) -> RawGraph:
    edges = _edges(archive)
    features = _features(archive)
    labels = _labels(archive)
    sizes = {
        "rows of features": features.rows,
        "labels": None if labels is None else len(labels),
        "rows in the adjacency matrix": edges.nodes,
    }
    nodes = _count_nodes(archive, {what: size for what, size in sizes.items() if size is not None})
    raw = RawGraph(edges.blocks, features.blocks, features.width, labels, nodes=nodes)
    raw.weights = edges.weights
    raw.splits = read_splits(archive, nodes, fold) if with_splits else None
    if raw.splits is None and fold > 0:
        raise HubwarpError(f"`fold` is {fold}, but no masks are read; remove it")
    raw.ids = read_ids(archive, raw)
    raw.classes = read_classes(archive, labels)
    if raw.features is None:
        _refuse_stray_features(archive, nodes)
    if archive.unused:
        log.info("arrays that are not used: %s", ", ".join(archive.unused))
    return raw


def edge_blocks(edges: NpzArray) -> Iterator[np.ndarray]:
    """Yields [2, n] blocks from [2, edges] or [edges, 2]. Where both fit, the name decides."""
    if 2 not in edges.shape:
        raise HubwarpError(f"'{edges.name}' has shape {edges.shape}; use [2, edges] or [edges, 2]")
    in_columns = edges.name == "edge_index" if edges.shape == (2, 2) else edges.shape[0] == 2
    return (block.T for block in edges.blocks(1 if in_columns else 0))


def _edges(archive: NpzArchive) -> _Edges:
    matrix = None if archive.has(*_EDGES) else find_sparse(archive, "adj_", "adj_matrix.", "")
    if matrix:
        if matrix.shape[0] != matrix.shape[1]:
            raise HubwarpError(f"the adjacency matrix has shape {matrix.shape}; make it square")
        return _Edges(matrix.positions(), matrix.weights(), matrix.shape[0])
    pairs = archive.require(*_EDGES, "adj_indptr", ndim=2)
    blocks = edge_blocks(pairs)
    weights = archive.find("edge_weight", "edge_weights")
    count = pairs.size // 2
    if weights and weights.shape != (count,):
        raise HubwarpError(f"'{weights.name}' has shape {weights.shape}, but needs ({count},)")
    return _Edges(blocks, weights.read() if weights else None, None)


def _features(archive: NpzArchive) -> _Features:
    if archive.has(*_FEATURES):
        array = archive.require(*_FEATURES, ndim=2)
        return _Features(array.blocks(0), array.shape[0], array.shape[1])
    if matrix := find_sparse(archive, "attr_", "attr_matrix."):
        return _Features(matrix.rows(), *matrix.shape)
    return _Features()


def _labels(archive: NpzArchive) -> np.ndarray | None:
    if archive.has(*_LABELS):
        return archive.require(*_LABELS).read()
    matrix = find_sparse(archive, "labels_")
    if matrix is None:
        return None
    if 16 * matrix.shape[0] * matrix.shape[1] > total_ram():
        raise HubwarpError(f"labels of shape {matrix.shape} do not fit in memory; use fewer tasks")
    return np.concatenate(list(dense_blocks(matrix.rows())))


def _count_nodes(archive: NpzArchive, sizes: dict[str, int]) -> int:
    if len(set(sizes.values())) > 1:
        counts = " but ".join(f"{size} {what}" for what, size in sizes.items())
        raise HubwarpError(f"there are {counts}; give one of each for every node")
    nodes = next(iter(sizes.values())) if sizes else _stated_nodes(archive)
    if not 0 < nodes < MAX_NODES:
        raise HubwarpError(f"the graph has {nodes:,} nodes; it must have 1 to {MAX_NODES - 1:,}")
    if _LEAST_BYTES_A_NODE * nodes > total_ram():
        raise HubwarpError(f"{nodes:,} nodes do not fit in memory; use a larger machine")
    return nodes


def _stated_nodes(archive: NpzArchive) -> int:
    if archive.has(*IDS) and not archive.has("num_nodes"):
        return archive.require(*IDS).shape[0]
    stated = archive.find("num_nodes")
    if stated is None or stated.size != 1 or stated.dtype.kind not in "iu":
        raise HubwarpError(
            "nothing tells how many nodes there are; save x, y, ids, or a whole number num_nodes"
        )
    return stated.read().item()


def _refuse_stray_features(archive: NpzArchive, nodes: int) -> None:
    """Refuses an unused array that looks like features, which structural ones must not replace."""
    for name in archive.unused:
        shape: tuple[int, ...] = ()
        with suppress(HubwarpError):
            shape = NpzArray(archive, name).shape
        if len(shape) == 2 and shape[0] == nodes and "mask" not in name:
            raise HubwarpError(
                f"there is no array named x, but '{name}' looks like features; save it as x, or "
                "leave it out to get structural features"
            )
