"""This module cuts text into rows and cells. csv finds the delimiter, and pyarrow parses."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv

from hubwarp.data.formats.tables.table import numbered

SPACE = " "
"""As a delimiter, this stands for any run of spaces and tabs."""
TITLE_ROWS = 10
COMMENT = re.compile(r"^ *[#%]++(?: .*)?$", re.MULTILINE)
_DELIMITERS = "\t;|, "
"""These are in order of preference. The comma comes late, as it may be a decimal mark."""
_SNIFFED_LINES = 40
_QUOTED = r'"(?:[^"]++|"")*+"'


def find_delimiter(lines: Sequence[str]) -> str:
    """Returns the delimiter of the lines, or a tab if they have one column."""
    # An empty line near the top sets a title apart.
    top = lines[: min(TITLE_ROWS, len(lines) - 2)]
    start = max((at for at, line in enumerate(top) if not line.strip()), default=0)
    text = "\n".join(line.strip(" ") for line in lines[start:] if not COMMENT.match(line))
    # The sniffer is misled by what a cell holds, and by the spaces around a cell.
    text = re.sub(r"""(?<![^\s;|,])"(?:[^"]++|"")*+"|[^\s;|,]+""", "x", text)
    text = re.sub(r" *+([\t;|,]) *+|( ) ++", r"\1\2", text)
    sample = [line for line in text.split("\n") if "x" in line]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    for titles in range(min(TITLE_ROWS, len(sample) // 2) + 1):
        with suppress(csv.Error):
            return sniffer.sniff("\n".join(sample[titles:_SNIFFED_LINES]), _DELIMITERS).delimiter
    return "\t"


class Row(NamedTuple):
    """This is one row of a table's head."""

    line: int
    text: str
    cells: list[str]
    """The cells come without the spaces around them."""

    @property
    def reach(self) -> int:
        """Counts the cells up to the last one that is not empty."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)

    def fits(self, width: int) -> bool:
        return self.reach <= width <= len(self.cells)


class Syntax:
    """A syntax parses blocks of text that have one delimiter."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self.mark = delimiter if len(delimiter.encode()) == 1 else "\x1f"
        """pyarrow takes a delimiter of one byte, so this character stands in for a longer one."""
        mark = re.escape(self.mark)
        # A quoted cell of several lines must end at its closing quote, or else a stray quote could
        # swallow the rows up to the next one.
        cell = rf'(?:(?! *")[^{mark}\n]*+| *+"(?:[^"\n]++|"")*+"[^{mark}\n]*+| *+{_QUOTED} *)'
        row = rf"{COMMENT.pattern}\n|(?:{cell}{mark})*+{cell}\n"
        self._row = re.compile(row, re.MULTILINE)
        self._rows = re.compile(f"(?:{row})*+", re.MULTILINE)
        self._untidy = re.compile(
            rf"{COMMENT.pattern}|(?<![^{mark}\n]) *+({_QUOTED})", re.MULTILINE
        )

    def marked(self, text: str) -> str:
        """Returns the text with `mark` as its delimiter. The other methods take such text."""
        return text.replace("\t" if self.mark == SPACE else self.delimiter, self.mark)

    def closed_length(self, block: str) -> int:
        """Returns the length of the block up to the first row whose quote stays open."""
        match = self._rows.match(block) if '"' in block else None
        return match.end() if match else len(block)

    def tidied(self, block: str) -> str:
        """Empties the lines of comments, and removes the spaces that pyarrow would take as text."""
        has_comments = ("#" in block or "%" in block) and COMMENT.search(block)
        has_loose_quotes = '"' in block and (self.mark == SPACE or ' "' in block)
        # The odd pieces are quoted cells, which stay as they are.
        pieces = self._untidy.split(block) if has_comments or has_loose_quotes else [block]
        if self.mark == SPACE:
            text = "\0".join(pieces[::2])
            while "  " in text:
                text = text.replace("  ", " ")
            pieces[::2] = text.replace("\n ", "\n").replace(" \n", "\n").lstrip(" ").split("\0")
        return "".join(filter(None, pieces))

    def parse(
        self, block: str, width: int, columns: Iterable[int], *, keep_empty: bool = False
    ) -> tuple[list[pa.Array], list[InvalidRow]]:
        """Returns the `columns` of a tidied block's rows of `width` cells, and the other rows."""
        misfits = []

        def set_aside(row: InvalidRow) -> str:
            misfits.append(row)
            return "skip"

        names = numbered(width)
        types = {names[at]: pa.string() for at in columns}
        content = block.encode()
        table = read_csv(
            pa.BufferReader(content),
            ReadOptions(use_threads=False, column_names=names, block_size=len(content) + 1),
            ParseOptions(
                delimiter=self.mark,
                newlines_in_values=True,
                ignore_empty_lines=not keep_empty,
                invalid_row_handler=set_aside,
            ),
            ConvertOptions(check_utf8=False, column_types=types, include_columns=list(types)),
        )
        cells = [each.chunk(0) if len(each) else each.combine_chunks() for each in table.columns]
        if self.mark != self.delimiter:
            cells = [pc.replace_substring(each, self.mark, self.delimiter) for each in cells]
        if not block.isascii() or any(each in block for each in ' \t"' if each != self.mark):
            cells = list(map(pc.utf8_trim_whitespace, cells))
        return cells, misfits

    def texts(
        self, block: str, line: int, *, keep_empty: bool = False
    ) -> Iterator[tuple[int, str]]:
        """Yields each row's first line and text, of a tidied block that begins at `line`."""
        for text in self._row.findall(block):
            if keep_empty or text != "\n":
                yield line, text
            line += text.count("\n")

    def rows(self, text: str) -> list[Row]:
        """Returns the rows of a short text, whatever their widths, up to any open quote."""
        block = self.marked(text)
        block = self.tidied(block[: self.closed_length(block)])
        widths = {row.number: row.actual_columns for row in self.parse(f"{block}\n", 1, [0])[1]}
        by_width = defaultdict(list)
        for number, placed in enumerate(self.texts(block, 1), 1):
            by_width[widths.get(number, 1)].append(placed)
        rows = []
        for width, group in by_width.items():
            columns = self.parse("".join(own for _, own in group), width, range(width))[0]
            cells = pa.concat_arrays(columns).to_pylist()
            rows += [Row(*placed, cells[at :: len(group)]) for at, placed in enumerate(group)]
        return sorted(rows)
