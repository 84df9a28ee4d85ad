"""Matrix Market files, read as whitespace tables so that they stream and faults have lines."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from hubwarp.config.tables import Dialect
from hubwarp.datasets.tables.delimited import DelimitedTable
from hubwarp.datasets.tables.head import TextLayout, head_lines
from hubwarp.datasets.tables.numbers import Numbers
from hubwarp.datasets.tables.rows import SPACE
from hubwarp.datasets.tables.table import Batch
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import MAX_NODES


class MarketTable(DelimitedTable):
    """A row for each entry: its row and column if `sparse`, and its value if `valued`."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        lines = head_lines(path, dialect.encoding)
        match lines[0].lower().split()[1:]:
            case [
                "matrix",
                "coordinate" | "array" as form,
                "real" | "double" | "integer" | "unsigned-integer" | "pattern" as kind,
                "general" | "symmetric" as symmetry,
            ] if form == "coordinate" or (kind != "pattern" and symmetry == "general"):
                self.sparse, self.valued = form == "coordinate", kind != "pattern"
                self.symmetric = symmetry == "symmetric"
            case _:
                raise HubwarpError(
                    f"{path}, line 1: this kind of matrix is not read; save it as "
                    "'matrix coordinate real general', as scipy.io.mmwrite does a sparse one"
                )
        at = next((n for n, line in enumerate(lines) if line.strip()[:1] not in ("", "%")), 0)
        given = lines[at].split()
        sizes = [
            int(size) for size in given if size.isascii() and size.isdigit() and len(size) < 20
        ]
        if not len(sizes) == len(given) == 2 + self.sparse or 0 in sizes[:2]:
            raise HubwarpError(
                f"{path}, line {at + 1}: expected the numbers of rows, columns and entries; save "
                "the matrix again"
            )
        self.shape = (sizes[0], sizes[1])
        self._entries = sizes[2] if self.sparse else sizes[0] * sizes[1]
        if max(self.shape) >= MAX_NODES or (self.symmetric and sizes[0] != sizes[1]):
            raise HubwarpError(
                f"{path}, line {at + 1}: {sizes[0]:,} by {sizes[1]:,} is not a size that is read; "
                f"the limit is {MAX_NODES - 1:,}, and a symmetric matrix is square"
            )
        width = 2 * self.sparse + self.valued
        super().__init__(path, dialect, TextLayout(SPACE, width, width, at + 1))

    def batches(self, columns: Sequence[int]) -> Iterator[Batch]:
        count = 0
        for batch in super().batches(columns):
            count += len(batch.columns[0])
            yield batch
        if count != self._entries:
            raise HubwarpError(
                f"{self.path} has {count:,} entries, but its head says {self._entries:,}; it may "
                "be cut short, so save it again"
            )

    def positions(self) -> Iterator[np.ndarray]:
        """Blocks of shape [2, n], counted from 0."""
        for first, block in Numbers(self, [0, 1], "give a row and a column").blocks():
            if (wrong := (block < 1) | (block > self.shape) | (block % 1 != 0)).any():
                raise self.fault(
                    first + int(wrong.any(axis=1).argmax()),
                    f"the entry lies outside the matrix; count rows from 1 to {self.shape[0]} and "
                    f"columns from 1 to {self.shape[1]}",
                )
            yield block.T.astype(np.int32) - 1
