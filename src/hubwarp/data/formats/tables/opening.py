"""This module opens a table's files as the kind of table that their content shows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal

from hubwarp.config.tables import Dialect, EdgeFile
from hubwarp.data.formats.tables.delimited import DelimitedTable
from hubwarp.data.formats.tables.head import find_layout
from hubwarp.data.formats.tables.header import Clues
from hubwarp.data.formats.tables.partitions import PartitionFile, partition_cells
from hubwarp.data.formats.tables.table import RowBatch, Table
from hubwarp.data.formats.tables.text import open_text
from hubwarp.data.formats.tables.typed import ArrayTable, ParquetTable
from hubwarp.errors import HubwarpError

_PARTS_IN_HEAD = 32
_ROWS_OF_A_PART = 24

Kind = Literal["parquet", "npy", "Matrix Market", "JSON", "a web page or XML", "text"]

_STARTS: dict[Kind, str] = {
    "parquet": "par1\x15",
    "npy": "\u201cnumpy[\x01-\x03]",  # The first byte is given as Windows-1252 reads it.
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
    kind = kind_of(paths)
    partitions = partition_cells(paths, [*clues.names, *spec.asked_names()])
    if len(paths) > 1:
        return Parts(paths, partitions, spec, clues)
    return _open_file(paths[0], kind, partitions[0], spec, clues)


def _open_file(
    path: Path, kind: Kind, partition: Mapping[str, str], spec: Dialect, clues: Clues
) -> Table:
    table: Table
    match kind:
        case "text":
            table = DelimitedTable(path, spec, find_layout(path, spec, clues))
        case "npy":
            table = ArrayTable(path, pairs=isinstance(spec, EdgeFile))
        case "parquet":
            table = ParquetTable(path)
        case _:
            name = "JSON or JSON Lines" if kind == "JSON" else kind
            raise HubwarpError(f"{path} is {name}, which is not read here; save it as CSV")
    table.dialect = spec
    return PartitionFile(table, partition) if partition else table


class Parts(Table):
    """This is a table in many files, whose columns match by name, or by place without a header."""

    def __init__(
        self,
        paths: Sequence[Path],
        partitions: Sequence[Mapping[str, str]],
        spec: Dialect,
        clues: Clues,
    ) -> None:
        """`partitions` has, for each file, the cells that its folders give partition columns."""
        self._paths = paths
        self._partitions = partitions
        self._clues = clues
        self.dialect = spec
        first = self._part(0)
        self.path = Path(f"{first.path} (and {len(paths) - 1:,} more)")
        self.names = first.names
        self.named = first.named
        self.dated = first.dated
        self.index = first.index
        self.delimiter = first.delimiter
        stored = [name for name in first.names if name not in partitions[0]]
        self._clues = clues._replace(names=stored if first.named else ())
        self._starts = {0: first}
        self.head = self._sampled_head() if partitions[0] else []
        if not self.head:
            self.head = next((part.head for part in self._parts() if part.head), [])

    def batches(self, columns: Sequence[int]) -> Iterator[RowBatch]:
        rows = 0
        for part in self._parts():
            self._starts[rows] = part
            places = columns
            if part.names != self.names and part.named and self.named:
                places = [part.require(self.names[at], "path") for at in columns]
            elif (part.named and not self.named) or len(part.names) != len(self.names):
                raise HubwarpError(f"{part.path} has other columns than the first part; match them")
            for _, cells in part.batches(places):
                yield RowBatch(rows, cells)
                rows += len(cells[0])

    def place(self, row: int) -> str:
        start = max(each for each in self._starts if each <= row)
        part = self._starts[start]
        return f"{part.path}, {part.place(row - start)}"

    def _sampled_head(self) -> list[list[str]]:
        """Returns rows from across the partitions, since one partition is not typical of all."""
        count = min(len(self._paths), _PARTS_IN_HEAD)
        parts = [self._part(at * len(self._paths) // count) for at in range(count)]
        heads = [part.head for part in parts if part.names == self.names]
        rows = max(map(len, heads))
        return [row for head in heads for row in head[: max(rows // len(heads), _ROWS_OF_A_PART)]]

    def _part(self, number: int) -> Table:
        path = self._paths[number]
        partition = self._partitions[number]
        return _open_file(path, kind_of([path]), partition, self.dialect, self._clues)

    def _parts(self) -> Iterator[Table]:
        return map(self._part, range(len(self._paths)))
