"""This module reads a sparse matrix from the arrays of an `.npz` file, in SciPy's layout."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from hubwarp.data.formats.archives import NpzArchive, NpzArray, block_lengths
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import MAX_NODES
from hubwarp.store.arrays import uneven_blocks

_ENTRY_BYTES = 32


def find_sparse(archive: NpzArchive, *prefixes: str) -> "SparseMatrix | None":
    for prefix in prefixes:
        if archive.has(f"{prefix}indptr", f"{prefix}indices", f"{prefix}row"):
            return SparseMatrix(archive, prefix)
    return None


class SparseMatrix:
    """This reads a CSR, CSC or COO matrix, and holds only the offsets in memory."""

    def __init__(self, archive: NpzArchive, prefix: str) -> None:
        self._prefix = prefix
        self.shape = tuple(_integers(archive, f"{prefix}shape").read().tolist())
        if len(self.shape) != 2 or not all(0 < size < MAX_NODES for size in self.shape):
            raise HubwarpError(
                f"'{prefix}shape' is {self.shape[:3]}; give the rows and the columns, each from 1 "
                f"to {MAX_NODES - 1:,}"
            )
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
        self._counts = block_lengths(self._data.size, _ENTRY_BYTES)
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

    def pairs(self) -> Iterator[np.ndarray]:
        """Yields the row and the column of each stored entry, in blocks of shape [2, n]."""
        first = 0
        for places in zip(*(each.pieces(self._counts) for each in self._indices), strict=True):
            if self._format != "coo":
                entries = np.arange(first, first + len(places[0]))
                runs = np.searchsorted(self._offsets, entries, "right") - 1
                places = (runs, *places) if self._format == "csr" else (*places, runs)
                first += len(entries)
            yield np.stack([self._inside(places[axis], axis) for axis in (0, 1)])

    def weights(self) -> np.ndarray | None:
        """Returns the entries' values, or None if all are 1."""
        is_unweighted = all((values == 1).all() for values in self._data.pieces(self._counts))
        return None if is_unweighted else self._data.read()

    def blocks(self) -> Iterator[csr_array]:
        """Yields consecutive blocks of rows, in float64. Repeated entries add up."""
        if self._format != "csr":
            raise HubwarpError(f"'{self._prefix}data' is {self._format}; save it after .tocsr()")
        blocks = uneven_blocks(self._offsets, _ENTRY_BYTES)
        offsets = [self._offsets[rows.start : rows.stop + 1] for rows in blocks]
        counts = [int(indptr[-1] - indptr[0]) for indptr in offsets]
        pieces = (self._data.pieces(counts), self._indices[0].pieces(counts), offsets)
        for values, columns, indptr in zip(*pieces, strict=True):
            with np.errstate(all="ignore"):  # Values that are not finite are refused later.
                parts = (values.astype(np.float64), self._inside(columns, 1), indptr - indptr[0])
            block = csr_array(parts, (len(indptr) - 1, self.shape[1]))
            block.sum_duplicates()
            yield block

    def _inside(self, places: np.ndarray, axis: int) -> np.ndarray:
        """Returns row or column numbers as int64, after checking them against the shape."""
        if len(places) and not 0 <= places.min() <= places.max() < self.shape[axis]:
            raise HubwarpError(
                f"an entry lies outside '{self._prefix}shape', {self.shape}; number rows and "
                "columns from 0"
            )
        return places.astype(np.int64)


def _integers(archive: NpzArchive, name: str) -> NpzArray:
    array = archive.require(name, ndim=1)
    if array.dtype.kind not in "iu":
        raise HubwarpError(f"'{name}' is of type {array.dtype}; save it as integers")
    return array


def _format_of(archive: NpzArchive, prefix: str) -> str:
    """Returns the layout that the array `format` names, or else the one that the arrays show."""
    array = archive.find(f"{prefix}format")
    if array is None:
        return "coo" if archive.has(f"{prefix}row") else "csr"
    for name in ("csr", "csc", "coo"):
        if array.size == 1 and array.read().item() in (name, name.encode()):
            return name
    raise HubwarpError(f"'{array.name}' is not csr, csc or coo; save the matrix after .tocsr()")
