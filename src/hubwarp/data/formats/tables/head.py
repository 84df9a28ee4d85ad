"""This module infers the layout of a text table from its first lines."""

import io
import re
from collections.abc import Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from hubwarp.config.tables import Dialect
from hubwarp.data.formats.tables.header import Clues, find_start, is_number
from hubwarp.data.formats.tables.names import is_usual, key
from hubwarp.data.formats.tables.rows import SPACE, Row, find_delimiter, is_comment, split_rows
from hubwarp.data.formats.tables.text import text_blocks
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

_FEWEST_LINES, _MOST_LINES, _ENOUGH_BYTES = 24, 500, 2**18
_MOST_LINES_SEARCHED = 2**17
_EXCELS_HINT = re.compile(r'"?sep=([\t -~])"?', re.IGNORECASE)


class TextLayout(NamedTuple):
    """A layout holds a text table's delimiter, width, header and first rows."""

    delimiter: str
    width: int
    cells: int
    """Most rows have this many cells, which exceeds `width` if they end with a delimiter."""
    skip: int
    """This many lines lie above the first row of data."""
    names: list[str] | None = None
    head: Sequence[list[str]] = ()
    empty_above: int = 0
    """This many of the skipped lines are empty ones just above the data."""


def head_lines(path: Path, encoding: str | None) -> list[str]:
    lines: list[str] = []
    rows = size = 0
    all_lines = chain.from_iterable(map(io.StringIO, text_blocks(path, encoding)))
    for line in islice(all_lines, _MOST_LINES_SEARCHED):
        line = line[:-1]
        lines.append(line)
        if line.strip() and not is_comment(line):
            rows += 1
            size += len(line)
        if rows >= _MOST_LINES or (rows >= _FEWEST_LINES and size >= _ENOUGH_BYTES):
            break
    return lines


def find_layout(path: Path, dialect: Dialect, clues: Clues) -> TextLayout:
    lines = head_lines(path, dialect.encoding)
    delimiter = dialect.delimiter
    clues = clues._replace(names=[*clues.names, *dialect.asked_names()])
    if hint := _EXCELS_HINT.fullmatch(lines[0] if lines else ""):
        delimiter = delimiter or hint[1]
        lines[0] = ""
    delimiter = delimiter or find_delimiter(lines)
    rows = [row for row in split_rows(lines, delimiter) if row.reach and not is_comment(row.text)]
    if not rows and len(lines) == _MOST_LINES_SEARCHED:
        raise HubwarpError(
            f"{path} begins with {len(lines):,} or more blank lines or comments, which is the "
            "limit; remove them"
        )
    if not rows:
        raise HubwarpError(f"{path} has no rows; name the file that holds the table")
    # In a tie the later rows win, since titles come first.
    cells = mode(len(row.cells) for row in reversed(rows))
    width = max(min(cells, 2), *(row.reach for row in rows if len(row.cells) == cells))
    rows = [row for row in rows if not row.is_comment(width)]

    at, is_header = find_start(rows, width, clues, dialect.header)
    may_be_above = at and not is_header and dialect.header is not False
    if may_be_above and _is_uneven_header(rows[at - 1], delimiter):
        at -= 1
        is_header = True
    first = rows[at]
    if is_header is None:
        raise HubwarpError(
            f"{path}, line {first.line}: '{first.text[:60]}' may be a header or data",
            "set the table's `header` to true or false",
            key="header",
        )
    for title in rows[:at]:
        log.info("%s, line %d: skipped as a title: %s", path, title.line, title.text[:60])
    names: list[str] | None
    if is_header:
        names = _names(first, width)
        width = len(names)
        skip = first.line + sum(cell.count("\n") for cell in first.cells)
    else:
        skip = first.line - 1
        commented = dialect.header is None and lines[:skip]
        names = _commented_names(commented or [], delimiter, width, clues)
    data_at = at + 1 if is_header else at
    head = [row.cells[:width] for row in rows[data_at:] if row.fits(width)]
    filled = [number for number, line in enumerate(lines[:skip], 1) if line.strip(f' "{delimiter}')]
    empty_above = 0 if is_header else skip - max(filled, default=1 if hint else 0)
    return TextLayout(delimiter, width, max(cells, width), skip, names, head, empty_above)


def _is_uneven_header(row: Row, delimiter: str) -> bool:
    """Tells whether a row that does not fit the rest is more like a header than a title."""
    if row.reach < 2 or any(map(is_number, row.cells)):
        return False
    named = is_usual(row.cells[0]) and delimiter != SPACE
    return named or row.text.startswith('"')


def _names(header: Row, width: int) -> list[str]:
    names = [header.cells[0].lstrip("#%") or header.cells[0], *header.cells[1:]]
    if header.text.startswith('"') and len(names) == width - 1:
        names.insert(0, "")  # R leaves out the name of its row names.
    elif not header.fits(width):
        width = header.reach
    return [name or (str(at + 1) if at else "") for at, name in enumerate(names[:width])]


def _commented_names(
    above: Sequence[str], delimiter: str, width: int, clues: Clues
) -> list[str] | None:
    """Returns the column names in the last comment, where SNAP and NumPy write the header."""
    last = next((line for line in reversed(above) if line.strip()), "")
    if not is_comment(last):
        return None
    row = next(split_rows([last.lstrip("#% ")], delimiter))
    wanted = set(map(key, clues.names))
    named = any(is_usual(cell) or key(cell) in wanted for cell in row.cells)
    return _names(row, width) if named and len(row.cells) == width else None
