"""This module reads an edge list, or an adjacency matrix in a Matrix Market file."""

import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hubwarp.config.sources import TablesSource
from hubwarp.data.formats.tables.expression import Expression, Filtered, filtered
from hubwarp.data.formats.tables.ids import Distinct, as_text, joined, read_ids
from hubwarp.data.formats.tables.listing import read_listing
from hubwarp.data.formats.tables.market import MarketTable
from hubwarp.data.formats.tables.nodes import Nodes
from hubwarp.data.formats.tables.numbers import Numbers, holds_dates, times
from hubwarp.data.formats.tables.splits import check_parts, own_split, row_splits
from hubwarp.data.formats.tables.table import RowBatch, Table
from hubwarp.errors import HubwarpError
from hubwarp.progress import log, progress
from hubwarp.store.encoding import Reading
from hubwarp.store.record import SIDES

_MOST_IN_A_LOOKUP = 2**23


class EdgeTable:
    """This parses an edge list once, and keeps the ids on disk until the nodes are known."""

    def __init__(
        self,
        table: Table,
        columns: Mapping[str, int],
        scratch: Path,
        missing: str | None = None,
        values: Collection[int] | None = None,
    ) -> None:
        """`missing` says what takes the place of a missing weight.

        If the edges are events, `values` lists their columns of features, outcomes and labels.
        """
        self._are_events = values is not None
        self._unused = table.others(*columns.values(), *(values or ()))
        self._missing = missing
        self.table = table
        self._columns = columns
        self._spool = scratch / "edges"
        self.reading: dict[str, Any] = {role: table.name_for(at) for role, at in columns.items()}
        self.weights: np.ndarray | None = None
        self.times: np.ndarray | None = None
        self.dated = "time" in columns and holds_dates(table, columns["time"])
        log.info("%s: %s", table.path, ", ".join(f"{k} '{v}'" for k, v in self.reading.items()))
        if unused := self._unused:
            hint = "; `edges.weight` can name one" if "weight" not in columns else ""
            log.info("%s: columns that are not used: %s%s", table.path, table.listed(unused), hint)

    def scan(self, distinct: Sequence[Distinct | None]) -> None:
        """Reads the edges' weights and times, and collects each end's ids in its `distinct`."""
        table = self.table
        columns = self._columns
        weights = []
        edge_times = []
        numbers = Numbers(table, [columns.get("weight", 0)], "edges.weight", gaps=True)
        read_times = times(table, columns.get("time", 0), "edges.time")
        with self._spool.open("wb") as file, progress("parse edges", None, "edges") as advance:
            for first, found in table.batches(list(columns.values())):
                cells = dict(zip(columns, found, strict=True))
                ends = [read_ids(table, columns[n], first, cells[n], "edges.where") for n in SIDES]
                batch = pa.record_batch(ends, names=SIDES)
                with pa.ipc.new_stream(file, batch.schema) as writer:
                    writer.write(batch)
                for ids, gathered in zip(ends, distinct, strict=True):
                    if gathered:
                        gathered.add(ids)
                if "weight" in cells:
                    values = numbers.of(RowBatch(first, [cells["weight"]]))[:, 0]
                    if not self._are_events:
                        values = nonnegative_weights(table, first, values)
                    weights.append(values)
                if "time" in cells:
                    edge_times.append(read_times(first, cells["time"]))
                advance(len(batch))
        if self._spool.stat().st_size == 0:
            raise HubwarpError(f"{table.path} has a header but no edges; add them")
        self.weights = np.concatenate(weights) if weights else None
        self.times = np.concatenate(edge_times) if edge_times else None
        if self.weights is not None:
            self._fill_gaps(self.weights)

    def own_splits(self) -> np.ndarray | None:
        """Returns each edge's code in `SPLITS`, if the table has a split of its own."""
        table = self.table
        columns = own_split(table, self._unused)
        if not columns:
            return None
        log.info("%s: the links' split is in %s", table.path, table.listed(columns))
        codes = row_splits(read_listing(table, None, columns), columns)
        check_parts(table, codes, ["test"])
        return codes

    def _fill_gaps(self, weights: np.ndarray) -> None:
        gaps = np.isnan(weights)
        if not gaps.any():
            return
        table = self.table
        row = int(gaps.argmax())
        name = table.names[self._columns["weight"]]
        if gaps.all():
            cause = f"column '{name}' is empty throughout"
            fix = "fill it in, or set `edges.weight: false`"
            raise table.fault(row, cause, fix, key="edges.weight", value=False)
        if self._missing is None:
            cause = f"column '{name}' is empty"
            fix = "replace it with a number, or set `edges.missing` to median or one"
            raise table.fault(row, cause, fix, key="edges.missing", value="median")
        if self._are_events and self._missing == "median":
            return  # The median is that of the training events, which are not yet known.
        fill = np.median(weights[~gaps]) if self._missing == "median" else 1
        weights[gaps] = fill
        log.warning(
            "%s, %s: column %r is empty; the edges without a weight, %s in all, get %g",
            *(table.path, table.place(row), name, f"{gaps.sum():,}", fill),
        )

    def blocks(self, nodes: Sequence[Nodes], *, drop: bool) -> Iterator[np.ndarray]:
        """Yields the edges in blocks of shape [2, n], each end numbered within its own `nodes`.

        An id that is no node is refused, or becomes -1 with `drop`.
        """
        first = 0
        text_ids = max(0 if each.numeric else len(each) for each in nodes)
        for ends in self._spooled(min(text_ids, _MOST_IN_A_LOOKUP)):
            if nodes[0] is nodes[1]:
                block = nodes[0].find(joined(ends)).reshape(2, -1)
            else:
                block = np.stack([each.find(ids) for each, ids in zip(nodes, ends, strict=True)])
            if block.min() < 0 and not drop:
                row, end = divmod(int((block.T < 0).argmax()), 2)
                raise nodes[end].unknown(self.table, first + row, ends[end][row : row + 1])
            first += block.shape[1]
            yield block

    def _spooled(self, least: int) -> Iterator[list[pa.Array]]:
        """Yields the sources and targets from disk. All but the last batch have `least` or more."""
        held: list[pa.Table] = []
        with pa.OSFile(str(self._spool)) as file:
            size = file.size()
            while file.tell() < size:
                held.append(pa.ipc.open_stream(file).read_all())
                if sum(map(len, held)) >= least or file.tell() == size:
                    yield [joined([each[end].chunk(0) for each in held]) for end in SIDES]
                    held = []
        pa.default_memory_pool().release_unused()  # Building the graph needs the most memory.


def with_both_ends(table: Table, columns: Mapping[str, int]) -> Table:
    """Returns the table without the rows that lack an id at either end."""
    kept = [np.empty(0, bool)]
    for _, ends in table.batches([columns[end] for end in SIDES]):
        kept.append(np.all([np.asarray(pc.not_equal(as_text(ids), "")) for ids in ends], axis=0))
    is_whole = np.concatenate(kept)
    if is_whole.all() or not is_whole.any():
        return table
    log.warning("%s: %s rows lack an id, and are dropped", table.path, f"{(~is_whole).sum():,}")
    return Filtered(table, is_whole)


def filtered_like(table: Table, trained: Reading) -> Table:
    """Gives new edges the `where` of training, if they have its columns and none of their own."""
    if table.dialect.where or not trained.where:
        return table
    try:
        Expression(table, trained.where, "where")
    except HubwarpError:
        log.warning("%s lacks a column of %r, so all its rows are edges", table.path, trained.where)
        return table
    return filtered(table, trained.where, logging.WARNING)


def read_adjacency(
    table: MarketTable, source: TablesSource
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the edges and their weights. An entry is an edge from its row to its column."""
    spec = source.edges
    square = table.shape[0] == table.shape[1]
    if not table.sparse or not (square or source.bipartite):
        raise HubwarpError(
            f"{table.path} is not a square matrix in the coordinate format",
            "save a sparse one, and set `bipartite` if its rows and columns are two kinds of node",
        )
    named = (spec.source, spec.target, spec.time, spec.features, spec.outcomes, spec.label)
    if any(named) or (spec.weight and not table.valued):
        raise HubwarpError(f"{table.path} has no such columns; leave only the path under `edges`")
    mirrored = source.directed or bool(source.bipartite)
    positions, values = table.entries("edges.weight", mirrored=mirrored)
    weighted = table.valued and spec.weight is not False
    return positions, nonnegative_weights(table, 0, values) if weighted else None


def lines_of_edge(
    table: Table, blocks: Iterator[np.ndarray], weights: np.ndarray, ways: list[tuple[int, int]]
) -> tuple[str, tuple[int, int]]:
    """Says where an edge is first listed, and where it is listed again with another weight.

    `ways` are the edge's directions. The second result is the direction of the first listing.
    """
    first = 0
    rows: dict[int, tuple[int, int]] = {}
    for block in blocks:
        for way in ways:
            rows |= dict.fromkeys(first + np.flatnonzero(np.equal(block.T, way).all(axis=1)), way)
        first += block.shape[1]
    row = min(rows)
    other = min(each for each in rows if weights[each] != weights[row])
    return f"{table.path}, {table.place(int(row))} and {table.place(int(other))}", rows[row]


def nonnegative_weights(table: Table, first: int, values: np.ndarray) -> np.ndarray:
    if (values < 0).any():
        row = int((values < 0).argmax())
        cause = f"the weight {values[row]:g} is below 0"
        fix = "correct it, or set `edges.weight: false`"
        raise table.fault(first + row, cause, fix, key="edges.weight")
    return values.astype(np.float32)
