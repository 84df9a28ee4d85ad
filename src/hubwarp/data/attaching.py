"""This module reads new nodes, and the edges that join them to a store's graph."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from hubwarp.config.sources import TablesSource
from hubwarp.config.tables import FEATURE_KEYS
from hubwarp.data.columns.features import rows_like
from hubwarp.data.formats.layout import table_files
from hubwarp.data.formats.tables.ids import TEXT, joined
from hubwarp.data.formats.tables.nodes import Nodes
from hubwarp.data.formats.tables.side import Side
from hubwarp.data.pairs import NodesById, PairTable
from hubwarp.data.raw import FeatureSet
from hubwarp.data.stage import tables_like
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr
from hubwarp.store.builder import WeightClash, build_csr
from hubwarp.store.ids import NodeNames
from hubwarp.store.record import StoreRecord


class NewNodes(NamedTuple):
    """The nodes to attach, numbered after the store's last node, by type and then by id."""

    names: NodeNames
    features: csr_array | None
    """The nodes' rows in the store's columns, unless the features are structural."""
    ends: np.ndarray
    """The sorted nodes, old and new, that the new edges join."""
    edges: Csr
    """The new edges with their weights, between places in `ends`. One more row follows, empty."""


def read_new_nodes(
    source: TablesSource,
    meta: StoreRecord,
    id_type: np.dtype,
    known: Sequence[NodesById],
    scratch: Path,
) -> NewNodes:
    """Reads and checks the new nodes and edges. `known` finds the store's sources and targets."""
    source = tables_like(source, meta)
    repeats = (source.edges.repeats or meta.reading.repeats) if meta.weighted else None
    weighted = meta.weighted and repeats != "count"
    paths = table_files(source)["edges"]
    table = PairTable(
        paths, source.edges, meta.reading, known, weighted=weighted, may_be_empty=True
    )
    if weighted and table.weights is None and len(table.ids[0]):
        raise HubwarpError("the model was trained on weighted edges; add a column named weight")
    pairs = table.nodes(known, fix=None)
    ids: list[pa.Array] = []
    feature_sets = []
    for code in range(len(meta.node_types)):
        ends = np.flatnonzero(np.equal([meta.relation.source, meta.relation.target], code))
        unknown = joined([table.ids[end].filter(pairs[:, end] < 0) for end in ends])
        first = sum(map(len, ids))
        nodes, features = _new_of_type(source, meta, code, unknown, first, scratch)
        taken = known[code].find(nodes.ids) >= 0
        if taken.any():
            raise HubwarpError(
                f"the graph has the {known[code].kind} '{nodes.ids[int(taken.argmax())]}' already; "
                "give features for the new nodes only"
            )
        for end in ends if len(nodes) else ():
            found = nodes.find(table.ids[end])
            pairs[found >= 0, end] = meta.nodes + first + found[found >= 0]
        ids.append(nodes.ids)
        feature_sets.append(features)

    types = np.arange(len(ids), dtype=np.int8).repeat(list(map(len, ids)))
    is_whole = pairs.min(axis=1) >= 0
    if not is_whole.all() and not (source.unknown_nodes == "drop" and len(types)):
        table.refuse_unknown(pairs, known, "give its features, or remove the row")
    if len(types) == 0:
        raise HubwarpError("no node is new; to score the graph's own, leave out the new files")
    is_old = is_whole & (pairs.max(axis=1) < meta.nodes)
    if is_old.any():
        cause = "both ends are in the graph already; remove the row"
        raise table.fault(int(is_old.argmax()), cause)
    rows = None if meta.structural else rows_like(feature_sets, types, meta)
    given = joined(ids) if id_type.kind in "iu" else joined(ids).cast(TEXT)
    type_names = [each.name for each in meta.node_types]
    names = NodeNames(given.to_numpy(zero_copy_only=False), types, type_names)

    weights = np.ones(len(pairs), np.float32) if table.weights is None else table.weights
    ends, places = np.unique(pairs[is_whole].T, return_inverse=True)
    try:
        edges, _ = build_csr(
            Path(tempfile.mkdtemp(dir=scratch)),
            len(ends) + 1,
            [places.reshape(2, -1)],
            weights[is_whole],
            directed=meta.directed,
            repeats=repeats,
        )
    except WeightClash:
        raise HubwarpError("an edge is listed with different weights; list it once") from None
    return NewNodes(names, rows, ends, edges)


def _new_of_type(
    source: TablesSource, meta: StoreRecord, code: int, unknown: pa.Array, first: int, scratch: Path
) -> tuple[Nodes, FeatureSet | None]:
    """Returns one type's new nodes, and their features with the nodes numbered from `first`.

    The new nodes are the ids in the type's feature table. The `unknown` ends of edges are new nodes
    too, if import would have made them nodes.
    """
    has_features = not meta.structural and meta.node_types[code].features is not None
    if has_features and meta.reading.unknown_nodes != "add":
        unknown = pa.array([], pa.int64())
    if not (has_features and getattr(source, FEATURE_KEYS[code])):
        return Nodes(unknown, ""), None
    side = Side(source, code, meta)
    if side.features is None or side.features.ids is None:
        raise HubwarpError("the new nodes' features need a column of ids; add one named id")
    side.nodes = Nodes(joined([side.features.ids, unknown]), "")
    return side.nodes, side.feature_set(first, scratch)
