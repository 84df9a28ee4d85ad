"""This module tells a table's header from its title and from its first row of data."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from hubwarp.data.formats.tables.names import is_usual, key
from hubwarp.data.formats.tables.rows import Row

_TITLE_ROWS = 10
_MOST_EDGE_COLUMNS = 4
_NUMBER = re.compile(r"[+\-\u2212]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
NO_VALUE = {"", "na", "nan", "n/a", "null", "inf", "-inf", "true", "false"}


class Clues(NamedTuple):
    """Clues hold what is known of a table before the table is opened."""

    names: Sequence[str] = ()
    """The table is expected to have columns of these names."""
    is_node: Callable[[str], bool] | None = None
    all_nodes_known: bool = False
    """If this is true, a cell that `is_node` rejects is certainly no node."""


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def find_start(
    rows: Sequence[Row], width: int, clues: Clues, header: bool | None
) -> tuple[int, bool | None]:
    """Returns the index of the first row after any title, and whether that row is a header.

    The second result is None if nothing tells.
    """
    cells = [(row.cells + [""] * width)[:width] for row in rows]
    wanted = {key(name) for name in clues.names} - {""}
    for at, row in enumerate(rows[:_TITLE_ROWS] if header is not False else ()):
        if row.fits(width) and not _is_padded_title(row, width):
            if _names_columns(cells[at], wanted) or _is_text_above_numbers(cells[at:], clues):
                return at, True
            if is_number(row.cells[0]) or _holds_data(cells[at:], clues):
                break
    at = 0
    while at + 1 < min(len(rows), _TITLE_ROWS) and _is_title(rows[at], width):
        at += 1
    return at, _is_header(cells[at:], clues) if header is None else header


def _is_title(row: Row, width: int) -> bool:
    return not is_number(row.cells[0]) and (not row.fits(width) or _is_padded_title(row, width))


def _is_padded_title(row: Row, width: int) -> bool:
    """Tells whether a row is a title that a spreadsheet has padded with empty cells.

    A node without a label also has only its first cell, so a title must hold a space.
    """
    return width > 1 and row.reach == 1 and " " in row.cells[0]


def _names_columns(first: Sequence[str], wanted: set[str]) -> bool:
    asked = [cell for cell in first if key(cell) in wanted]
    if asked and (len(asked) >= len(wanted) or not is_number(asked[0])):
        return True
    return sum(map(is_usual, first)) >= min(2, len(first)) and not is_number(first[0])


def _is_text_above_numbers(cells: Sequence[list[str]], clues: Clues) -> bool:
    first, *body = cells
    if is_number(first[0]) or _holds_data(cells, clues):
        return False
    for name, *column in zip(*cells, strict=True):
        values = [cell for cell in column if cell.lower() not in NO_VALUE]
        is_word = name.lower() not in NO_VALUE and not is_number(name)
        if is_word and values and all(map(is_number, values)):
            return bool(body)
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
