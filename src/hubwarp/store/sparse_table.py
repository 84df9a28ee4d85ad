"""A `SparseTable` holds features as compressed sparse rows, which may be larger than memory."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from hubwarp.graph.csr import offsets
from hubwarp.store.arrays import map_array, row_blocks, uneven_blocks

if TYPE_CHECKING:
    from scipy.sparse import sparray

ENTRY = np.dtype([("column", "<i4"), ("value", "<f4")])
"""A nonzero's column and value lie side by side, so that one address finds all of a row."""
INDPTR_FILE = "feature_indptr.npy"
ENTRIES_FILE = "feature_entries.npy"


@dataclass(frozen=True)
class SparseTable:
    """The features that are not zero, row by row, with each row's columns ascending."""

    indptr: np.ndarray
    """int64 [rows + 1]: the offset of each row in `entries`."""
    entries: np.ndarray
    """`ENTRY` [nonzeros]: the column and the value of each nonzero."""
    width: int

    @classmethod
    def of(cls, rows: "np.ndarray | sparray") -> "SparseTable":
        from scipy.sparse import csr_array

        matrix = csr_array(rows, dtype=np.float32)
        matrix.sort_indices()
        matrix.eliminate_zeros()
        entries = np.empty(matrix.nnz, ENTRY)
        entries["column"], entries["value"] = matrix.indices, matrix.data
        return cls(matrix.indptr.astype(np.int64), entries, matrix.shape[1])

    def as_scipy(self) -> "sparray":
        """Returns a copy in memory, as a SciPy CSR array."""
        from scipy.sparse import csr_array

        values, columns = (self.entries[name].copy() for name in ("value", "column"))
        return csr_array((values, columns, self.indptr), self.shape)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.width

    @property
    def row_bytes(self) -> int:
        """The mean size of a row in bytes, rounded up."""
        return max(1, -(-self.entries.nbytes // len(self)))

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.diff(self.indptr)

    def take(self, rows: np.ndarray) -> "SparseTable":
        """Returns a copy of these rows in memory."""
        lengths = self.lengths[rows]
        indptr = offsets(lengths)
        places = np.repeat(self.indptr[rows] - indptr[:-1], lengths) + np.arange(indptr[-1])
        return SparseTable(indptr, self.entries[places], self.width)

    def in_blocks(self, rows: np.ndarray) -> Iterator["SparseTable"]:
        """Yields these rows in blocks that are small enough to hold in memory."""
        blocks = uneven_blocks(offsets(self.lengths[rows]), 4 * ENTRY.itemsize)
        return (self.take(rows[block]) for block in blocks)

    def dense_blocks(self) -> Iterator[np.ndarray]:
        for block in row_blocks(len(self), 4 * self.width):
            yield np.asarray(self.take(np.arange(block.start, block.stop)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        out = np.zeros(self.shape, dtype or np.float32)
        entries = self.entries
        out[np.repeat(np.arange(len(self)), self.lengths), entries["column"]] = entries["value"]
        return out


def write_sparse(folder: Path, blocks: Iterable[SparseTable]) -> int:
    """Writes a table from consecutive blocks of its rows, and returns the number of entries."""
    lengths = []
    count = 0
    header = {"descr": ENTRY.descr, "fortran_order": False}
    with (folder / ENTRIES_FILE).open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header | {"shape": (0,)})
        for block in blocks:
            file.write(block.entries.data)
            lengths.append(block.lengths)
            count += len(block.entries)
        file.seek(0)  # NumPy leaves room in a header for the length to grow.
        np.lib.format.write_array_header_1_0(file, header | {"shape": (count,)})
    np.save(folder / INDPTR_FILE, offsets(np.concatenate(lengths)))
    return count


def map_sparse(folder: Path, rows: int, width: int, nonzeros: int) -> SparseTable:
    indptr = map_array(folder / INDPTR_FILE, np.int64, (rows + 1,))
    return SparseTable(indptr, map_array(folder / ENTRIES_FILE, ENTRY, (nonzeros,)), width)
