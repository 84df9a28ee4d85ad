"""This module reads a sparse matrix from the arrays of an `.npz` file, in SciPy's layout."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from hubwarp.data.formats.archives import NpzArchive, NpzArray
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import MAX_NODES
from hubwarp.store.arrays import row_blocks, uneven_blocks

_ENTRY_BYTES = 32


def find_sparse(archive: NpzArchive, *prefixes: str) -> "SparseMatrix | None":
    for prefix in prefixes:
        if archive.has(f"{prefix}indptr", f"{prefix}indices", f"{prefix}row"):
            return SparseMatrix(archive, prefix)
    return None


class SparseMatrix:
    """This reads a CSR, CSC or COO matrix, and holds only the offsets in memory.

    The array `format` names the layout. Without that array, the matrix is COO if there is an array
    `row`, and otherwise CSR.
    """

    def __init__(self, archive: NpzArchive, prefix: str) -> None:
        self._prefix = prefix
        sizes = _integers(archive, f"{prefix}shape").read().tolist()
        if len(sizes) != 2 or not all(0 < size < MAX_NODES for size in sizes):
            raise HubwarpError(
                f"'{prefix}shape' is {sizes[:3]}; give the rows and the columns, each from 1 to "
                f"{MAX_NODES - 1:,}"
            )
        self.shape: tuple[int, int] = (sizes[0], sizes[1])
        self._format = _format_of(archive, prefix)
        self._data = archive.require(f"{prefix}data", ndim=1)
        if self._data.dtype.kind not in "biuf":
            raise HubwarpError(f"'{prefix}data' is of type {self._data.dtype}; save numbers")
        names = ("row", "col") if self._format == "coo" else ("indices",)
        self._indices = [_integers(archive, prefix + name) for name in names]
        for each in self._indices:
            if each.size != self._data.size:
                raise HubwarpError(
                    f"'{each.name}' and '{prefix}data' differ in length; save the matrix again"
                )
        if self._format != "coo":
            self._offsets = self._read_offsets(_integers(archive, f"{prefix}indptr"))

    def _read_offsets(self, array: NpzArray) -> np.ndarray:
        length = self.shape[1 if self._format == "csc" else 0] + 1
        if array.size == length:
            offsets = array.read().astype(np.int64)
            ends = (offsets[0], offsets[-1])
            if ends == (0, self._data.size) and (offsets[1:] >= offsets[:-1]).all():
                return offsets
        raise HubwarpError(
            f"'{array.name}' must be {length:,} offsets that rise from 0 to {self._data.size:,}; "
            "save the matrix again"
        )

    def positions(self) -> Iterator[np.ndarray]:
        """Yields the row and the column of each stored entry, in blocks of shape [2, n]."""
        with self._indices[0].stream() as first, self._indices[-1].stream() as second:
            for piece in row_blocks(self._data.size, _ENTRY_BYTES):
                count = piece.stop - piece.start
                if self._format == "coo":
                    block = np.stack([first(count), second(count)], dtype=np.int64)
                else:
                    runs = np.searchsorted(
                        self._offsets, np.arange(piece.start, piece.stop), "right"
                    )
                    block = np.stack([runs - 1, first(count)], dtype=np.int64)
                    block = block[::-1] if self._format == "csc" else block
                for places, size in zip(block, self.shape, strict=True):
                    self._check_inside(places, size)
                yield block

    def _values(self) -> Iterator[np.ndarray]:
        with self._data.stream() as take:
            for piece in row_blocks(self._data.size, _ENTRY_BYTES):
                yield take(piece.stop - piece.start)

    def weights(self) -> np.ndarray | None:
        """Returns the entries' values, or None if all are 1."""
        return None if all((each == 1).all() for each in self._values()) else self._data.read()

    def rows(self) -> Iterator[csr_array]:
        """Yields consecutive blocks of rows, in float64. Repeated entries add up."""
        if self._format != "csr":
            raise HubwarpError(f"'{self._prefix}data' is {self._format}; save it after .tocsr()")
        with self._indices[0].stream() as take_columns, self._data.stream() as take_values:
            for piece in uneven_blocks(self._offsets, _ENTRY_BYTES):
                indptr = self._offsets[piece.start : piece.stop + 1] - self._offsets[piece.start]
                columns = take_columns(int(indptr[-1])).astype(np.int64)
                self._check_inside(columns, self.shape[1])
                with np.errstate(all="ignore"):  # Values that are not finite are refused later.
                    values = take_values(len(columns)).astype(np.float64)
                block = csr_array((values, columns, indptr), (len(indptr) - 1, self.shape[1]))
                block.sum_duplicates()
                yield block

    def _check_inside(self, places: np.ndarray, size: int) -> None:
        if len(places) and not 0 <= places.min() <= places.max() < size:
            raise HubwarpError(
                f"an entry lies outside '{self._prefix}shape', {self.shape}; number rows and "
                "columns from 0"
            )


def _integers(archive: NpzArchive, name: str) -> NpzArray:
    array = archive.require(name, ndim=1)
    if array.dtype.kind not in "iu":
        raise HubwarpError(f"'{name}' is of type {array.dtype}; save it as integers")
    return array


def _format_of(archive: NpzArchive, prefix: str) -> str:
    array = archive.find(f"{prefix}format")
    if array is None:
        return "coo" if archive.has(f"{prefix}row") else "csr"
    for name in ("csr", "csc", "coo"):
        if array.size == 1 and array.read().item() in (name, name.encode()):
            return name
    raise HubwarpError(f"'{array.name}' is not csr, csc or coo; save the matrix after .tocsr()")
