"""Zip files, and the arrays of an `.npz` file, whole or in blocks."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.graph.arrays import BLOCK_BYTES, row_blocks

_HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}


class NpzArray:
    """One array, of which only the header has been read."""

    def __init__(self, archive: zipfile.ZipFile, name: str) -> None:
        self.name, self._archive = name, archive
        with archive.open(f"{name}.npy") as file:
            try:
                read_header = _HEADER_READERS[np.lib.format.read_magic(file)]
                self.shape, self._by_column, self.dtype = read_header(file)
            except (KeyError, ValueError, SyntaxError, TokenError):
                raise HubwarpError(f"'{name}' is not a NumPy array; save it again") from None
            self._start = file.tell()
        if self.dtype.hasobject:
            raise HubwarpError(
                f"'{name}' holds Python objects, which are not safe to load; save it as a dense "
                "array of numbers or text"
            )

    def read(self) -> np.ndarray:
        with self._open(0) as file:
            values = self._take(file, int(np.prod(self.shape)))
        return values.reshape(self.shape, order="F" if self._by_column else "C")

    def blocks(self, axis: int) -> Iterator[np.ndarray]:
        """A matrix in consecutive pieces along `axis`, each with that axis first."""
        length, across = self.shape[axis], self.shape[1 - axis]
        pieces = list(row_blocks(length, across * self.dtype.itemsize))
        if self._by_column == (axis == 1):
            with self._open(0) as file:
                for piece in pieces:
                    yield self._take(file, (piece.stop - piece.start) * across).reshape(-1, across)
        elif across == 2:  # Two long runs, such as sources and then targets: read them abreast.
            with self._open(0) as first, self._open(length) as second:
                for piece in pieces:
                    count = piece.stop - piece.start
                    yield np.stack([self._take(first, count), self._take(second, count)], axis=1)
        else:
            whole = np.moveaxis(self.read(), axis, 0)
            yield from (whole[piece] for piece in pieces)

    def _open(self, item: int) -> IO[bytes]:
        file = self._archive.open(f"{self.name}.npy")
        # Reading, not seeking, which would switch off the check of the member's CRC.
        ahead = self._start + item * self.dtype.itemsize
        for skipped in range(0, ahead, BLOCK_BYTES):
            file.read(min(BLOCK_BYTES, ahead - skipped))
        return file

    def _take(self, file: IO[bytes], count: int) -> np.ndarray:
        content = file.read(count * self.dtype.itemsize)
        if len(content) != count * self.dtype.itemsize:
            raise HubwarpError(f"'{self.name}' is cut short; save the file again")
        return np.frombuffer(content, self.dtype)


class Archive(zipfile.ZipFile):
    """A zip file all of whose members can be opened. Damage raises one of `DAMAGE`."""

    DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError)

    def __init__(self, path: Path) -> None:
        try:
            super().__init__(path)
            for member in self.infolist():
                self.open(member).close()
        except (FileNotFoundError, PermissionError):
            raise
        except Exception as error:  # A damaged directory makes zipfile raise many kinds.
            raise zipfile.BadZipFile(str(error)) from None


class NpzArchive(Archive):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._names = [name.removesuffix(".npy") for name in self.namelist() if name[-4:] == ".npy"]
        self.unused = self._names
        """The arrays that nobody has asked for."""

    def find(self, *names: str) -> NpzArray | None:
        """The first array that has one of these names."""
        found = next((name for name in names if name in self._names), None)
        self.unused = [name for name in self.unused if name != found]
        return None if found is None else NpzArray(self, found)

    def require(self, *names: str, ndim: int | None = None) -> NpzArray:
        array = self.find(*names)
        if array is None:
            raise HubwarpError(
                f"there is no array named {' or '.join(names)}; the file has "
                f"{', '.join(self._names) or 'none'}"
            )
        if not array.shape or (ndim is not None and len(array.shape) != ndim):
            raise HubwarpError(
                f"'{array.name}' has shape {array.shape}, but needs {ndim or 1} dimensions"
            )
        return array
