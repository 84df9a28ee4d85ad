"""These tables have a row for each node, in the order of the user's ids."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa

from hubwarp.runtime.threads import map_ahead
from hubwarp.store.arrays import row_blocks
from hubwarp.store.store import SIDES, GraphStore

Columns = Mapping[str, pa.Array]


def in_order(ids: np.ndarray, sides: np.ndarray | None, row_bytes: int) -> list[np.ndarray]:
    """Returns blocks of row numbers in the order of the ids, a bipartite graph's sources first."""
    order = np.argsort(ids)
    if sides is not None:
        order = order[np.argsort(sides[order], kind="stable")]
    return [order[block] for block in row_blocks(len(order), row_bytes)]


def node_tables(
    ids: np.ndarray,
    sides: np.ndarray | None,
    row_bytes: int,
    columns: Callable[[np.ndarray], Columns],
) -> Iterator[pa.Table]:
    """Yields a table for each block of rows. `columns` maps row numbers to the rows' cells."""

    def table_of(at: np.ndarray) -> pa.Table:
        side = {} if sides is None else {"side": pa.array(SIDES).take(sides[at])}
        return pa.table({"node": pa.array(ids[at]), **side, **columns(at)})

    return map_ahead(table_of, in_order(ids, sides, row_bytes))


def predicted_tables(
    store: GraphStore,
    nodes: np.ndarray,
    reduced_outputs: np.ndarray,
    columns: Callable[[np.ndarray, np.ndarray], Columns],
) -> Iterator[pa.Table]:
    """Yields the tables of predictions. `columns` maps some nodes and their outputs to cells."""
    sides = None if store.sides is None else store.sides[nodes]
    row_bytes = 32 * reduced_outputs.shape[1]
    return node_tables(
        store.ids[nodes], sides, 256 + row_bytes, lambda at: columns(nodes[at], reduced_outputs[at])
    )
