"""An edge list, or an adjacency matrix in a Matrix Market file."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from hubwarp.config.tables import EdgeFile
from hubwarp.datasets.tables.header import Clues
from hubwarp.datasets.tables.ids import Distinct, joined, read_ids
from hubwarp.datasets.tables.market import MarketTable
from hubwarp.datasets.tables.nodes import Nodes
from hubwarp.datasets.tables.numbers import Numbers
from hubwarp.datasets.tables.opening import open_table
from hubwarp.datasets.tables.table import Batch, Table
from hubwarp.errors import HubwarpError
from hubwarp.progress import log, progress

_WEIGHT_FIX = "correct it, or set `edges.weight` to false"
_MOST_IN_A_LOOKUP = 2**23


def open_edges(path: Path, spec: EdgeFile, clues: Clues) -> Table:
    return open_table(path, spec, clues.asking(spec.source, spec.target, spec.weight), pairs=True)


class EdgeList:
    """Parses its file once, and keeps the ids on disk until the nodes are known."""

    def __init__(self, table: Table, columns: Mapping[str, int], scratch: Path) -> None:
        self._table, self._spool = table, scratch / "edges"
        self._ends, self._weight = [columns["source"], columns["target"]], columns.get("weight")
        self.reading: dict[str, Any] = {
            role: table.names[at] if table.named else at + 1 for role, at in columns.items()
        }
        self.weights: np.ndarray | None = None
        log.info("%s: %s", table.path, ", ".join(f"{k} '{v}'" for k, v in self.reading.items()))
        if unused := table.others(*columns.values()):
            hint = "; `edges.weight` can name one" if self._weight is None else ""
            log.info("%s: columns that are not used: %s%s", table.path, table.listed(unused), hint)

    def scan(self, distinct: Distinct | None) -> None:
        """Reads the weights, and adds the ids to `distinct`."""
        table, weighted = self._table, [] if self._weight is None else [self._weight]
        numbers, weights = Numbers(table, weighted, _WEIGHT_FIX), [np.empty(0, np.float32)]
        with (
            pa.OSFile(str(self._spool), "w") as file,
            progress("parse edges", None, "edges") as advance,
        ):
            for first, cells in table.batches([*self._ends, *weighted]):
                ends = [
                    read_ids(table, at, first, each)
                    for at, each in zip(self._ends, cells, strict=False)
                ]
                batch = pa.record_batch(ends, names=["source", "target"])
                with pa.ipc.new_stream(file, batch.schema) as writer:
                    writer.write(batch)
                if distinct:
                    distinct.add(joined(ends))
                if weighted:
                    weights.append(_weights(table, first, numbers.of(Batch(first, cells[2:]))))
                advance(len(batch))
        if self._spool.stat().st_size == 0:
            raise HubwarpError(f"{table.path} has a header but no edges; add them")
        self.weights = np.concatenate(weights) if weighted else None

    def blocks(self, nodes: Nodes) -> Iterator[np.ndarray]:
        first = 0
        for ids in self._spooled(0 if nodes.numeric else min(len(nodes), _MOST_IN_A_LOOKUP)):
            block = nodes.find(ids).reshape(2, -1)
            if block.min() < 0:
                row, end = divmod(int((block.T < 0).argmax()), 2)
                at = end * block.shape[1] + row
                raise self._table.fault(first + row, nodes.unknown(ids[at : at + 1]))
            first += block.shape[1]
            yield block

    def _spooled(self, least: int) -> Iterator[pa.Array]:
        """The sources and then the targets, of at least so many edges at a time."""
        held: list[pa.Table] = []
        with pa.OSFile(str(self._spool)) as file:
            size = file.size()
            while file.tell() < size:
                held.append(pa.ipc.open_stream(file).read_all())
                if sum(map(len, held)) >= least or file.tell() == size:
                    yield joined([each[end].chunk(0) for end in (0, 1) for each in held])
                    held = []


class Adjacency:
    """An entry in row i and column j is an edge from the i-th node to the j-th."""

    def __init__(self, path: Path, spec: EdgeFile, *, directed: bool) -> None:
        self.table = table = MarketTable(path, spec)
        if not table.sparse or table.shape[0] != table.shape[1]:
            raise HubwarpError(
                f"{path} is not a square matrix in the coordinate format; save the adjacency "
                "matrix as a sparse one"
            )
        if spec.source or spec.target or (spec.weight and not table.valued):
            raise HubwarpError(f"{path} has no such columns; leave only the path under `edges`")
        self._mirrored = table.symmetric and directed
        self.weights: np.ndarray | None = None
        if table.valued and spec.weight is not False:
            parts = [_weights(table, *block) for block in Numbers(table, [2], _WEIGHT_FIX).blocks()]
            self.weights = np.concatenate([np.empty(0, np.float32), *parts])
        if self._mirrored and self.weights is not None:
            crossing = np.concatenate([[], *(each[0] != each[1] for each in table.positions())])
            self.weights = np.append(self.weights, self.weights[crossing.astype(bool)])

    def blocks(self, node_of_row: np.ndarray) -> Iterator[np.ndarray]:
        for block in self.table.positions():
            yield node_of_row[block]
        for block in self.table.positions() if self._mirrored else ():
            yield node_of_row[block[::-1, block[0] != block[1]]]


def lines_of_edge(
    table: Table,
    blocks: Iterator[np.ndarray],
    ends: tuple[int, int],
    weights: np.ndarray,
    directed: bool,
) -> str:
    """Where an edge is first listed, and where with another weight."""
    rows, first = [], 0
    for block in blocks:
        same = (block[0] == ends[0]) & (block[1] == ends[1])
        if not directed:
            same |= (block[0] == ends[1]) & (block[1] == ends[0])
        rows.append(first + np.flatnonzero(same))
        first += len(same)
    found = np.concatenate(rows)
    other = found[(weights[found] != weights[found[0]]).argmax()]
    return f"{table.path}, {table.place(int(found[0]))} and {table.place(int(other))}"


def _weights(table: Table, first: int, block: np.ndarray) -> np.ndarray:
    if block.min() < 0:
        row = int((block < 0).argmax())
        raise table.fault(first + row, f"the weight {block[row, 0]:g} is below 0; {_WEIGHT_FIX}")
    return block[:, 0].astype(np.float32)
