"""This module reads a graph from one `.npz` file of plain arrays or sparse matrices."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

import numpy as np

from hubwarp.config.sources import NpzSource
from hubwarp.data.formats.archives import NpzArchive, NpzArray
from hubwarp.data.formats.npz_sparse import find_sparse
from hubwarp.data.formats.npz_splits import read_splits
from hubwarp.data.formats.reading import ReadRequest
from hubwarp.data.raw import RawGraph, checked_user_ids, dense_blocks
from hubwarp.errors import HubwarpError
from hubwarp.files import user_path
from hubwarp.graph.csr import MAX_NODES
from hubwarp.progress import log
from hubwarp.runtime.host import total_ram

_EDGES = ("edge_index", "edges")
_FEATURES = ("x", "features", "node_features", "X", "feat", "feats", "node_feat", "attr_matrix")
_LABELS = ("y", "labels", "node_labels", "Y", "label", "node_label")
_IDS = ("ids", "node_ids", "node_names", "idx_to_node")
_CLASSES = ("class_names", "idx_to_class")
_LEAST_BYTES_A_NODE = 32


def read(source: NpzSource, request: ReadRequest) -> RawGraph:
    archive = request.stack.enter_context(NpzArchive(user_path(source.path)))
    fold = 0 if request.trained else source.fold
    return read_npz(archive, fold, with_splits=request.own_split and request.task != "links")


def read_npz(archive: NpzArchive, fold: int, *, with_splits: bool) -> RawGraph:
    matrix = None if archive.has(*_EDGES) else find_sparse(archive, "adj_", "adj_matrix.", "")
    if matrix and matrix.shape[0] != matrix.shape[1]:
        raise HubwarpError(f"the adjacency matrix has shape {matrix.shape}; make it square")
    edges = matrix or archive.require(*_EDGES, "adj_indptr")
    features = archive.find(*_FEATURES, ndim=2) or find_sparse(archive, "attr_", "attr_matrix.")
    raw = RawGraph(edges.pairs(), None, 0, _labels(archive))
    raw.weights = _weights(archive, edges) if isinstance(edges, NpzArray) else edges.weights()
    counted = {"rows of features": features, "labels": raw.labels}
    counted["rows in the adjacency matrix"] = matrix
    sizes = {what: each.shape[0] for what, each in counted.items() if each is not None}
    raw.nodes = _count_nodes(archive, sizes)

    raw.splits = read_splits(archive, raw.nodes, fold) if with_splits else None
    if raw.splits is None and fold > 0:
        raise HubwarpError(f"`fold` is {fold}, but no masks are read", "remove `fold`")
    with _optional(archive, _IDS, "the nodes go by their row numbers, not their ids"):
        if ids := archive.find(*_IDS):
            raw.ids = checked_user_ids(replace(raw, ids=_names(ids)))
    with _optional(archive, _CLASSES, "the classes go by their numbers, not their names"):
        raw.classes = _classes(archive, raw.labels)
    if features:
        raw.features = features.blocks()
        raw.width = features.shape[1]
    else:
        _refuse_stray_features(archive, raw.nodes)
    if archive.unused:
        log.info("arrays that are not used: %s", ", ".join(archive.unused))
    return raw


def _weights(archive: NpzArchive, edges: NpzArray) -> np.ndarray | None:
    weights = archive.find("edge_weight", "edge_weights")
    count = edges.size // 2
    if weights and weights.shape != (count,):
        raise HubwarpError(f"'{weights.name}' has shape {weights.shape}, but needs ({count},)")
    return weights.read() if weights else None


def _labels(archive: NpzArchive) -> np.ndarray | None:
    if archive.has(*_LABELS):
        return archive.require(*_LABELS).read()
    matrix = find_sparse(archive, "labels_")
    if matrix is None:
        return None
    if 16 * matrix.shape[0] * matrix.shape[1] > total_ram():
        raise HubwarpError(f"labels of shape {matrix.shape} do not fit in memory; use fewer tasks")
    return np.concatenate(list(dense_blocks(matrix.blocks())))


def _count_nodes(archive: NpzArchive, sizes: dict[str, int]) -> int:
    if len(set(sizes.values())) > 1:
        counts = " but ".join(f"{size} {what}" for what, size in sizes.items())
        raise HubwarpError(f"there are {counts}; give one of each for every node")
    nodes = max(sizes.values()) if sizes else _stated_nodes(archive)
    if not 0 < nodes < MAX_NODES:
        raise HubwarpError(f"the graph has {nodes:,} nodes; it must have 1 to {MAX_NODES - 1:,}")
    if _LEAST_BYTES_A_NODE * nodes > total_ram():
        raise HubwarpError(f"{nodes:,} nodes do not fit in memory; use a larger machine")
    return nodes


def _stated_nodes(archive: NpzArchive) -> int:
    stated = archive.find("num_nodes")
    if stated is None and archive.has(*_IDS):
        return archive.require(*_IDS).shape[0]
    if stated is None or stated.size != 1 or stated.dtype.kind not in "iu":
        raise HubwarpError(
            "nothing tells how many nodes there are; save x, y, ids, or a whole number num_nodes"
        )
    return stated.read().item()


@contextmanager
def _optional(archive: NpzArchive, names: Sequence[str], consequence: str) -> Iterator[None]:
    """Turns an error about the named arrays into a warning, unless the file is damaged.

    Public files often hold ids and class names as pickled objects, and a graph can do without them.
    """
    try:
        yield
    except HubwarpError as error:
        archive.verify(*names)
        log.warning("%s: %s", consequence, error)


def _classes(archive: NpzArchive, labels: np.ndarray | None) -> list[str] | None:
    """Returns the names of numeric classes, if the file has any. Text labels name themselves."""
    if labels is None or labels.dtype.kind not in "biuf" or not archive.has(*_CLASSES):
        return None
    array = archive.require(*_CLASSES)
    names = [str(name) for name in _names(array)]
    if labels.ndim == 2 and labels.shape[1] > 1:
        fits = len(names) == labels.shape[1]
    else:
        fits = not (labels >= np.int64(len(names))).any()
    if not fits or len(set(names)) < len(names):
        raise HubwarpError(f"'{array.name}' needs a name of its own for each, from label 0 on")
    return names


def _names(array: NpzArray) -> np.ndarray:
    """Reads a list of names. Bytes become text, and floats become integers if all are whole."""
    if len(array.shape) != 1 and array.shape[1:] != (1,):
        raise HubwarpError(f"'{array.name}' has shape {array.shape}; save it as a list")
    values = array.read().ravel()
    if values.dtype.kind == "S":
        try:
            return np.char.decode(values, "utf-8")
        except UnicodeDecodeError:
            raise HubwarpError(f"'{array.name}' is not UTF-8; save it as text") from None
    if values.dtype.kind == "f" and (np.abs(values) <= np.float64(2**53)).all():
        return values.astype(np.int64) if (values % 1 == 0).all() else values
    return values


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
