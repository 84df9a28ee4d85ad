"""This module reads and writes `.npy` files that may be larger than memory."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr, offsets

BLOCK_BYTES = 32 * 2**20


def rows_per_block(row_bytes: int) -> int:
    return max(1, BLOCK_BYTES // max(1, row_bytes))


def row_blocks(rows: int, row_bytes: int) -> Iterator[slice]:
    """Yields slices of rows that are small enough to hold in memory."""
    step = rows_per_block(row_bytes)
    return (slice(first, min(first + step, rows)) for first in range(0, rows, step))


def uneven_blocks(indptr: np.ndarray, entry_bytes: int) -> Iterator[slice]:
    """Works like `row_blocks` for the rows of a CSR matrix. Each slice has at least one row."""
    first = 0
    entries = rows_per_block(entry_bytes)
    while first < len(indptr) - 1:
        fitting = int(np.searchsorted(indptr, indptr[first] + entries, "right")) - 1
        end = max(first + 1, fitting)
        yield slice(first, end)
        first = end


def map_array(path: Path, dtype: DTypeLike | None, shape: tuple[int, ...] | None) -> np.ndarray:
    """Maps a stored array read-only, and checks its dtype and shape unless they are None."""
    try:
        array = np.asarray(np.load(path, mmap_mode="r"))
    except (FileNotFoundError, ValueError, EOFError):
        array = None
    if (
        array is None
        or shape not in (None, array.shape)
        or (dtype is not None and array.dtype != dtype)
    ):
        raise HubwarpError(f"{path} is missing or damaged; delete its folder and run again")
    return array


def create_array(path: Path, dtype: DTypeLike, shape: tuple[int, ...]) -> np.ndarray:
    """Creates a writable map, and claims its space now, as a full disk would later mean SIGBUS."""
    array = np.lib.format.open_memmap(path, "w+", dtype, tuple(map(int, shape)))
    if hasattr(os, "posix_fallocate"):
        with path.open("r+b") as file:
            os.posix_fallocate(file.fileno(), 0, path.stat().st_size)
    return np.asarray(array)


def write_rows(
    path: Path, shape: tuple[int, ...], blocks: Iterable[np.ndarray], dtype: str = "<f4"
) -> None:
    """Writes a matrix from consecutive blocks of its rows."""
    with path.open("wb") as file:
        header = {"descr": dtype, "fortran_order": False, "shape": tuple(map(int, shape))}
        np.lib.format.write_array_header_1_0(file, header)
        for block in blocks:
            file.write(np.ascontiguousarray(block, dtype).data)


def create_csr(folder: Path, lengths: np.ndarray, *, weighted: bool) -> Csr:
    """Creates the files of a `Csr` with rows of these lengths, for the caller to fill."""
    indptr = offsets(lengths)
    np.save(folder / "indptr.npy", indptr)
    indices = create_array(folder / "indices.npy", np.int32, (indptr[-1],))
    weights = create_array(folder / "weights.npy", np.float32, indices.shape) if weighted else None
    return Csr(indptr, indices, weights)


def map_csr(folder: Path, nodes: int, edges: int, *, weighted: bool) -> Csr:
    return Csr(
        map_array(folder / "indptr.npy", np.int64, (nodes + 1,)),
        map_array(folder / "indices.npy", np.int32, (edges,)),
        map_array(folder / "weights.npy", np.float32, (edges,)) if weighted else None,
    )
