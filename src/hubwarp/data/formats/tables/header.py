"""This module finds where a text table begins, and tells its header from a first row of data."""

import io
import re
from collections.abc import Callable, Iterable, Sequence
from itertools import chain, islice, takewhile
from pathlib import Path
from typing import NamedTuple

from hubwarp.config.tables import Dialect
from hubwarp.data.formats.tables.names import is_usual, key
from hubwarp.data.formats.tables.rows import COMMENT, SPACE, TITLE_ROWS, Syntax, find_delimiter
from hubwarp.errors import HubwarpError

_FEWEST_LINES = 24
_MOST_LINES = 500
_ENOUGH_BYTES = 2**18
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
    header: str = ""
    """This is the header's line, unless it could also be a row of numbers."""


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def head_lines(blocks: Iterable[str]) -> list[str]:
    """Returns a text's first lines: enough rows to judge by, and any comments among them."""
    lines: list[str] = []
    rows = 0
    size = 0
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
    wanted = {key(name) for name in [*clues.names, *dialect.asked_names()]} - {""}
    if hint := _EXCELS_HINT.fullmatch(lines[0] if lines else ""):
        lines = ["#", *lines[1:]]
    delimiter = dialect.delimiter or (hint[1] if hint else find_delimiter(lines))
    rows, numbers = Syntax(delimiter).commonest_rows(lines)
    if not rows:
        cause = f"{path} has no rows within {_MOST_LINES_SEARCHED:,} lines, or its quotes stay open"
        raise HubwarpError(f"{cause}; name the file that holds the table")
    cells = width = len(rows[0])
    while width > 2 and not any(row[width - 1] for row in rows):
        width -= 1
    rows = [row[:width] for row in rows]
    at = _title_rows(rows, clues, wanted, dialect.header)
    rows = rows[at:]
    line = numbers[at]

    # Empty lines just above the data may be rows, in a table without ids. So is a line that begins
    # with a number, which is refused later.
    above = takewhile(lambda text: not is_number(text.split(delimiter)[0]), lines[: line - 1])
    filled = {n: text for n, text in enumerate(above, 1) if text.strip(' \t,;|"')}
    skip = max(filled, default=0)
    is_header = dialect.header is not False and _is_header(rows, clues, wanted)
    names = None
    header = ""
    if not is_header and dialect.header is not False:
        names = _names_above(filled.get(skip, ""), delimiter, width, wanted)
    if names:
        del filled[skip]
        if len(names) != width:  # Reading the first row then refuses it.
            cells = width = len(names)
            rows = [(row + [""] * width)[:width] for row in rows]
    elif is_header or dialect.header:
        names, *rows = rows
        skip = line + "".join(names).count("\n")
        if not "".join(names).isdigit():
            header = lines[line - 1]
            rows = [row for row in rows if row != names]
    elif is_header is None:
        cause = f"{path}, line {line}: '{lines[line - 1][:60]}' may be a header or data"
        raise HubwarpError(cause, "set the table's `header` to true or false", key="header")
    if names:
        names = [names[0].lstrip("#%") or names[0], *names[1:]]
        names = [name or (str(at + 1) if at else "") for at, name in enumerate(names)]
    title = next((text for text in filled.values() if not COMMENT.match(text)), "")
    return TextLayout(delimiter, width, cells, skip, names, rows, title, header)


def _names_above(line: str, delimiter: str, width: int, wanted: set[str]) -> list[str] | None:
    """Returns the names in a line that is no row: a comment, as SNAP's, or an uneven header."""
    rows, _ = Syntax(delimiter).commonest_rows([line.lstrip("#% ").rstrip(delimiter)])
    names = rows[0] if rows else []
    is_named = any(is_usual(name) or key(name) in wanted for name in names)
    if line.lstrip()[:1] in ("#", "%"):
        return names if is_named and len(names) == width else None
    if len(names) < 2 or any(map(is_number, names)):
        return None
    if line.startswith('"') and len(names) == width - 1:
        return ["", *names]  # R leaves out the name of its row names.
    is_header = is_usual(names[0]) or key(names[0]) in wanted
    return names if len(names) == width or (is_header and delimiter != SPACE) else None


def _title_rows(rows: list[list[str]], clues: Clues, wanted: set[str], header: bool | None) -> int:
    """Counts the rows that are titles, although they are as wide as the table.

    Such a row is padded with empty cells, or stands above a row that has a header's names. A word
    above numbers does not show a header by itself, as the word may be a faulty cell.
    """
    padded = 0
    for at, (first, *rest) in enumerate(rows[: min(TITLE_ROWS, len(rows) - 1)]):
        # A node without a label also has only its first cell.
        if at == padded and rest and not any(rest) and (" " in first or len(rest) > 1):
            padded = at if is_number(first) else at + 1
        elif header is False:
            break
        elif _names_columns(rows[at], wanted) or (
            is_usual(first) and _is_text_above_numbers(rows[at:], clues)
        ):
            return at
        if is_number(first) or _holds_data(rows[at:], clues):
            break
    return padded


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


def _is_header(cells: Sequence[list[str]], clues: Clues, wanted: set[str]) -> bool | None:
    """Tells whether the first row is a header. The result is None if it could be either."""
    first, *body = cells
    if _names_columns(first, wanted) or _is_text_above_numbers(cells, clues):
        return True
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
