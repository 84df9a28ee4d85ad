"""This module finds where a text table begins, and tells its header from a first row of data."""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from hubwarp.config.tables import Dialect
from hubwarp.data.formats.tables.names import is_usual, key
from hubwarp.data.formats.tables.rows import COMMENT, TITLE_ROWS, Row, Syntax, find_delimiter
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

_FEWEST_LINES, _MOST_LINES, _ENOUGH_BYTES = 24, 500, 2**18
_MOST_LINES_SEARCHED = 2**17
_MOST_EDGE_COLUMNS = 4
_EXCELS_HINT = re.compile(r'"?sep=([\t !#-~])"?', re.IGNORECASE)
_NUMBER = re.compile(r"[+\-\u2212]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
NO_VALUE = {"", "na", "nan", "n/a", "null", "inf", "-inf", "true", "false"}


class Clues(NamedTuple):
    """Clues hold what is known of a table before the table is opened."""

    names: Sequence[str] = ()
    """The table is expected to have columns of these names."""
    is_node: Callable[[str], bool] | None = None
    all_nodes_known: bool = False
    """If this is true, a cell that `is_node` rejects is certainly no node."""


class TextLayout(NamedTuple):
    """A layout holds a text table's delimiter, width, header and first rows."""

    delimiter: str
    width: int
    cells: int
    """A row has this many cells, which exceeds `width` if the rows end with a delimiter."""
    skip: int = 0
    """This many lines lie above the data."""
    names: list[str] | None = None
    head: Sequence[list[str]] = ()
    title: str = ""


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def head_lines(blocks: Iterable[str]) -> list[str]:
    lines: list[str] = []
    rows = size = 0
    for line in islice(chain.from_iterable(map(io.StringIO, blocks)), _MOST_LINES_SEARCHED):
        lines.append(line[:-1])
        if line.strip() and not COMMENT.match(line):
            rows += 1
            size += len(line)
        if rows >= _MOST_LINES or (rows >= _FEWEST_LINES and size >= _ENOUGH_BYTES):
            break
    return lines


def find_layout(path: Path, lines: list[str], dialect: Dialect, clues: Clues) -> TextLayout:
    """Returns the layout that a table's `head_lines` show."""
    clues = clues._replace(names=[*clues.names, *dialect.asked_names()])
    if hint := _EXCELS_HINT.fullmatch(lines[0] if lines else ""):
        lines = ["#", *lines[1:]]
    syntax = Syntax(dialect.delimiter or (hint[1] if hint else find_delimiter(lines)))
    rows = [row for row in syntax.rows("".join(f"{line}\n" for line in lines)) if row.reach]
    if not rows and len(lines) == _MOST_LINES_SEARCHED:
        raise HubwarpError(
            f"{path} begins with {len(lines):,} or more blank lines or comments, which is the "
            "limit; remove them"
        )
    if not rows:
        if any(line.count('"') % 2 for line in lines):
            raise HubwarpError(
                f"{path}: a quote opens in the first row and is not closed; close it"
            )
        raise HubwarpError(f"{path} has no rows; name the file that holds the table")
    # In a tie the later rows win, since titles come first.
    cells = mode(len(row.cells) for row in reversed(rows))
    width = max(min(cells, 2), *(row.reach for row in rows if len(row.cells) == cells))
    rows = [row for row in rows if row.fits(width) or row.text[0] not in "#%"]

    at, is_header = _find_start(rows, width, clues, dialect.header)
    first = rows[at]
    if is_header is None:
        raise HubwarpError(
            f"{path}, line {first.line}: '{lines[first.line - 1][:60]}' may be a header or data",
            "set the table's `header` to true or false",
            key="header",
        )
    title = " ".join(cell for row in rows[:at] for cell in row.cells if cell)
    if title:
        log.info("%s: skipped as a title: %r", path, title[:60])
    names: list[str] | None = None
    if is_header:
        names = _names(first, width)
        width = len(names)
        skip = first.line - 1 + first.text.count("\n")
    else:
        # Empty lines just above the data may be rows, in a table without ids.
        above = lines[: first.line - 1]
        skip = max((n for n, line in enumerate(above, 1) if line.strip(' \t,;|"')), default=0)
        if skip and dialect.header is None and COMMENT.match(lines[skip - 1]):
            comment = syntax.rows(lines[skip - 1].lstrip("#% ") + "\n")
            names = _commented_names(comment, width, clues)
    head = [row.cells[:width] for row in rows[at + 1 if is_header else at :] if row.fits(width)]
    head = [row for row in head if row != names or all(map(is_number, row))]
    return TextLayout(syntax.delimiter, width, max(cells, width), skip, names, head, title)


def _names(header: Row, width: int) -> list[str]:
    names = [header.cells[0].lstrip("#%") or header.cells[0], *header.cells[1:]]
    if header.text.startswith('"') and len(names) == width - 1:
        names.insert(0, "")  # R leaves out the name of its row names.
    elif not header.fits(width):
        width = header.reach
    return [name or (str(at + 1) if at else "") for at, name in enumerate(names[:width])]


def _commented_names(comment: Sequence[Row], width: int, clues: Clues) -> list[str] | None:
    """Returns the column names in the last comment, where SNAP and NumPy write the header."""
    cells = comment[0].cells if comment else []
    named = any(is_usual(cell) or key(cell) in map(key, clues.names) for cell in cells)
    return _names(comment[0], width) if named and len(cells) == width else None


def _find_start(
    rows: Sequence[Row], width: int, clues: Clues, header: bool | None
) -> tuple[int, bool | None]:
    """Returns the index of the first row after any title, and whether that row is a header.

    The second result is None if nothing tells.
    """
    cells = [(row.cells + [""] * width)[:width] for row in rows]
    wanted = {key(name) for name in clues.names} - {""}
    start = 0
    while start + 1 < min(len(rows), TITLE_ROWS) and _is_title(rows[start], width):
        start += 1
    if header is False:
        return start, False
    # A row as wide as the table is a title only if a later row is surely the header. A word above
    # numbers does not show that by itself, as the word may be a faulty cell.
    for at in range(start, min(len(rows), TITLE_ROWS)):
        above = rows[max(at - 1, start)]
        is_set_apart = rows[at].line > above.line + 1
        # A padded title has only its first cell, and a row that names groups of columns has gaps.
        is_padded = above.reach == 1 < rows[at].reach
        may_be_header = is_padded or (
            is_usual(cells[at][0]) and (is_set_apart or "" in above.cells)
        )
        if not _is_title(rows[at], width) and (
            _names_columns(cells[at], wanted)
            or (may_be_header and _is_text_above_numbers(cells[at:], clues))
            or (is_set_apart and _is_text_above_numbers([row[:1] for row in cells[at:]], clues))
        ):
            return at, True
        if is_number(cells[at][0]) or _holds_data(cells[at:], clues):
            break
    body = cells[start:]
    is_header = header or _is_text_above_numbers(body, clues) or _is_header(body, clues)
    if start and not is_header and _is_uneven_header(rows[start - 1]):
        return start - 1, True
    return start, is_header


def _is_title(row: Row, width: int) -> bool:
    """Tells whether a row does not fit the table, or is a title that a spreadsheet has padded.

    A node without a label also has only its first cell, so a padded title must hold a space.
    """
    is_padded = width > 1 and row.reach == 1 and " " in row.cells[0]
    return not is_number(row.cells[0]) and (is_padded or not row.fits(width))


def _is_uneven_header(row: Row) -> bool:
    """Tells whether a row that does not fit the rest is more like a header than a title."""
    is_named = is_usual(row.cells[0]) or row.text.startswith('"')
    return is_named and row.reach > 1 and not any(map(is_number, row.cells))


def _names_columns(first: Sequence[str], wanted: set[str]) -> bool:
    asked = [cell for cell in first if key(cell) in wanted]
    if asked and (len(asked) >= len(wanted) or not is_number(asked[0])):
        return True
    return sum(map(is_usual, first)) >= min(2, len(first)) and not is_number(first[0])


def _is_text_above_numbers(cells: Sequence[list[str]], clues: Clues) -> bool:
    """Tells whether a word stands above cells that are mostly numbers, so some may be faulty."""
    if is_number(cells[0][0]) or _holds_data(cells, clues):
        return False
    for name, *column in zip(*cells, strict=True):
        values = [cell for cell in column if cell.lower() not in NO_VALUE]
        is_word = name.lower() not in NO_VALUE and not is_number(name)
        if is_word and 2 * sum(map(is_number, values)) > len(values):
            return True
    return False


def _holds_data(cells: Sequence[list[str]], clues: Clues) -> bool:
    """Tells whether the first row has a fraction, a node, or a word that recurs below."""
    first, *body = cells
    if any(is_number(cell) and not cell.isdigit() for cell in first):
        return True
    words = [cell for cell in first[:2] if cell and not is_number(cell)]
    below = {cell for row in body if row != first for cell in row[:2]}
    return any(word in below or (clues.is_node and clues.is_node(word)) for word in words)


def _is_header(cells: Sequence[list[str]], clues: Clues) -> bool | None:
    """Tells whether the first row is a header, where its names and the numbers below do not.

    The result is None if the row could be either.
    """
    first, *body = cells
    if _counts_columns(first, body):
        return True
    if is_number(first[0]):
        return False
    if is_usual(first[0]) and all(first[0] not in row[:2] for row in body):
        return True
    if _holds_data(cells, clues):
        return False
    if not first[0] or any(map(is_usual, first)):
        return True
    if any(map(is_number, first)) or first[0].lower() in NO_VALUE:
        return False
    # u1 above u2 is an id; a word without digits above ids that all have some is a name.
    if shape(first[0]) in {shape(row[0]) for row in body}:
        return None if first[:2] == ["node1", "node2"] else False
    if clues.all_nodes_known or (body and all("0" in shape(row[0]) for row in body)):
        return True if clues.all_nodes_known or "0" not in shape(first[0]) else None
    return None


def _counts_columns(first: Sequence[str], body: Sequence[list[str]]) -> bool:
    """Tells whether the first row is 0, 1, 2 and so on, as pandas heads unnamed columns.

    A row of only 0, 1 is as likely to be an edge.
    """
    numbers = first[1:] if not first[0] or is_usual(first[0]) else first
    if list(numbers) != [str(n) for n in range(len(numbers))]:
        return False
    if len(numbers) < len(first) or len(numbers) > _MOST_EDGE_COLUMNS:
        return True
    return bool(body) and not any(row[0].isdigit() for row in body)


def shape(cell: str) -> str:
    """Returns the cell with each run of digits as one 0, so that u1 and u23 compare equal."""
    return re.sub(r"\d+", "0", cell)
