"""This module reads new nodes and new edges, to be added to a store's graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from hubwarp.config.sources import TablesSource
from hubwarp.config.tables import FEATURE_KEYS
from hubwarp.data.columns.features import rows_like
from hubwarp.data.events.new import NewEdges, read_new_edges
from hubwarp.data.formats.paths import table_files
from hubwarp.data.formats.tables.ids import TEXT, joined
from hubwarp.data.formats.tables.nodes import Nodes
from hubwarp.data.formats.tables.side import Side
from hubwarp.data.new_graph import tables_like
from hubwarp.data.pairs import NodesById, PairTable
from hubwarp.data.raw import FeatureSet
from hubwarp.errors import HubwarpError
from hubwarp.store.ids import NodeNames
from hubwarp.store.record import StoreRecord


class NewNodes(NamedTuple):
    """The nodes to add, numbered after the store's last node, by type and then by id."""

    names: NodeNames
    features: csr_array | None
    """The nodes' rows in the store's columns, unless the features are structural."""
    by_type: list[Nodes]
    first: int
    """The number of the first new node."""
    times: np.ndarray | None = None
    """The times of a database's new rows."""

    def find(self, ids: pa.Array, code: int) -> np.ndarray:
        """Returns the new node of the type `code` that has each id, or -1."""
        nodes = self.by_type[code]
        if len(nodes) == 0:
            return np.full(len(ids), -1, np.int32)
        found = nodes.find(ids)
        return np.where(found < 0, -1, self.first + sum(map(len, self.by_type[:code])) + found)

    def pairs_of(self, table: PairTable, known: Sequence[NodesById]) -> np.ndarray:
        """Returns a table's pairs as the store's nodes or new ones, and -1 for any other id."""
        codes = (0, len(self.by_type) - 1)
        new = np.column_stack(list(map(self.find, table.ids, codes)))
        return np.maximum(table.nodes(known, fix=None), new).astype(np.int32)


class AddedEdges(NamedTuple):
    """The edges to add, in the order of their table and without loops."""

    ends: np.ndarray
    """int32 [edges, 2]: each edge's source and target."""
    weights: np.ndarray | None = None
    """The weights on a static graph, if the model reads any."""
    repeats: str | None = None
    """How the weights of an edge's repeats are merged."""
    events: NewEdges | None = None
    """The times and values, on a graph of events."""
    relations: np.ndarray | None = None
    """Each event's relation, on a typed graph."""
    last: float | None = None
    """The end of the new data, unless that is the time of the last event."""


NO_EDGES = AddedEdges(np.empty((0, 2), np.int32))


def read_additions(
    source: TablesSource | None,
    asked: PairTable | None,
    meta: StoreRecord,
    id_type: np.dtype,
    known: Sequence[NodesById],
    scratch: Path,
) -> tuple[NewNodes, AddedEdges]:
    """Reads and checks the new nodes and edges. `known` finds the store's sources and targets.

    The unknown ends of the `asked` pairs become nodes too, where those of an edge would.
    """
    if source is None:
        return _new_nodes(None, [asked] if asked else [], meta, id_type, known, scratch), NO_EDGES
    spec = source.edges
    source = tables_like(source, meta)
    repeats = (spec.repeats or meta.reading.repeats) if meta.weighted else None
    weighted = meta.weighted and repeats != "count"
    paths = table_files(source)["edges"]
    table = PairTable(paths, spec, meta.reading, known, weighted=weighted, may_be_empty=True)
    rows = len(table.ids[0])
    if weighted and table.weights is None and rows:
        raise HubwarpError("the model was trained on weighted edges; add a column named weight")
    nodes = _new_nodes(source, [table, asked] if asked else [table], meta, id_type, known, scratch)
    pairs = nodes.pairs_of(table, known)
    is_whole = pairs.min(axis=1) >= 0
    adds_nothing = not (is_whole.any() or len(nodes.names.ids))
    if not is_whole.all() and (source.unknown_nodes != "drop" or adds_nothing):
        table.refuse_unknown(pairs, known, "give its features, or remove the row")
    if adds_nothing:
        raise HubwarpError(
            "no node and no edge is new; to score the graph's own, leave out the new files"
        )

    kept = is_whole & (pairs[:, 0] != pairs[:, 1])
    if meta.events:
        if spec.time:
            reading = meta.events.reading.model_copy(update={"time": spec.time})
            as_named = meta.events.model_copy(update={"reading": reading})
            meta = meta.model_copy(update={"events": as_named})
        values = read_new_edges(table.table, rows, meta)
        events = NewEdges._make(None if each is None else each[kept] for each in values)
        return nodes, AddedEdges(pairs[kept], events=events)
    weights = np.ones(rows, np.float32) if table.weights is None else table.weights
    return nodes, AddedEdges(pairs[kept], weights[kept] if meta.weighted else None, repeats)


def has_feature_table(meta: StoreRecord, code: int) -> bool:
    """Tells whether a table of features lists the nodes of a type. Otherwise the edges do."""
    return not meta.structural and meta.node_types[code].features is not None


def _new_nodes(
    source: TablesSource | None,
    tables: Sequence[PairTable],
    meta: StoreRecord,
    id_type: np.dtype,
    known: Sequence[NodesById],
    scratch: Path,
) -> NewNodes:
    by_type: list[Nodes] = []
    feature_sets = []
    for code in range(len(meta.node_types)):
        ends = np.flatnonzero(np.equal([meta.relation.source, meta.relation.target], code))
        named = joined([table.ids[end] for table in tables for end in ends])
        unknown = named.filter(known[code].find(named) < 0)
        first = sum(map(len, by_type))
        nodes, features = _new_of_type(source, meta, code, unknown, first, scratch)
        taken = known[code].find(nodes.ids) >= 0
        if taken.any():
            raise HubwarpError(
                f"the graph has the {known[code].kind} '{nodes.ids[int(taken.argmax())]}' already; "
                "give features for the new nodes only"
            )
        by_type.append(nodes)
        feature_sets.append(features)

    types = np.arange(len(by_type), dtype=np.int8).repeat(list(map(len, by_type)))
    rows = None if meta.structural or len(types) == 0 else rows_like(feature_sets, types, meta)
    ids = joined([nodes.ids for nodes in by_type])
    ids = ids if id_type.kind in "iu" else ids.cast(TEXT)
    type_names = [each.name for each in meta.node_types]
    names = NodeNames(ids.to_numpy(zero_copy_only=False), types, type_names)
    return NewNodes(names, rows, by_type, meta.nodes)


def _new_of_type(
    source: TablesSource | None,
    meta: StoreRecord,
    code: int,
    unknown: pa.Array,
    first: int,
    scratch: Path,
) -> tuple[Nodes, FeatureSet | None]:
    """Returns one type's new nodes, and their features with the nodes numbered from `first`.

    The new nodes are the ids in the type's feature table. The `unknown` ends of edges are new nodes
    too, if import would have made them nodes.
    """
    has_features = has_feature_table(meta, code)
    if has_features and meta.reading.unknown_nodes != "add":
        unknown = pa.array([], pa.int64())
    if not (has_features and source and getattr(source, FEATURE_KEYS[code])):
        return Nodes(unknown, ""), None
    side = Side(source, code, meta)
    if side.features is None or side.features.ids is None:
        raise HubwarpError("the new nodes' features need a column of ids; add one named id")
    side.nodes = Nodes(joined([side.features.ids, unknown]), "")
    return side.nodes, side.feature_set(first, scratch)
