"""This module reads new nodes, and the edges that join them to a store's graph."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from hubwarp.config.sources import TablesSource
from hubwarp.config.tables import FEATURE_KEYS
from hubwarp.data.columns.features import encoded_like
from hubwarp.data.formats.layout import table_files
from hubwarp.data.formats.tables.ids import TEXT, joined
from hubwarp.data.formats.tables.nodes import Nodes
from hubwarp.data.formats.tables.side import Side
from hubwarp.data.pairs import NodesById, PairTable
from hubwarp.data.stage import tables_like
from hubwarp.errors import HubwarpError
from hubwarp.store.ids import NodeNames
from hubwarp.store.record import StoreRecord


class NewNodes(NamedTuple):
    """The nodes to attach, numbered after the store's last node, by side and then by id."""

    names: NodeNames
    features: scipy.sparse.csr_array
    """The nodes' features in the store's columns. Structural features are left at zero."""
    edges: pd.DataFrame
    """The new edges as the store would hold them, in columns `source`, `target` and `weight`."""


def read_new_nodes(
    source: TablesSource,
    meta: StoreRecord,
    id_type: np.dtype,
    known: Sequence[NodesById],
    scratch: Path,
) -> NewNodes:
    """Reads and checks the new nodes and edges. `known` finds the store's sources and targets."""
    source = tables_like(source, meta)
    num_sides = len(meta.node_types)
    repeats = source.edges.repeats or meta.reading.repeats
    weighted = meta.weighted and repeats != "count"
    paths = table_files(source)["edges"]
    table = PairTable(
        paths, source.edges, meta.reading, known, weighted=weighted, may_be_empty=True
    )
    if weighted and table.weights is None and len(table.ids[0]):
        raise HubwarpError("the model was trained on weighted edges; add a column named weight")
    pairs = table.nodes(known, fix=None)
    ids: list[pa.Array] = []
    rows = []
    for side in range(num_sides):
        ends = [side] if num_sides > 1 else [0, 1]
        unknown = joined([table.ids[end].filter(pairs[:, end] < 0) for end in ends])
        nodes, features = _new_on_side(source, meta, side, unknown, scratch)
        taken = known[side].find(nodes.ids) >= 0
        if taken.any():
            raise HubwarpError(
                f"the graph has the {known[side].kind} '{nodes.ids[int(taken.argmax())]}' already; "
                "give features for the new nodes only"
            )
        for end in ends if len(nodes) else ():
            found = nodes.find(table.ids[end])
            pairs[found >= 0, end] = meta.nodes + sum(map(len, ids)) + found[found >= 0]
        ids.append(nodes.ids)
        rows.append(features)
    has_new = any(map(len, ids))
    if (pairs < 0).any() and not (source.unknown_nodes == "drop" and has_new):
        table.refuse_unknown(pairs, known, "give its features, or remove the row")
    if not has_new:
        raise HubwarpError("no node is new; to score the graph's own, leave out the new files")
    old = (pairs.max(axis=1) < meta.nodes) & (pairs.min(axis=1) >= 0)
    if old.any():
        raise table.fault(int(old.argmax()), "both ends are in the graph already; remove the row")
    edges = _merged(pairs, table.weights, repeats, directed=meta.directed)
    sides = np.repeat(np.arange(num_sides, dtype=np.int8), list(map(len, ids)))
    features = scipy.sparse.vstack(rows, "csr")
    given = joined(ids) if id_type.kind in "iu" else joined(ids).cast(TEXT)
    type_names = [each.name for each in meta.node_types]
    names = NodeNames(given.to_numpy(zero_copy_only=False), sides, type_names)
    return NewNodes(names, features, edges)


def _new_on_side(
    source: TablesSource, meta: StoreRecord, side: int, unknown: pa.Array, scratch: Path
) -> tuple[Nodes, scipy.sparse.csr_array]:
    """Returns one side's new nodes and their feature rows.

    The new nodes are the ids in the side's feature table. The `unknown` ends of edges are new nodes
    too, if import would have made them nodes.
    """
    encodings = [None, None] if meta.structural else meta.encodings()
    encoding = encodings[side]
    described = pa.array([], pa.int64())
    numbers = None
    if encoding and getattr(source, FEATURE_KEYS[side]):
        table = Side(source, side, meta)
        if table.features is None or table.features.ids is None:
            raise HubwarpError("the new nodes' features need a column of ids; add one named id")
        given = table.feature_set(0, scratch)
        assert given is not None and table.nodes is not None
        described = table.nodes.ids
        numbers = encoded_like(given, encoding, meta.normalize, scratch)
    adds = meta.reading.unknown_nodes == "add"
    nodes = Nodes(joined([described, unknown]) if adds or not encoding else described, "")
    rows = scipy.sparse.lil_array((len(nodes), meta.width), dtype=np.float32)
    places = nodes.find(described) if len(described) else np.empty(0, np.int32)
    if encoding and numbers is not None:
        first = meta.node_types[side].first_column
        rows[places, first : first + numbers.shape[1]] = numbers
    if side and not meta.structural:
        target_mark = meta.width - 2 if adds else meta.width - 1
        rows[:, target_mark] = 1
    if adds and encoding:
        rows[np.setdiff1d(np.arange(len(nodes)), places), -1] = 1
    return nodes, rows.tocsr()


def _merged(
    pairs: np.ndarray, weights: np.ndarray | None, repeats: str | None, *, directed: bool
) -> pd.DataFrame:
    """Returns the edges without loops or unknown ends, and with their repeats merged."""
    edges = pd.DataFrame(pairs, columns=["source", "target"])
    edges["weight"] = np.float32(1) if weights is None else weights
    edges = edges[(pairs.min(axis=1) >= 0) & (pairs[:, 0] != pairs[:, 1])]
    if not directed:
        edges = pd.concat([edges, edges.rename(columns={"source": "target", "target": "source"})])
    grouped = edges.groupby(["target", "source"])["weight"]
    if repeats is None and (grouped.nunique() > 1).any():
        raise HubwarpError("an edge is listed with different weights; list it once")
    return grouped.agg(repeats or "first").astype(np.float32).reset_index()
