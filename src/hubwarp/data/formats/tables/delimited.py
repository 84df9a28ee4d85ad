"""This module reads CSV, TSV and whitespace-delimited text.

pyarrow splits the text, but cannot handle comments, blanks before a quote, or rows that differ in
their trailing delimiters. A block with any of these goes to the csv module.
"""

import itertools
import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from hubwarp.config.tables import Dialect
from hubwarp.data.formats.tables.head import TextLayout
from hubwarp.data.formats.tables.rows import SPACE, Row, split_rows
from hubwarp.data.formats.tables.table import RowBatch, Table, numbered
from hubwarp.data.formats.tables.text import text_blocks
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

_MAX_QUOTED_BYTES = 16 * 2**20
_COMMENT = re.compile(r"^\s*[#%]+( |$)", re.MULTILINE)


class DelimitedTable(Table):
    """This is a table in a text file, which is read block by block."""

    def __init__(self, path: Path, dialect: Dialect, layout: TextLayout) -> None:
        self.path = path
        self.head = layout.head
        self.dialect = dialect
        self.named = bool(layout.names)
        self.names = layout.names or numbered(layout.width)
        self.delimiter = layout.delimiter
        self._layout = layout
        self.keeps_empty_rows = False
        self._first_rows: list[int] = []
        """This holds the number of the first row of each block that has been read."""
        self._noted: set[str] = set()
        self._word_column = next(
            (at for at, name in enumerate(self.names) if name and not name.isdigit()), None
        )
        """This is the first column with a word for a name. It reveals a repeat of the header.

        Headers repeat in files that were concatenated.
        """

    def batches(self, columns: Sequence[int]) -> Iterator[RowBatch]:
        first = 0
        for index, (line, block) in enumerate(self._blocks()):
            self._first_rows[index : index + 1] = [first]
            cells = None if self.keeps_empty_rows else self._regular(block, columns)
            if cells is None:
                rows = [row.cells for row in self._rows(line, block)]
                cells = [pa.array([row[at] for row in rows], pa.string()) for at in columns]
            if count := len(cells[0]):
                yield RowBatch(first, cells)
            first += count

    def place(self, row: int) -> str:
        """Finds a row's line by reading the file again, as batches do not keep line numbers."""
        index = bisect_right(self._first_rows, row) - 1
        rows = self._rows(*next(itertools.islice(self._blocks(), index, None)))
        found = next(itertools.islice(rows, row - self._first_rows[index], None), None)
        return f"line {found.line}" if found else super().place(row)

    def _blocks(self) -> Iterator[tuple[int, str]]:
        """Yields the data in blocks of whole rows, each after the number of its first line."""
        skip = self._layout.skip
        if self.keeps_empty_rows:
            skip -= self._layout.empty_above
        line = 1 + skip
        closed = _closed_cells(self._layout.delimiter)
        blocks = text_blocks(self.path, self.dialect.encoding, self._is_skipped)
        for block in blocks:
            if skip:
                *skipped, block = block.split("\n", skip)
                skip -= len(skipped)
            block = block.replace("\t", " ") if self.delimiter == SPACE else block
            while '"' in block:
                match = closed.match(block)
                if not match or match.end() >= len(block):
                    break
                is_too_long = len(block) - match.end() > _MAX_QUOTED_BYTES
                more = "" if is_too_long else next(blocks, "")
                if not more:
                    line += block.count("\n", 0, match.end())
                    raise HubwarpError(
                        f"{self.path}, line {line}: a quote opens and is not closed; close it"
                    )
                block += more
            yield line, block
            line += block.count("\n")

    def _is_skipped(self, line: str) -> bool:
        """Tells whether a line is filler. The line is judged alone, without following quotes."""
        cells = line.split(None if self.delimiter == SPACE else self.delimiter)
        row = Row(0, [cell.strip(' \t"') for cell in cells], line)
        return not any(row.cells) or row.is_comment(self._layout.width) or self._is_header(row)

    def _is_header(self, row: Row) -> bool:
        return self._word_column is not None and row.cells[: self._layout.width] == self.names

    def _regular(self, block: str, columns: Sequence[int]) -> list[pa.Array] | None:
        """Returns the columns as pyarrow parses them, or None if the block needs the csv module."""
        layout = self._layout
        if ("#" in block or "%" in block) and _COMMENT.search(block):
            return None
        if layout.delimiter == SPACE and '"' not in block:
            block = _single_spaced(block)
        elif '"' in block and _has_loose_quotes(block, layout.delimiter):
            return None
        names = numbered(layout.cells)
        read = {*columns, self._word_column or 0}
        types = dict.fromkeys([names[at] for at in read] + names[layout.width :], pa.string())
        try:
            content = block.encode()
            table = read_csv(
                pa.BufferReader(content),
                ReadOptions(use_threads=False, column_names=names, block_size=len(content) + 1),
                ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
                ConvertOptions(check_utf8=False, column_types=types, include_columns=list(types)),
            )
        except pa.ArrowInvalid:
            return None
        if any(pc.any(pc.not_equal(table[name], "")).as_py() for name in names[layout.width :]):
            return None
        cells = {at: pc.utf8_trim_whitespace(table[names[at]].combine_chunks()) for at in read}
        word_column = self._word_column
        if word_column is not None and _holds(cells[word_column], self.names[word_column]):
            return None
        may_have_empty_rows = all(_holds(each, "") for each in cells.values())
        return None if may_have_empty_rows else [cells[at] for at in columns]

    def _rows(self, line: int, block: str) -> Iterator[Row]:
        width = self._layout.width
        for row in split_rows(block.split("\n")[:-1], self._layout.delimiter, line):
            if not any(row.cells):
                if self.keeps_empty_rows:
                    yield row._replace(cells=[""] * width)
            elif row.is_comment(width):
                self._note(row, "comments")
            elif self._is_header(row):
                self._note(row, "repeats of the header")
            elif row.fits(width):
                yield row
            else:
                found = max(row.reach, min(len(row.cells), width))
                raise HubwarpError(
                    f"{self.path}, line {row.line}: the row has {found} cells, but the table has "
                    f"{width} columns",
                    f"give every cell, quote those that hold {self.delimiter!r}, or set the "
                    "table's `delimiter`",
                    file=self.path,
                )

    def _note(self, row: Row, kind: str) -> None:
        if kind not in self._noted:
            self._noted.add(kind)
            log.info("%s: %s are skipped, first on line %d", self.path, kind, row.line)


def _holds(cells: pa.Array, text: str) -> bool:
    return bool(pc.any(pc.equal(cells, text)).as_py())


def _closed_cells(delimiter: str) -> re.Pattern[str]:
    """Returns a pattern that matches cells up to the first whose quote stays open.

    A cell of several lines must end at its closing quote.
    """
    ends = re.escape(delimiter) + r"\n"
    plain = rf'(?! *")[^{ends}]*+'
    one_line = rf' *+"(?:[^"\n]++|"")*+"[^{ends}]*+'
    several = r' *+"(?:[^"]++|"")*+" *'
    return re.compile(rf"(?:(?:{plain}|{one_line}|{several})[{ends}])*+")


def _has_loose_quotes(block: str, delimiter: str) -> bool:
    """Tells whether spaces may precede a quote, which pyarrow would then take as text."""
    if delimiter == SPACE:
        return _single_spaced(block) != block
    return ' "' in block and bool(re.search(rf'(?m)(^|{re.escape(delimiter)}) +"', block))


def _single_spaced(block: str) -> str:
    while "  " in block:
        block = block.replace("  ", " ")
    return block.replace("\n ", "\n").replace(" \n", "\n").removeprefix(" ")
