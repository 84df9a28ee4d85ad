"""This module reads the Open Graph Benchmark's CSV and binary layouts, from a folder or a zip.

ogb's own loader holds all in memory, prompts on the terminal, and fails on its second use under
torch 2.6 and later, so the files are read here.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hubwarp.data.formats.archives import Archive, NpzArchive, NpzArray
from hubwarp.data.formats.edge_means import edge_means
from hubwarp.data.formats.layout import ogb_split_files
from hubwarp.data.formats.npz import edge_blocks
from hubwarp.data.formats.ogb_csv import Gaps, csv_blocks
from hubwarp.data.formats.ogb_splits import SPLIT_NAMES, saved_splits, split_folder
from hubwarp.data.raw import RawGraph, in_blocks
from hubwarp.errors import HubwarpError
from hubwarp.files import check_room
from hubwarp.progress import progress

_MEMBER = re.compile(r"(?:[^/]+/)?((?:raw|split)/.*[^/])")
_RAW_FILE = re.compile(
    r"raw/((edge(_weight)?|(node|edge)-feat|node-label|num-(node|edge)-list)\.csv\.gz"
    r"|(data|node-label)\.npz)"
)
Files = Mapping[str, Path]


class _Stated(NamedTuple):
    """This is a stated count of nodes or edges, with the file or array that states it."""

    number: int
    by: str


def unpack(archive_path: Path, scratch: Path) -> dict[str, Path]:
    """Extracts the members that are read, under numbers as names, so none can leave `scratch`."""
    files = {}
    with Archive(archive_path) as archive:
        named = [
            (match[1], member)
            for member in archive.infolist()
            if (match := _MEMBER.fullmatch(member.filename))
        ]
        splits = ogb_split_files(name for name, _ in named)
        wanted = [
            (name, member) for name, member in named if name in splits or _RAW_FILE.fullmatch(name)
        ]
        size = sum(member.file_size for _, member in wanted)
        check_room(scratch, size, "unpacking it")
        with progress("unpack", size, "bytes") as advance:
            for number, (name, member) in enumerate(wanted):
                if name in files:
                    raise HubwarpError(f"it holds {name} twice; zip one data set's folder")
                files[name] = scratch / str(number)
                with files[name].open("wb") as out:
                    for chunk in archive.chunks(member):
                        advance(out.write(chunk))
    return files


def read_ogb(files: Files, stack: ExitStack, *, with_splits: bool) -> RawGraph:
    """Reads a node layout. With edge features only, a node gets the mean over its edges."""
    raw = _read_binary(files, stack) if "raw/data.npz" in files else _read_csv(files)
    raw.splits = _read_splits(files) if with_splits else None
    return raw


def read_ogb_links(files: Files) -> RawGraph:
    """Reads a link layout's graph, whose edges are the training links. Repeats add weights."""
    if "raw/data.npz" in files:
        return _read_binary_links(files["raw/data.npz"])
    name = "raw/num-node-list.csv.gz"
    nodes = _stated(_whole(files, name, 1), name)
    name = "raw/num-edge-list.csv.gz"
    edges = _stated(_whole(files, name, 1) if name in files else None, name)
    pairs = _counted((block.T for block in _blocks(files, "raw/edge.csv.gz", 2)), edges)
    name = "raw/node-feat.csv.gz"
    features = _blocks(files, name) if name in files else None
    raw = _graph(pairs, features, None)
    raw.nodes = nodes.number if nodes else 0
    name = "raw/edge_weight.csv.gz"
    if name in files:
        _add_weights(raw, _whole(files, name, 1)[:, 0], name)
    return raw


def _read_binary_links(path: Path) -> RawGraph:
    def blocks(name: str, read: Callable[[NpzArray], Iterator[np.ndarray]]) -> Iterator[np.ndarray]:
        with NpzArchive(path) as archive:  # The blocks are read after this function has returned.
            yield from read(archive.require(name, ndim=2))

    with NpzArchive(path) as data:
        nodes = _stated_in(data, "num_nodes_list")
        pairs = _counted(blocks("edge_index", edge_blocks), _stated_in(data, "num_edges_list"))
        features = None
        if data.has("node_feat"):
            features = blocks("node_feat", lambda array: array.blocks(0))
        raw = _graph(pairs, features, None)
        raw.nodes = nodes.number if nodes else 0
        if weights := data.find("edge_weight"):
            _add_weights(raw, weights.read().ravel(), "edge_weight")
    return raw


def _add_weights(raw: RawGraph, weights: np.ndarray, name: str) -> None:
    raw.edges = list(raw.edges)
    count = sum(block.shape[1] for block in raw.edges)
    if len(weights) != count:
        raise HubwarpError(f"{name} has {len(weights)} weights for {count} edges; give each one")
    raw.weights = weights
    raw.reading = {"repeats": "sum"}


def _read_binary(files: Files, stack: ExitStack) -> RawGraph:
    data = stack.enter_context(NpzArchive(files["raw/data.npz"]))
    nodes = _stated_in(data, "num_nodes_list")
    edges = _stated_in(data, "num_edges_list")
    with NpzArchive(_require(files, "raw/node-label.npz")) as archive:
        labels = archive.require("node_label").read()
    pairs = data.require("edge_index", ndim=2)
    features = None
    if data.has("node_feat"):
        features = data.require("node_feat", ndim=2).blocks(0)
    else:
        _check_nodes(nodes, len(labels))
        if data.has("edge_feat"):
            values = data.require("edge_feat", ndim=2).blocks(0)
            features = in_blocks(edge_means(edge_blocks(pairs), values, len(labels)))
    return _graph(_counted(edge_blocks(pairs), edges), features, labels)


def _read_csv(files: Files) -> RawGraph:
    def stated(name: str) -> _Stated | None:
        return _stated(_whole(files, name, 1) if name in files else None, name)

    def pairs() -> Iterator[np.ndarray]:
        return (block.T for block in _blocks(files, "raw/edge.csv.gz", 2))

    _require(files, "raw/edge.csv.gz")
    nodes = stated("raw/num-node-list.csv.gz")
    edges = stated("raw/num-edge-list.csv.gz")
    # A missing label may be an empty line. The node count tells if such lines are only spacing.
    labels = _whole(files, "raw/node-label.csv.gz", gaps="lines")
    features = None
    if nodes and len(labels) > nodes.number:
        labels = _whole(files, "raw/node-label.csv.gz", gaps="cells")
    if "raw/node-feat.csv.gz" in files:
        features = _blocks(files, "raw/node-feat.csv.gz")
    else:
        _check_nodes(nodes, len(labels))
        if "raw/edge-feat.csv.gz" in files:
            values = _blocks(files, "raw/edge-feat.csv.gz")
            features = in_blocks(edge_means(pairs(), values, len(labels)))
    return _graph(_counted(pairs(), edges), features, labels)


def _graph(
    edges: Iterable[np.ndarray], features: Iterator[np.ndarray] | None, labels: np.ndarray | None
) -> RawGraph:
    if features is None:
        return RawGraph(edges, None, 0, labels)
    first = next(features, None)
    if first is None:
        raise HubwarpError("the node features are empty; give a row for each node")
    return RawGraph(edges, itertools.chain([first], features), first.shape[1], labels)


def _stated(counts: np.ndarray | None, name: str) -> _Stated | None:
    if counts is None:
        return None
    if counts.size != 1:
        raise HubwarpError(f"{name} lists {counts.size} graphs; give one, with labels on its nodes")
    if counts.dtype.kind not in "iuf" or not 0 <= counts.item() < 2**63:
        raise HubwarpError(f"{name} holds {counts.item()!r}; give a count")
    return _Stated(int(counts.item()), name)


def _stated_in(data: NpzArchive, name: str) -> _Stated | None:
    array = data.find(name)
    return _stated(array.read(), name) if array else None


def _check_nodes(stated: _Stated | None, labelled: int) -> None:
    """Checks the stated node count against the labels, where no feature rows can confirm it."""
    if stated and stated.number != labelled:
        raise HubwarpError(
            f"{stated.by} says {stated.number} nodes, but there are {labelled} labels; give one "
            "for each node, and nan where it is missing"
        )


def _counted(edges: Iterable[np.ndarray], stated: _Stated | None) -> Iterator[np.ndarray]:
    """Yields the blocks of edges, and refuses a list that is shorter than its stated count."""
    count = 0
    for block in edges:
        count += block.shape[1]
        yield block
    # A data set that lists each edge once might count the edge in both directions.
    if stated and stated.number > count and stated.number != 2 * count:
        raise HubwarpError(
            f"{stated.by} says {stated.number} edges, but {count} are listed; restore the edges, "
            "or correct the number"
        )


def _read_splits(files: Files) -> dict[str, np.ndarray] | None:
    if not any(name.startswith("split/") for name in files):
        return None
    folder = split_folder(files)
    saved = saved_splits(files, folder)
    if saved is None:
        return {split: _whole(files, f"{folder}/{split}.csv.gz", 1)[:, 0] for split in SPLIT_NAMES}
    return {
        split: _listed_nodes(saved[split], f"'{split}' in {folder}/split_dict.pt")
        for split in SPLIT_NAMES
    }


def _listed_nodes(nodes: object, name: str) -> np.ndarray:
    if isinstance(nodes, list) and all(isinstance(node, int) for node in nodes):
        nodes = np.array(nodes)
    if not isinstance(nodes, np.ndarray) or nodes.shape[1:] not in ((), (1,)):
        raise HubwarpError(f"{name} is not a list of nodes; give a NumPy array of their numbers")
    return np.flatnonzero(nodes) if nodes.dtype == bool else nodes.ravel()


def _require(files: Files, name: str) -> Path:
    if name not in files:
        raise HubwarpError(
            f"{name} is missing; give OGB's layout for one graph with one type of labelled nodes"
        )
    return files[name]


def _blocks(files: Files, name: str, columns: int | None = None) -> Iterator[np.ndarray]:
    return csv_blocks(_require(files, name), name, columns)


def _whole(files: Files, name: str, columns: int | None = None, gaps: Gaps = "none") -> np.ndarray:
    blocks = list(csv_blocks(_require(files, name), name, columns, gaps=gaps))
    if not blocks:
        raise HubwarpError(f"{name} is empty; fill it in")
    return np.concatenate(blocks)
