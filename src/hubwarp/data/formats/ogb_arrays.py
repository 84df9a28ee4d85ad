"""This module reads the arrays that all layouts of the Open Graph Benchmark have."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from hubwarp.config.tables import Dialect
from hubwarp.data.formats.archives import NpzArray
from hubwarp.data.formats.tables.delimited import DelimitedTable
from hubwarp.data.formats.tables.header import TextLayout, head_lines
from hubwarp.data.formats.tables.numbers import Numbers
from hubwarp.data.formats.tables.text import text_blocks
from hubwarp.errors import HubwarpError

_OGB_FIX = "OGB's layout has only numbers and commas; for other tables use `format: tables`"


class CsvArray(NamedTuple):
    """This is one of OGB's tables, of numbers with commas. It is read like an `NpzArray`."""

    name: str
    path: Path
    columns: int | None = None
    """By default the table is as wide as its first row."""
    gaps: Literal["none", "cells", "lines"] = "none"
    """These may be empty, and then become NaN. Empty lines are otherwise skipped."""

    def read(self) -> np.ndarray:
        blocks = list(self.blocks())
        if not blocks:
            raise HubwarpError(f"{self.name} is empty; fill it in")
        return np.concatenate(blocks)

    def pairs(self) -> Iterator[np.ndarray]:
        return (block.T for block in self.blocks())

    def blocks(self) -> Iterator[np.ndarray]:
        if self.path.stat().st_size == 0:  # Even an empty table has some bytes in gzip.
            raise HubwarpError(f"{self.name} has no bytes; save or copy it again")
        lines = filter(str.strip, head_lines(text_blocks(self.path, None)))
        width = self.columns or next(lines, "").count(",") + 1
        table = DelimitedTable(self.path, Dialect(decimal="."), TextLayout(",", width, width))
        table.keeps_empty_rows = self.gaps == "lines"
        numbers = Numbers(table, range(width), "path", gaps=self.gaps != "none")
        try:
            yield from map(numbers.of, table.batches(range(width)))
        except HubwarpError as error:
            cause = error.cause.replace(str(self.path), self.name)
            raise HubwarpError(cause, error.fix and _OGB_FIX) from None


Array: TypeAlias = NpzArray | CsvArray


def stated(array: Array | None) -> int | None:
    """Returns the count of nodes or edges that the array states."""
    if array is None:
        return None
    counts = array.read()
    if counts.size != 1:
        raise HubwarpError(
            f"{array.name} lists {counts.size} graphs; give one, with labels on its nodes"
        )
    if counts.dtype.kind not in "iuf" or not 0 <= counts.item() < 2**63:
        raise HubwarpError(f"{array.name} holds {counts.item()!r}; give a count")
    return int(counts.item())


def checked_edges(pairs: Array, counts: Array | None) -> Iterator[np.ndarray]:
    """Yields the blocks of edges, and refuses a list that is shorter than its stated count."""
    wanted = stated(counts)
    count = 0
    for block in pairs.pairs():
        count += block.shape[1]
        yield block
    # A data set that lists each edge once might count the edge in both directions.
    if counts and wanted and wanted > count and wanted != 2 * count:
        raise HubwarpError(
            f"{counts.name} says {wanted} edges, but {count} are listed; "
            "restore the edges, or correct the number"
        )


def with_width(blocks: Iterator[np.ndarray], what: str) -> tuple[Iterator[np.ndarray], int]:
    """Returns the blocks of a matrix of features, and the matrix's width."""
    first = next(blocks, None)
    if first is None:
        raise HubwarpError(f"{what} are empty; give a row for each node")
    return chain([first], blocks), first.shape[1]


def labels_in(table: CsvArray, nodes: int | None) -> np.ndarray:
    # A missing label may be an empty line. The node count tells if such lines are only spacing.
    labels = table._replace(gaps="lines").read()
    filled = table._replace(gaps="cells").read() if nodes and len(labels) > nodes else labels
    return filled if len(filled) == nodes else labels
