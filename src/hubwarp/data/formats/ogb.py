"""This module reads the Open Graph Benchmark's CSV and binary layouts, from a folder or a zip.

ogb's own loader holds all in memory, prompts on the terminal, and fails on its second use under
torch 2.6 and later, so the files are read here.
"""

import re
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from hubwarp.config.sources import OgbSource
from hubwarp.data.formats.archives import Archive, NpzArchive
from hubwarp.data.formats.edge_means import edge_means
from hubwarp.data.formats.layout import OGB_TYPED_FILE, is_typed_ogb, ogb_split_files
from hubwarp.data.formats.ogb_arrays import (
    Array,
    CsvArray,
    checked_edges,
    labels_in,
    stated,
    with_width,
)
from hubwarp.data.formats.ogb_splits import is_link_layout, link_splits, node_splits, required
from hubwarp.data.formats.ogb_typed import read_typed
from hubwarp.data.formats.reading import ReadRequest
from hubwarp.data.raw import RawGraph, in_blocks
from hubwarp.errors import HubwarpError
from hubwarp.files import check_room, user_path
from hubwarp.progress import progress

# Each array of the binary layout is a table of the CSV layout, of this width if that is fixed.
_TABLES = {
    "edge_index": ("raw/edge.csv.gz", 2),
    "edge_weight": ("raw/edge_weight.csv.gz", 1),
    "edge_feat": ("raw/edge-feat.csv.gz", None),
    "node_feat": ("raw/node-feat.csv.gz", None),
    "num_nodes_list": ("raw/num-node-list.csv.gz", 1),
    "num_edges_list": ("raw/num-edge-list.csv.gz", 1),
}
_DATA = "raw/data.npz"
_BINARY_LABELS = "raw/node-label.npz"
_CSV_LABELS = "raw/node-label.csv.gz"
_MEMBER = re.compile(r"(?:[^/]+/)?((?:raw|split)/.*[^/])")


def read(source: OgbSource, request: ReadRequest) -> RawGraph:
    """Reads a layout of nodes, or one of links, whose edges are the training links."""
    path = user_path(source.path)
    files = _unpack(path, request.scratch) if path.is_file() else request.files
    if is_typed_ogb(files):
        return read_typed(files, request)
    of_links = is_link_layout(files)
    if of_links and request.task != "links":
        raise HubwarpError("it has links to predict, and no labels", "set `task: links`")
    arrays = _arrays(files, request.stack)
    edges = checked_edges(arrays["edge_index"], arrays.get("num_edges_list"))
    raw = RawGraph(edges, None, 0, None, nodes=stated(arrays.get("num_nodes_list")))
    if of_links:
        if raw.nodes is None:
            raise HubwarpError(
                "nothing says how many nodes there are; add raw/num-node-list.csv.gz"
            )
        if "edge_weight" in arrays:
            _add_weights(raw, arrays["edge_weight"])
        if request.own_split:
            raw.links = link_splits(files, raw.nodes)
    else:
        raw.labels = _labels(files, raw.nodes)
        if request.own_split and request.task != "links":
            raw.splits = node_splits(files)

    if "node_feat" in arrays:
        raw.features, raw.width = with_width(arrays["node_feat"].blocks(), "the node features")
    elif raw.nodes not in (None, raw.num_nodes):  # No rows of features can confirm the labels.
        raise HubwarpError(
            f"{arrays['num_nodes_list'].name} says {raw.nodes} nodes, but there are "
            f"{raw.num_nodes} labels; give one for each node, and nan where it is missing"
        )
    elif "edge_feat" in arrays and not of_links:
        pairs = arrays["edge_index"].pairs()
        means = edge_means(pairs, arrays["edge_feat"].blocks(), raw.num_nodes)
        raw.features, raw.width = with_width(in_blocks(means), "the node features")
    return raw


def _unpack(path: Path, scratch: Path) -> dict[str, Path]:
    """Extracts the members that are read, without their folders, so none can leave `scratch`."""
    files: dict[str, Path] = {}
    with Archive(path) as archive:
        matches = ((_MEMBER.fullmatch(each.filename), each) for each in archive.infolist())
        named = [(match[1], member) for match, member in matches if match]
        known = {_DATA, _BINARY_LABELS, _CSV_LABELS, *(name for name, _ in _TABLES.values())}
        known.update(ogb_split_files(name for name, _ in named))
        known.update(name for name, _ in named if OGB_TYPED_FILE.fullmatch(name))
        wanted = [(name, member) for name, member in named if name in known]
        size = sum(member.file_size for _, member in wanted)
        check_room(scratch, size, "unpacking it")
        with progress("unpack", size, "bytes") as advance:
            for name, member in wanted:
                if name in files:
                    raise HubwarpError(f"it holds {name} twice; zip one data set's folder")
                files[name] = scratch / f"{len(files)}-{Path(name).name}"
                with files[name].open("wb") as out:
                    for chunk in archive.chunks(member):
                        advance(out.write(chunk))
    return files


def _arrays(files: Mapping[str, Path], stack: ExitStack) -> dict[str, Array]:
    """Returns the graph's arrays in either layout, by their names in the binary one."""
    if _DATA not in files:
        required(files, "raw/edge.csv.gz")
        return {
            key: CsvArray(name, files[name], columns)
            for key, (name, columns) in _TABLES.items()
            if name in files
        }
    data = stack.enter_context(NpzArchive(files[_DATA]))
    data.require("edge_index")
    found = {key: data.find(key, ndim=2 if key.endswith("feat") else None) for key in _TABLES}
    return {key: array for key, array in found.items() if array}


def _labels(files: Mapping[str, Path], nodes: int | None) -> np.ndarray:
    if _DATA in files:
        with NpzArchive(required(files, _BINARY_LABELS)) as archive:
            return archive.require("node_label").read()
    return labels_in(CsvArray(_CSV_LABELS, required(files, _CSV_LABELS)), nodes)


def _add_weights(raw: RawGraph, weights: Array) -> None:
    raw.edges = list(raw.edges)
    raw.weights = weights.read().ravel()
    raw.reading = {"repeats": "sum"}
    count = sum(block.shape[1] for block in raw.edges)
    if len(raw.weights) != count:
        raise HubwarpError(
            f"{weights.name} has {len(raw.weights)} weights for {count} edges; give each one"
        )
