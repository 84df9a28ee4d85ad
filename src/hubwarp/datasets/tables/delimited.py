"""CSV, TSV and whitespace text. pyarrow reads each regular block, and Python the others."""

import itertools
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from hubwarp.config.tables import Dialect
from hubwarp.datasets.tables.head import TextLayout
from hubwarp.datasets.tables.rows import SPACE, Row, split_rows
from hubwarp.datasets.tables.table import Batch, Table, numbered
from hubwarp.datasets.tables.text import line_blocks
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

_MAX_QUOTED_BYTES = 16 * 2**20
_COMMENT = re.compile(rb"^\s*[#%]+( |$)", re.MULTILINE)


class DelimitedTable(Table):
    """A table in a text file, read block by block."""

    def __init__(self, path: Path, dialect: Dialect, layout: TextLayout) -> None:
        self.path, self.head, self.decimal = path, layout.head, dialect.decimal
        self.named, self.names = bool(layout.names), layout.names or numbered(layout.width)
        self.delimiter = layout.delimiter
        self.keeps_empty_rows = False
        self._layout, self._encoding = layout, dialect.encoding
        self._first_rows: list[int] = []
        """Of each block that has been read."""
        self._noted: set[str] = set()
        self._worded = next((at for at, n in enumerate(self.names) if n and not n.isdigit()), None)
        """A column in which the header shows where it recurs, as in files that were joined."""

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        first = 0
        for index, (line, block) in enumerate(self._blocks()):
            self._first_rows[index : index + 1] = [first]
            cells = None if self.keeps_empty_rows else self._regular(block, columns)
            if cells is None:
                rows = [row.cells for row in self._rows(line, block)]
                cells = [pa.array([row[at] for row in rows], pa.string()) for at in columns]
            if count := len(cells[0]):
                yield Batch(first, cells)
            first += count

    def place(self, row: int) -> str:
        """Reads the file again, since lines are not counted while all is well."""
        index = bisect_right(self._first_rows, row) - 1
        rows = self._rows(*next(itertools.islice(self._blocks(), index, None)))
        found = next(itertools.islice(rows, row - self._first_rows[index], None), None)
        return f"line {found.line}" if found else super().place(row)

    def _blocks(self) -> Iterator[tuple[int, bytes]]:
        """The data in whole rows, each block with the number of its first line."""
        skip = self._layout.skip - self.keeps_empty_rows * self._layout.empty_above
        line, held = 1 + skip, b""
        closed_cells, closed = _closed_cells(self._layout.delimiter), 0
        for block in line_blocks(self.path, self._encoding):
            if skip:
                *skipped, block = block.split(b"\n", skip)
                skip -= len(skipped)
            held += block.replace(b"\t", b" ") if self.delimiter == SPACE else block
            if b'"' in held and (match := closed_cells.match(held, closed)):
                closed = match.end()
                if len(held) - closed > _MAX_QUOTED_BYTES:
                    break
                if closed < len(held):
                    continue
            if held:
                yield line, held
            line, held, closed = line + held.count(b"\n"), b"", 0
        if held:
            line += held.count(b"\n", 0, closed)
            raise HubwarpError(
                f"{self.path}, line {line}: a quote opens and is not closed; close or remove it"
            )

    def _regular(self, block: bytes, columns: Sequence[int]) -> list[pa.Array] | None:
        """The columns, or None if the block needs a closer look."""
        layout = self._layout
        if (b"#" in block or b"%" in block) and _COMMENT.search(block):
            return None
        if layout.delimiter == SPACE and b'"' not in block:
            block = _single_spaced(block)
        elif b'"' in block and _has_loose_quotes(block, layout.delimiter):
            return None
        names = numbered(layout.cells)
        read = {*columns, self._worded or 0}
        wanted = [names[at] for at in read] + names[layout.width :]
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    use_threads=False, column_names=names, block_size=len(block) + 1
                ),
                pyarrow.csv.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pa.string()),
                    include_columns=wanted,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if any(pc.any(pc.not_equal(table[name], "")).as_py() for name in names[layout.width :]):
            return None
        cells = {at: pc.utf8_trim_whitespace(table[names[at]].combine_chunks()) for at in read}
        if self._worded is not None and _holds(cells[self._worded], self.names[self._worded]):
            return None
        may_have_empty_rows = all(_holds(each, "") for each in cells.values())
        return None if may_have_empty_rows else [cells[at] for at in columns]

    def _rows(self, line: int, block: bytes) -> Iterator[Row]:
        width = self._layout.width
        for row in split_rows(block.decode().split("\n")[:-1], self._layout.delimiter, line):
            if not any(row.cells):
                if self.keeps_empty_rows:
                    yield row._replace(cells=[""] * width)
            elif row.is_comment(width):
                self._note(row, "comments")
            elif self._worded is not None and row.cells[:width] == self.names:
                self._note(row, "repeats of the header")
            elif row.fits(width):
                yield row
            else:
                found = max(row.reach, min(len(row.cells), width))
                raise HubwarpError(
                    f"{self.path}, line {row.line}: the row has {found} cells, but the table has "
                    f"{width} columns; give every cell, quote those that hold "
                    f"{self.delimiter!r}, or set the table's `delimiter`"
                )

    def _note(self, row: Row, kind: str) -> None:
        if kind not in self._noted:
            self._noted.add(kind)
            log.info("%s: %s are skipped, first on line %d", self.path, kind, row.line)


def _holds(cells: pa.Array, text: str) -> bool:
    return bool(pc.any(pc.equal(cells, text)).as_py())


def _closed_cells(delimiter: str) -> re.Pattern[bytes]:
    """Matches cells up to one that stays open. A cell of several lines must end at its quote."""
    ends = re.escape(delimiter) + r"\n"
    plain = rf'(?! *")[^{ends}]*+'
    one_line = rf' *+"(?:[^"\n]++|"")*+"[^{ends}]*+'
    several = r' *+"(?:[^"]++|"")*+" *'
    return re.compile(rf"(?:(?:{plain}|{one_line}|{several})[{ends}])*+".encode())


def _has_loose_quotes(block: bytes, delimiter: str) -> bool:
    """Whether spaces lead a quote, which pyarrow would then take as text."""
    if delimiter == SPACE:
        return b"  " in block or b"\n " in block or b" \n" in block or block.startswith(b" ")
    loose = rf'(^|{re.escape(delimiter)}) +"'.encode()
    return b' "' in block and bool(re.search(loose, block, re.MULTILINE))


def _single_spaced(block: bytes) -> bytes:
    while b"  " in block:
        block = block.replace(b"  ", b" ")
    return block.replace(b"\n ", b"\n").replace(b" \n", b"\n").removeprefix(b" ")
