"""This module says which of a store's columns come from each column of the user's tables."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hubwarp.data.columns.described import Feature, edge_features_of, features_of
from hubwarp.store.encoding import CONSTANT
from hubwarp.store.events import EventExamples
from hubwarp.store.record import StoreRecord
from hubwarp.store.sparse_table import SparseTable
from hubwarp.store.store import GraphStore
from hubwarp.tasks.diagnostics import some_rows

NO_COLUMN = -1
_ROWS_AVERAGED = 2048


class UserColumns(NamedTuple):
    """The user's columns. One of text, categories or vectors takes many of a store's columns."""

    names: list[str]
    of_nodes: np.ndarray
    """For each column of the nodes' features, its position in `names`, or `NO_COLUMN`."""
    of_events: np.ndarray
    """The same for each column of the events' features."""
    node_means: np.ndarray
    """float32 [node types, width]: the mean features of each type, as training saw them."""
    event_means: np.ndarray

    @classmethod
    def of(cls, store: GraphStore) -> "UserColumns":
        meta = store.meta
        of_nodes = [_node_name(each, meta) for each in features_of(meta)]
        of_events = [f"edges.{each.name or 'label'}" for each in edge_features_of(meta)]
        names = [name for name in dict.fromkeys([*of_nodes, *of_events]) if name is not None]
        positions: dict[str | None, int] = {name: at for at, name in enumerate(names)}

        def numbered(listed: Sequence[str | None]) -> np.ndarray:
            return np.array([positions.get(name, NO_COLUMN) for name in listed], np.int64)

        node_means = [
            _mean(store.features, _some_nodes(store, code)) for code in range(len(meta.node_types))
        ]
        event_means = np.empty(0, np.float32)
        if (values := store.edge_arrays.get("edge_features")) is not None:
            event_means = _mean(values, _some_events(store))
        return cls(
            names, numbered(of_nodes), numbered(of_events), np.stack(node_means), event_means
        )


def _node_name(feature: Feature, meta: StoreRecord) -> str | None:
    """Returns None for a column that is hubwarp's own, such as the mark of a node's type."""
    name = feature.name
    if name is None or (meta.structural and name == CONSTANT):
        return None
    node_type = next(each for each in meta.node_types if feature.side in (None, each.name))
    if node_type.features and node_type.features.columns is None:
        name = str(int(name) - 1)  # An array's columns count from 0, as NumPy and JSON lists do.
    return f"{feature.side}.{name}" if feature.side else name


def _some_nodes(store: GraphStore, code: int) -> np.ndarray:
    """Returns the nodes of a type, or a seeded sample, without those that came after training."""
    if len(store.meta.node_types) == 1:
        nodes = some_rows(store.meta.nodes, _ROWS_AVERAGED)
    else:
        nodes = np.flatnonzero(store.node_types == code)
        nodes = nodes[some_rows(len(nodes), _ROWS_AVERAGED)]
    if not (store.meta.typed and store.meta.typed.timed):
        return nodes
    return nodes[EventExamples.of(store).reach("train", store.node_times[nodes], None)]


def _some_events(store: GraphStore) -> np.ndarray:
    """Returns the events, or a seeded sample, without those that training could not read."""
    arrays = store.edge_arrays
    rows = some_rows(len(arrays["times"]), _ROWS_AVERAGED)
    splits = arrays["splits"][rows] if "splits" in arrays else None
    return rows[EventExamples.of(store).reach("train", arrays["times"][rows], splits)]


def _mean(table: np.ndarray | SparseTable, rows: np.ndarray) -> np.ndarray:
    if isinstance(table, SparseTable):
        entries = table.take(rows).entries
        total = np.bincount(entries["column"], entries["value"], table.width)
    else:
        total = table[rows].sum(axis=0, dtype=np.float64)
    return (total / max(1, len(rows))).astype(np.float32)
