"""This module reads the Open Graph Benchmark's layouts of a graph with several types of node."""

import itertools
from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hubwarp.config.database import MAX_TABLES
from hubwarp.config.tables import Dialect
from hubwarp.data.formats.archives import NpzArchive
from hubwarp.data.formats.ogb_arrays import (
    Array,
    CsvArray,
    checked_edges,
    labels_in,
    stated,
    with_width,
)
from hubwarp.data.formats.ogb_splits import node_splits, required
from hubwarp.data.formats.reading import ReadRequest
from hubwarp.data.formats.tables.header import Clues
from hubwarp.data.formats.tables.opening import open_table
from hubwarp.data.raw import FeatureSet, RawGraph, Typing, checked_nodes
from hubwarp.errors import HubwarpError
from hubwarp.store.record import Relation, Schema

_JOIN = "___"
"""This joins a relation's source type, name and target type into the name of its arrays."""


class _Layout(NamedTuple):
    """The contents of either layout, by the names of the types or the relations."""

    sizes: Mapping[str, int]
    edges: Mapping[str, tuple[Array, Array | None]]
    """Each relation's pairs, and their stated count."""
    features: Mapping[str, Array]
    labels: Mapping[str, np.ndarray]


def read_typed(files: Mapping[str, Path], request: ReadRequest) -> RawGraph:
    """Reads the types and the relations, each in the order of their names, as ogb's loader does."""
    is_binary = "raw/num_nodes_dict.npz" in files
    layout = _binary_layout(files, request.stack) if is_binary else _csv_layout(files)
    sizes = dict(sorted(layout.sizes.items()))
    if len(sizes) > MAX_TABLES or sum(sizes.values()) >= 2**31:
        raise HubwarpError(f"it has more than {MAX_TABLES} types, or 2**31 nodes; give fewer")
    if len(layout.labels) != 1:
        raise HubwarpError(f"{len(layout.labels)} types of node have labels; give them to one")
    ((entity, labels),) = layout.labels.items()
    if len(labels) != sizes[entity] or labels.dtype.kind not in "biuf":
        raise HubwarpError(
            f"{entity} has {sizes[entity]} nodes and {len(labels)} labels; give a number for each "
            "node, and nan where it is missing"
        )
    firsts = dict(zip(sizes, itertools.accumulate([0, *sizes.values()]), strict=False))
    relations, edges = _relations(layout, sizes, firsts)

    kind = labels.dtype if labels.dtype.kind == "f" else np.float64
    of_all = np.full((sum(sizes.values()), *labels.shape[1:]), np.nan, kind)
    of_all[firsts[entity] : firsts[entity] + len(labels)] = labels
    raw = RawGraph(edges, None, 0, of_all, typed=sizes)
    raw.ids = np.concatenate(list(map(np.arange, sizes.values())))
    raw.typing = Typing(
        relations, Schema(entity=list(sizes).index(entity), whole_ids=[True] * len(sizes))
    )
    raw.tables = [
        _feature_set(name, layout.features[name], firsts[name] + np.arange(size))
        if name in layout.features
        else None
        for name, size in sizes.items()
    ]
    if request.own_split and (splits := node_splits(files, entity)):
        raw.splits = {
            name: firsts[entity] + checked_nodes(nodes, sizes[entity], f"the {name} split's ids")
            for name, nodes in splits.items()
        }
    return raw


def _relations(
    layout: _Layout, sizes: Mapping[str, int], firsts: Mapping[str, int]
) -> tuple[list[Relation], list[np.ndarray]]:
    """Returns the relations, and their edges in blocks. A name that repeats gains its types."""
    triplets = sorted(key.split(_JOIN) for key in layout.edges)
    for triplet in triplets:
        if len(triplet) != 3 or not {triplet[0], triplet[2]} <= sizes.keys():
            raise HubwarpError(
                f"the relation {_JOIN.join(triplet)} does not join two of the types "
                f"{', '.join(sizes)}; name it as source{_JOIN}relation{_JOIN}target"
            )
    uses = Counter(name for _, name, _ in triplets)
    relations = []
    edges = []
    for source, name, target in triplets:
        key = _JOIN.join([source, name, target])
        blocks = [
            np.stack(
                [
                    firsts[end] + checked_nodes(ids, sizes[end], f"the {end} ids of {key}")
                    for end, ids in zip((source, target), block, strict=True)
                ]
            )
            for block in checked_edges(*layout.edges[key])
        ]
        relation = Relation(
            name=name if uses[name] == 1 else f"{source}.{name}.{target}",
            source=list(sizes).index(source),
            target=list(sizes).index(target),
            edges=sum(block.shape[1] for block in blocks),
        )
        relations.append(relation)
        edges += blocks
    if not edges:
        raise HubwarpError("no relation has an edge; add some")
    return relations, edges


def _feature_set(name: str, array: Array, nodes: np.ndarray) -> FeatureSet:
    blocks, width = with_width(array.blocks(), f"the features of {name}")
    return FeatureSet(blocks, width, nodes)


def _binary_layout(files: Mapping[str, Path], stack: ExitStack) -> _Layout:
    def arrays(stem: str, ndim: int | None = None) -> dict[str, Array]:
        archive = stack.enter_context(NpzArchive(required(files, f"raw/{stem}.npz")))
        return {name: archive.require(name, ndim=ndim) for name in archive.unused}

    sizes = {name: stated(each) or 0 for name, each in arrays("num_nodes_dict").items()}
    counts = arrays("num_edges_dict")
    edges = {key: (each, counts.get(key)) for key, each in arrays("edge_index_dict").items()}
    features = arrays("node_feat_dict", 2) if "raw/node_feat_dict.npz" in files else {}
    labels = {name: each.read() for name, each in arrays("node-label").items() if name in sizes}
    return _Layout(sizes, edges, features, labels)


def _csv_layout(files: Mapping[str, Path]) -> _Layout:
    def array(name: str, columns: int | None = None) -> CsvArray:
        return CsvArray(name, required(files, name), columns)

    def rows(name: str) -> list[list[str]]:
        spec = Dialect(header=False, delimiter=",")
        return list(open_table([required(files, name)], spec, Clues()).head)

    counts = rows("raw/num-node-dict.csv.gz")
    if len(counts) != 2 or not all(each.isdecimal() for each in counts[1]):
        raise HubwarpError(
            "raw/num-node-dict.csv.gz needs the types' names and one row of counts; give one graph"
        )
    sizes = dict(zip(counts[0], map(int, counts[1]), strict=True))
    edges = {}
    for key in map(_JOIN.join, rows("raw/triplet-type-list.csv.gz")):
        count = f"raw/relations/{key}/num-edge-list.csv.gz"
        pairs = array(f"raw/relations/{key}/edge.csv.gz", 2)
        edges[key] = (pairs, array(count, 1) if count in files else None)
    features = {name: f"raw/node-feat/{name}/node-feat.csv.gz" for name in sizes}
    labels = {name: f"raw/node-label/{name}/node-label.csv.gz" for name in sizes}
    return _Layout(
        sizes,
        edges,
        {name: array(file) for name, file in features.items() if file in files},
        {
            name: labels_in(array(file), sizes[name])
            for name, file in labels.items()
            if file in files
        },
    )
