"""This module cuts text into rows one at a time, for a table's head and its irregular blocks."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hubwarp.data.formats.tables.text import MAX_LINE_BYTES

SPACE = " "
"""As a delimiter, this stands for any run of spaces and tabs."""
_DELIMITERS = "\t;|,"
"""These are in order of preference. The comma is last, as it may be a decimal mark."""
_COMMENT = re.compile(r"\s*[#%]+( |$)")


class Row(NamedTuple):
    """This is one row of a text table, cut into cells."""

    line: int
    cells: list[str]
    """The cells come without the spaces around them."""
    text: str
    """This is the row's first line, as written."""

    @property
    def reach(self) -> int:
        """Counts the cells up to the last one that is not empty."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)

    def fits(self, width: int) -> bool:
        return self.reach <= width <= len(self.cells)

    def is_comment(self, width: int) -> bool:
        """Tells whether the row is a comment.

        An id may begin with # or % too, so the sign must stand alone, or the row must not fit.
        """
        return self.text.lstrip()[:1] in ("#", "%") and (
            is_comment(self.text) or not self.fits(width)
        )


def is_comment(line: str) -> bool:
    return bool(_COMMENT.match(line))


def split_rows(lines: Sequence[str], delimiter: str, first_line: int = 1) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    given = (line.replace("\t", SPACE).strip() for line in lines) if delimiter == SPACE else lines
    reader = csv.reader((f"{line}\n" for line in given), delimiter=delimiter, skipinitialspace=True)
    done = 0
    for cells in reader:
        yield Row(first_line + done, [cell.strip() for cell in cells], lines[done])
        done = reader.line_num


def find_delimiter(lines: Sequence[str]) -> str:
    """Returns the delimiter that cuts the most rows into the same number of cells."""
    lines = [line for line in lines if line.strip() and not is_comment(line)]
    shares = {mark: _regular_share(lines, mark) for mark in _DELIMITERS}
    best = max(shares, key=shares.__getitem__)
    if shares[best] == 1:
        return best
    # Titles and text hold spaces too, so spaces win only where no other delimiter comes near.
    spaced = _regular_share(lines, SPACE)
    if shares[best] >= 0.5:
        padded = best != "\t" and any(f"{best} " in line for line in lines)
        return SPACE if spaced == 1 and not padded else best
    if spaced >= max(0.5, shares[best]):
        return SPACE
    return best if shares[best] > 0.2 else "\t"


def _regular_share(lines: Sequence[str], delimiter: str) -> float:
    lengths = [len(row.cells) for row in split_rows(lines, delimiter)]
    counts = Counter(length for length in lengths if length > 1)
    return max(counts.values()) / len(lengths) if counts else 0
