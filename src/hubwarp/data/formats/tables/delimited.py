"""This module reads CSV, TSV and other delimited text as a table, block by block."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hubwarp.config.tables import Dialect, EdgeFile
from hubwarp.data.formats.tables.header import TextLayout
from hubwarp.data.formats.tables.rows import COMMENT, Syntax
from hubwarp.data.formats.tables.table import RowBatch, Table, numbered
from hubwarp.data.formats.tables.text import text_blocks
from hubwarp.errors import HubwarpError

_MAX_QUOTED_BYTES = 16 * 2**20
OR_ADJACENCY = "If each row lists a node and then its neighbours, set `edges.adjacency` to true"


class DelimitedTable(Table):
    """This is a table in text. Comments, empty rows and repeats of the header are skipped."""

    def __init__(self, path: Path, dialect: Dialect, layout: TextLayout, text: str = "") -> None:
        """Any `text` is read in place of the file."""
        self.path = path
        self.head = layout.head
        self.title = layout.title
        self.dialect = dialect
        self.named = bool(layout.names)
        self.names = layout.names or numbered(layout.width)
        self.delimiter = layout.delimiter
        self.keeps_empty_rows = False
        self._layout = layout
        self._text = text
        self._syntax = Syntax(layout.delimiter)
        self._has_words = any(name and not name.isdigit() for name in self.names)
        """Only a header with words can be told from data, where joined files repeat it."""
        self._first_rows: list[int] = []
        """This holds the number of the first row of each block that has been read."""

    def batches(self, columns: Sequence[int]) -> Iterator[RowBatch]:
        first = 0
        for index, (line, block) in enumerate(self._blocks()):
            self._first_rows[index : index + 1] = [first]
            cells = self._parsed(line, block, columns)[0]
            if len(cells[0]):
                yield RowBatch(first, cells)
            first += len(cells[0])

    def place(self, row: int) -> str:
        """Finds a row's line by reading the file again, as batches do not keep line numbers."""
        index = bisect_right(self._first_rows, row) - 1
        line, block = next(islice(self._blocks(), index, None))
        lines = np.delete(self._lines(line, block), self._parsed(line, block, [0])[1])
        at = row - self._first_rows[index]
        return f"line {lines[at]}" if at < len(lines) else super().place(row)

    def _blocks(self) -> Iterator[tuple[int, str]]:
        """Yields the data in tidied blocks of whole rows, each with its first line's number."""
        syntax = self._syntax
        skip = self._layout.skip
        line = 1 + skip
        from_file = text_blocks(self.path, self.dialect.encoding, self._is_filler)
        blocks = map(syntax.marked, [self._text] if self._text else from_file)
        for block in blocks:
            if skip:
                *skipped, block = block.split("\n", skip)
                skip -= len(skipped)
            while (closed := syntax.closed_length(block)) < len(block):
                more = next(blocks, "") if len(block) - closed < _MAX_QUOTED_BYTES else ""
                if not more:
                    line += block.count("\n", 0, closed)
                    raise HubwarpError(
                        f"{self.path}, line {line}: a quote opens and is not closed; close it"
                    )
                block += more
            if block:
                yield line, syntax.tidied(block)
            line += block.count("\n")

    def _parsed(
        self, line: int, block: str, columns: Sequence[int]
    ) -> tuple[list[pa.Array], np.ndarray]:
        """Returns the block's `columns`, and the positions of the rows that are skipped."""
        layout = self._layout
        beyond = range(layout.width, layout.cells)
        read = [*dict.fromkeys(columns), *beyond]
        found, misfits = self._syntax.parse(
            block, layout.cells, read, keep_empty=self.keeps_empty_rows
        )
        cells = dict(zip(read, found, strict=True))
        skipped = np.array([row.number - 1 for row in misfits], int)
        for row in misfits:
            if not self._is_filler(row.text):
                raise self._misfit(self._lines(line, block)[row.number - 1], row.actual_columns)
        positions = np.delete(np.arange(len(found[0]) + len(misfits)), skipped)
        for at in beyond:
            filled = pc.index(pc.equal(cells[at], ""), False).as_py()
            if filled >= 0:
                raise self._misfit(self._lines(line, block)[positions[filled]], at + 1)
        # A row that has no data in the columns that are read may have some in the others.
        if self._lack_data(cells).any():
            whole = self._syntax.parse(
                block, layout.cells, range(layout.width), keep_empty=self.keeps_empty_rows
            )[0]
            lacking = self._lack_data(dict(enumerate(whole)))
            cells = {at: each.filter(~lacking) for at, each in cells.items()}
            skipped = np.append(skipped, positions[lacking])
        return [cells[at] for at in columns], skipped

    def _lack_data(self, cells: Mapping[int, pa.Array]) -> np.ndarray:
        """Tells for each row whether its `cells` are all empty, or all repeat the header."""
        rows = len(next(iter(cells.values())))
        are_empty = np.full(rows, not self.keeps_empty_rows)
        are_names = np.full(rows, self._has_words)
        for at, each in cells.items():
            if are_empty.any():
                are_empty &= pc.binary_length(each).to_numpy() == 0
            if are_names.any() and at < len(self.names):
                are_names &= pc.equal(each, self.names[at]).to_numpy(zero_copy_only=False)
        return are_empty | are_names

    def _is_filler(self, line: str) -> bool:
        """Tells whether a line holds no data. The line is judged alone, without its quotes.

        An id may begin with # or % too, so that sign must stand alone, or the row must not fit.
        """
        cells = [cell.strip(' \t"') for cell in self._syntax.marked(line).split(self._syntax.mark)]
        is_comment = cells[0][:1] in ("#", "%") and len(cells) != self._layout.cells
        is_header = self._has_words and cells == self.names
        return not any(cells) or is_comment or is_header or bool(COMMENT.match(line))

    def _lines(self, line: int, block: str) -> list[int]:
        return [n for n, _ in self._syntax.texts(block, line, keep_empty=self.keeps_empty_rows)]

    def _misfit(self, line: int, cells: int) -> HubwarpError:
        fix = f"give every cell, quote those that hold {self.delimiter!r}, or set the table's "
        fix += "`delimiter`"
        return HubwarpError(
            f"{self.path}, line {line}: the row has {cells} cells, but the table has "
            f"{self._layout.width} columns",
            f"{fix}. {OR_ADJACENCY}" if isinstance(self.dialect, EdgeFile) else fix,
            file=self.path,
        )
