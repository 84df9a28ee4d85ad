"""This module matches the ids of a table to the ends of the edges."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.edges import EdgeTable
from hubwarp.data.formats.tables.ends import suggests_two_kinds
from hubwarp.data.formats.tables.ids import TEXT, Distinct, joined
from hubwarp.data.formats.tables.listing import read_listing
from hubwarp.data.formats.tables.nodes import Nodes
from hubwarp.data.formats.tables.table import Table
from hubwarp.errors import HubwarpError
from hubwarp.scratch import scratch_in
from hubwarp.store.record import SIDES

_THINGS = re.compile(
    "item|product|sku|asin|movie|film|video|book|isbn|song|track|artist|album|game|recipe|course|"
    "merchant|shop|store|business|restaurant|venue|article|paper|post|page|tag|genre|disease"
)
_MOST_CANDIDATES = 32


class Ends:
    """This holds all the ids that an edge list has at each end."""

    def __init__(self, table: Table, columns: Mapping[str, int]) -> None:
        self._table = table
        self._columns = {end: columns[end] for end in SIDES}
        self._names = [names.key(table.names[columns[end]]) for end in SIDES] if table.named else []
        found = [Distinct(), Distinct()]
        with scratch_in(Path()) as scratch:
            EdgeTable(table, self._columns, scratch).scan(found)
        self._ids = [each.all() for each in found]
        self._all = Nodes(joined(self._ids), "")

    def start_above_zero(self) -> bool:
        return self._all.numeric and self._all.ids[0].as_py() > 0

    def id_column(self, table: Table, usual: int | None, taken: Sequence[int]) -> int | None:
        """Returns `usual`, unless another column is named as an end or matches far better."""
        if usual is None and self._all.numeric:
            return None  # Any column of small numbers would match.
        free = [at for at in range(len(table.names)) if at not in taken]
        likely = [at for at in free if names.is_usual(table.names[at])]
        matches = {at: self._matches(table, at) for at in [*free[:_MOST_CANDIDATES], *likely]}
        best = max(matches, key=matches.__getitem__, default=None)
        if best is None or matches[best] == 0:
            return usual
        good = [at for at in matches if 2 * matches[at] > matches[best]]
        named = [at for at in good if names.key(table.names[at]) in self._names and at in likely]
        named = [at for at in named if names.ends_in_id(table.names[at])]
        if named and (usual is None or names.key(table.names[usual]) not in self._names):
            return named[0]
        # With numeric ids a measure may match by chance, so it replaces only a column without
        # matches.
        keeps = usual in good or (
            self._all.numeric and best not in likely and matches.get(usual or 0)
        )
        return usual if keeps else best

    def side_of(self, table: Table, id_at: int) -> str | None:
        """Returns the end whose ids the column holds, if the column's name or ids tell."""
        name = names.key(table.names[id_at])
        if name in self._names:
            return SIDES[self._names.index(name)]
        source, target = self._overlaps(table, id_at)
        if source == target:
            return None
        return SIDES[1 if target > source else 0]

    def are_two_kinds(self, tables: Sequence[tuple[Table, int]]) -> bool:
        """Tells whether the graph is bipartite. `tables` pairs node tables with id columns."""
        things = sum(bool(_THINGS.search(name)) for name in self._names)
        if suggests_two_kinds(self._table, self._columns):
            if things:
                return True
            raise HubwarpError(
                f"{self._table.path}: {self._table.listed(list(self._columns.values()))} may be "
                "two kinds of node, each with ids of its own, or one; say which with "
                "--bipartite or --no-bipartite"
            )
        if len(self._all) < sum(map(len, self._ids)):
            return False
        one_sided = [min(self._overlaps(*each)) == 0 for each in tables]
        return all(one_sided) if tables else things == 1

    def _matches(self, table: Table, at: int) -> int:
        """Counts the first rows' cells that name a node, or returns 0 if many cells repeat."""
        cells = {row[at] for row in table.head}
        if len(cells) < 0.9 * len(table.head):
            return 0
        return int(np.count_nonzero(self._all.find(pa.array(list(cells), TEXT)) >= 0))

    def _overlaps(self, table: Table, id_at: int) -> list[float]:
        """Returns the Jaccard similarity of the table's ids with the ids of each end."""
        nodes = Nodes(read_listing(table, id_at, []).ids, "")
        shared = [int(np.count_nonzero(nodes.find(ids) >= 0)) for ids in self._ids]
        return [n / (len(nodes) + len(ids) - n) for n, ids in zip(shared, self._ids, strict=True)]
