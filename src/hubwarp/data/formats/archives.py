"""This module reads zip files, and the arrays of an `.npz` file, whole or in blocks."""

import lzma
import math
import tempfile
import warnings
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.store.arrays import BLOCK_BYTES, row_blocks

_HEADER_READERS = {
    (1, 0): np.lib.format.read_array_header_1_0,
    (2, 0): np.lib.format.read_array_header_2_0,
}
# Each compression method can shrink a member by at most this ratio.
_BEST_RATIOS = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}
_DIRECTORY_ENTRY = b"PK\x01\x02"


class Archive(zipfile.ZipFile):
    """An archive is a zip file whose members all open. Damage raises one of `DAMAGE`."""

    DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError)

    def __init__(self, path: Path) -> None:
        try:
            super().__init__(path)
            size = path.stat().st_size
            for member in self.infolist():
                self.open(member).close()
                if member.file_size > _BEST_RATIOS.get(member.compress_type, math.inf) * size:
                    raise zipfile.BadZipFile(f"{member.filename} claims more than it can hold")
                # zipfile would overlook members whose entries have ended up inside a comment.
                if _DIRECTORY_ENTRY in member.comment:
                    raise zipfile.BadZipFile("its list of members is damaged")
        except (FileNotFoundError, PermissionError):
            raise
        except Exception as error:  # A damaged directory makes zipfile raise many kinds.
            raise zipfile.BadZipFile(str(error)) from None

    def chunks(self, member: zipfile.ZipInfo) -> Iterator[bytes]:
        """Yields a member's content, and checks its checksum and size at the end."""
        size = 0
        with self.open(member) as file:
            while chunk := _read(file, BLOCK_BYTES):
                size += len(chunk)
                yield chunk
        if size != member.file_size:
            raise zipfile.BadZipFile(f"{member.filename} is shorter than it claims")


def _read(member: IO[bytes], size: int) -> bytes:
    try:
        return member.read(size)
    except OSError as error:
        if error.errno is None:  # bz2 reports damage as an OSError without an errno.
            raise zipfile.BadZipFile(str(error)) from None
        raise


class NpzArray:
    """This is one array of an `.npz` file. Only its header is read on construction."""

    def __init__(self, archive: Archive, name: str) -> None:
        self.name = name
        self._archive = archive
        with archive.open(f"{name}.npy") as file, warnings.catch_warnings(action="ignore"):
            try:
                read_header = _HEADER_READERS[np.lib.format.read_magic(file)]
                self.shape, self._by_column, self.dtype = read_header(file)
            except Archive.DAMAGE:
                raise
            except Exception:  # Parsing a damaged header raises many kinds.
                raise HubwarpError(f"'{name}' is not a NumPy array; save it again") from None
            self._start = file.tell()
        if self.dtype.hasobject:
            raise HubwarpError(
                f"'{name}' holds Python objects, which are not safe to load; save it as a dense "
                "array of numbers or text, such as with .astype(str)"
            )
        if self.dtype.kind == "V" or self.dtype.itemsize == 0:
            raise HubwarpError(f"'{name}' is of type {self.dtype}; save it as numbers or text")
        self.size = math.prod(self.shape)
        held = archive.getinfo(f"{name}.npy").file_size - self._start
        possible = all(type(length) is int and 0 <= length < 2**48 for length in self.shape)
        if not possible or len(self.shape) > 8 or self.size * self.dtype.itemsize != held:
            raise HubwarpError(
                f"'{name}' claims the shape {self.shape}, but holds {held:,} bytes; save it again"
            )

    def read(self) -> np.ndarray:
        with self.stream() as take:
            values = take(self.size)
        if self.dtype.kind == "U":
            codes = values.view(f"{self.dtype.byteorder}u4")
            # Code points above 0x10FFFF and surrogates are not Unicode text.
            if ((codes > 0x10FFFF) | (codes >> 11 == 0xD800 >> 11)).any():
                raise HubwarpError(f"'{self.name}' holds text that is not Unicode; save it again")
        return values.reshape(self.shape, order="F" if self._by_column else "C")

    @contextmanager
    def stream(self, skip: int = 0) -> Iterator[Callable[[int], np.ndarray]]:
        """Yields a function that returns the next `count` values, in the file's order."""

        def take(count: int) -> np.ndarray:
            content = _read(file, count * self.dtype.itemsize)
            if len(content) != count * self.dtype.itemsize:
                raise HubwarpError(f"'{self.name}' is cut short; save the file again")
            return np.frombuffer(content, self.dtype)

        with self._archive.open(f"{self.name}.npy") as file:
            _read(file, self._start)
            # Values are skipped by reading, since a seek would switch off the member's CRC check.
            for piece in row_blocks(skip, self.dtype.itemsize):
                take(piece.stop - piece.start)
            yield take

    def blocks(self, axis: int) -> Iterator[np.ndarray]:
        """Yields a matrix in consecutive blocks along `axis`, each with `axis` first."""
        length, across = self.shape[axis], self.shape[1 - axis]
        pieces = row_blocks(length, across * max(self.dtype.itemsize, 4))
        counts = (piece.stop - piece.start for piece in pieces)
        if self._by_column == (axis == 1):
            with self.stream() as take:
                yield from (take(count * across).reshape(count, across) for count in counts)
        elif across == 2:  # Two long runs, such as sources and then targets, are read side by side.
            with self.stream() as first, self.stream(length) as second:
                yield from (np.stack([first(count), second(count)]).T for count in counts)
        elif self.size:
            with self._mapped() as values:
                yield from (values.reshape(across, length)[:, piece].T.copy() for piece in pieces)

    @contextmanager
    def _mapped(self) -> Iterator[np.ndarray]:
        """Unpacks the values into a temporary file, and yields a memory map of that file."""
        with tempfile.TemporaryFile() as file:
            with self.stream() as take:
                for piece in row_blocks(self.size, self.dtype.itemsize):
                    file.write(take(piece.stop - piece.start).data)
            file.flush()
            yield np.asarray(np.memmap(file, self.dtype, "r"))


class NpzArchive(Archive):
    """This is an open `.npz` file, which finds arrays by name and tracks the unused ones."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._names = [name.removesuffix(".npy") for name in self.namelist() if name[-4:] == ".npy"]
        self.unused = self._names
        """These are the names of the arrays that no caller has asked for."""

    def verify(self, *names: str) -> None:
        """Checks the checksums of the named arrays, and skips names that the file lacks."""
        for name in set(names) & set(self._names):
            deque(self.chunks(self.getinfo(f"{name}.npy")), 0)

    def has(self, *names: str) -> bool:
        return any(name in self._names for name in names)

    def find(self, *names: str) -> NpzArray | None:
        """Returns the array of the first name that the file has, and marks it as used."""
        found = next((name for name in names if name in self._names), None)
        self.unused = [name for name in self.unused if name != found]
        return None if found is None else NpzArray(self, found)

    def require(self, *names: str, ndim: int | None = None) -> NpzArray:
        array = self.find(*names)
        if array is None:
            raise HubwarpError(
                f"there is no array named {' or '.join(names[:3])}; the file has "
                f"{', '.join(self._names) or 'none'}"
            )
        if not array.shape or (ndim is not None and len(array.shape) != ndim):
            raise HubwarpError(
                f"'{array.name}' has shape {array.shape}, but needs {ndim or 1} dimensions"
            )
        return array
