"""This module checks which column of a new edge list holds a bipartite graph's sources."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from hubwarp.config.sources import TablesSource
from hubwarp.data.formats.paths import table_files
from hubwarp.data.formats.tables.ends import edge_columns, named_columns
from hubwarp.data.formats.tables.ids import joined, read_ids
from hubwarp.data.formats.tables.kinds import kind_of
from hubwarp.data.formats.tables.nodes import Nodes
from hubwarp.data.formats.tables.opening import open_table
from hubwarp.data.formats.tables.side import Side
from hubwarp.data.new_graph import tables_like
from hubwarp.data.pairs import NodesById, pair_clues, unclear_sides
from hubwarp.store.record import SIDES, StoreRecord


def check_sides(source: TablesSource, trained: StoreRecord, known: Sequence[NodesById]) -> None:
    """Refuses edges if neither the column names nor the ids show which column is which side.

    `known` finds the sources and the targets of the run's own graph, if its store is available.
    """
    source = tables_like(source, trained)
    paths = table_files(source)["edges"]
    if kind_of(paths) == "Matrix Market":
        return
    table = open_table(paths, source.edges, pair_clues(trained.reading, known))
    if set(SIDES) & set(named_columns(table, source.edges, trained.reading)):
        return
    columns = edge_columns(table, source.edges, trained.reading)
    places = [columns[end] for end in SIDES]
    batches = [
        [read_ids(table, at, first, each).unique() for at, each in zip(places, cells, strict=True)]
        for first, cells in table.batches(places)
    ]
    if not batches:
        return
    ids = [joined(list(column)).unique() for column in zip(*batches, strict=True)]
    described = [Side(source, side, trained).nodes for side in range(2)]

    def are_on(side: int, given: pa.Array) -> np.ndarray:
        finders: list[Nodes | NodesById | None] = [described[side], *known[side : side + 1]]
        found = [each.find(given) >= 0 for each in finders if each is not None]
        return np.any([np.zeros(len(given), bool), *found], axis=0)

    as_given = np.concatenate([are_on(0, ids[0]), are_on(1, ids[1])])
    swapped = np.concatenate([are_on(1, ids[0]), are_on(0, ids[1])])
    # New nodes match neither side, so the order with more matches need not be the right one.
    is_clear = _rules_out(as_given, swapped)
    if not table.named:  # The sources then come first, unless the ids say otherwise.
        is_clear = not _rules_out(swapped, as_given)
    if not is_clear:
        raise unclear_sides(table, places)


def _rules_out(one_way: np.ndarray, other_way: np.ndarray) -> bool:
    """Tells whether the ids fit one order of the columns so well that the other is ruled out.

    Each array says, for one order of the columns, which ids are nodes of their side.
    """
    only_one_fits = one_way.all() and not other_way.all()
    return bool(only_one_fits or (one_way.any() and not other_way.any()))
