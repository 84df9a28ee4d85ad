"""Opening a table's files as the kind of table that their content shows them to be."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from hubwarp.config.tables import Dialect, EdgeFile
from hubwarp.datasets.tables.delimited import DelimitedTable
from hubwarp.datasets.tables.head import find_layout
from hubwarp.datasets.tables.header import Clues
from hubwarp.datasets.tables.table import RowBatch, Table
from hubwarp.datasets.tables.text import open_text
from hubwarp.datasets.tables.typed import ArrayTable, ParquetTable
from hubwarp.errors import HubwarpError

Kind = Literal["parquet", "npy", "Matrix Market", "JSON", "a web page or XML", "text"]

_STARTS: dict[Kind, str] = {
    "parquet": "par1\x15",
    "npy": "\u201cnumpy[\x01-\x03]",  # Its first byte, as Windows-1252 reads it.
    "Matrix Market": ".{0,9}%matrixmarket",
    "JSON": r'\s*(\{\s*["}]|\[\s*[\[\]{]|\[ *[-\d"][^]\n]*,[^]\n]*\] *\n)',
    "a web page or XML": r"\s*<(!doctype|html|\?xml)",
    "text": "",
}


def kind_of(paths: Sequence[Path]) -> Kind:
    with open_text(paths[0], None) as file:
        start = file.read(4096).lower()
    kind = next(kind for kind, pattern in _STARTS.items() if re.match(pattern, start))
    if len(paths) > 1 and kind not in ("text", "parquet"):
        raise HubwarpError(f"{paths[0]} is {kind}, which is not read in parts; name one file")
    return kind


def open_table(paths: Sequence[Path], spec: Dialect, clues: Clues) -> Table:
    table: Table
    match kind_of(paths):
        case _ if len(paths) > 1:
            table = Parts(paths, spec, clues)
        case "text":
            table = DelimitedTable(paths[0], spec, find_layout(paths[0], spec, clues))
        case "npy":
            table = ArrayTable(paths[0], pairs=isinstance(spec, EdgeFile))
        case "parquet":
            table = ParquetTable(paths[0])
        case kind:
            name = "JSON or JSON Lines" if kind == "JSON" else kind
            raise HubwarpError(f"{paths[0]} is {name}, which is not read here; save it as CSV")
    table.dialect = spec
    return table


class Parts(Table):
    """A table in many files. Their columns are matched by name, or without a header by place."""

    def __init__(self, paths: Sequence[Path], spec: Dialect, clues: Clues) -> None:
        first = open_table(paths[:1], spec, clues)
        self.path = Path(f"{first.path} (and {len(paths) - 1:,} more)")
        self.names, self.named, self.dated = first.names, first.named, first.dated
        self.index, self.delimiter, self._paths = first.index, first.delimiter, paths
        self._clues = clues._replace(names=first.names if first.named else ())
        self.dialect, self._starts = spec, {0: first}
        self.head = next((part.head for part in self._parts() if part.head), [])

    def batches(self, columns: Sequence[int]) -> Iterator[RowBatch]:
        rows = 0
        for part in self._parts():
            self._starts[rows], places = part, columns
            if part.names != self.names and part.named and self.named:
                places = [part.require(self.names[at], "path") for at in columns]
            elif part.named > self.named or len(part.names) != len(self.names):
                raise HubwarpError(f"{part.path} has other columns than the first part; match them")
            for _, cells in part.batches(places):
                yield RowBatch(rows, cells)
                rows += len(cells[0])

    def place(self, row: int) -> str:
        part = self._starts[start := max(each for each in self._starts if each <= row)]
        return f"{part.path}, {part.place(row - start)}"

    def _parts(self) -> Iterator[Table]:
        return (open_table([path], self.dialect, self._clues) for path in self._paths)
