"""This module finds the rows that a table's foreign keys name."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hubwarp.data.formats.database.rows import PrimaryKeys, Rows
from hubwarp.data.formats.tables.ids import as_text, joined
from hubwarp.data.formats.tables.numbers import are_gaps
from hubwarp.data.pairs import NodesById
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

EMPTY = -1
DANGLING = -2
"""A key that names no row has one of these two numbers in place of a node's."""


class Target(NamedTuple):
    """The rows that a key may name: those of one table, and those that a store has of its type."""

    keys: PrimaryKeys
    first_node: int
    stored: NodesById | None

    @property
    def numeric(self) -> bool:
        return self.keys.numeric and (self.stored is None or self.stored.numeric)

    def find(self, ids: pa.Array) -> np.ndarray:
        """Returns the node of each id, or -1."""
        nodes = np.full(len(ids), -1, np.int32)
        if len(ids) and len(self.keys):
            places = self.keys.find(ids)
            nodes = np.where(places < 0, -1, self.first_node + places)
        if len(ids) and self.stored:
            nodes = np.maximum(nodes, self.stored.find(ids))
        return nodes


def referred_nodes(rows: Rows, column: str, target: Target) -> np.ndarray:
    """Returns the node that each row's key names, or `EMPTY` or `DANGLING`."""
    batches = rows.cells(column)
    if not target.numeric:  # Each search among text passes over all the keys, so it is done once.
        batches = [joined([as_text(cells) for cells in batches])]
    parts = []
    example = None
    for cells in batches:
        parts.append(_nodes_named(cells, target))
        if example is None and DANGLING in parts[-1]:
            example = cells[int(parts[-1].argmin())]
    nodes = np.concatenate(parts)
    if example is not None:
        table = rows.spec.references[column]
        cause = f"keys, such as '{example}', name no row of {table}"
        if nodes.max() < 0 and not target.stored:
            raise HubwarpError(
                f"all of {rows.name}.{column}'s {cause}; correct {rows.key}.references, or "
                f"tables.{table}.id",
                key=f"{rows.key}.references",
            )
        count = f"{np.count_nonzero(nodes == DANGLING):,}"
        log.warning("%s.%s: %s %s, and make no edge", rows.name, column, count, cause)
    return nodes


def _nodes_named(cells: pa.Array, target: Target) -> np.ndarray:
    if pa.types.is_signed_integer(cells.type):
        cells = cells.cast(pa.int64())
        is_gap = np.asarray(cells.is_null())
    else:
        cells = as_text(cells)
        is_gap = are_gaps(cells)
    # Among text, NA may be a key like any other.
    is_sought = ~is_gap if target.numeric else np.ones(len(cells), bool)
    nodes = np.full(len(cells), EMPTY, np.int32)
    nodes[is_sought] = target.find(cells.filter(is_sought))
    nodes[(nodes < 0) & ~is_gap] = DANGLING
    return nodes
