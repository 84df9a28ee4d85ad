"""This module reads a text file as blocks of whole lines. xopen unpacks, and chardet decodes."""

import io
import os
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO, NamedTuple

from hubwarp.data.formats.filler import limit_filler
from hubwarp.errors import HubwarpError

BLOCK_BYTES = 4 * 2**20
MAX_LINE_BYTES = 64 * 2**20
_SAMPLE_BYTES = 4 * 2**20
# Ids and numbers hold too little language to tell one code page from another.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")


class Content(NamedTuple):
    """What the start of an unpacked file shows."""

    start: bytes
    media_type: str
    encoding: str


def content_of(path: Path) -> Content:
    with _unpacked(path) as file:
        return _detected(file.read(_SAMPLE_BYTES))


@lru_cache(maxsize=1)  # A table is opened once for each pass.
def _detected(start: bytes) -> Content:
    import chardet

    found = chardet.detect(
        start, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS, no_match_encoding="utf-8"
    )
    encoding = found["encoding"] or "ascii"
    return Content(start, found["mime_type"] or "", "utf-8" if encoding == "ascii" else encoding)


def _is_blank_or_comment(line: str) -> bool:
    return line.lstrip(' \t,;|"')[:2] in ("", "#", "%", "# ", "% ")


def text_blocks(
    path: Path, encoding: str | None, is_filler: Callable[[str], bool] = _is_blank_or_comment
) -> Iterator[str]:
    """Yields a file's text in blocks of whole lines, each of which ends with a line feed.

    `is_filler` recognizes lines without data, of which a file may have only so many in a row.
    """
    return limit_filler(_whole_lines(path, encoding), is_filler, path)


def _whole_lines(path: Path, encoding: str | None) -> Iterator[str]:
    with open_text(path, encoding) as file:
        while block := file.read(BLOCK_BYTES):
            rest = file.readline(MAX_LINE_BYTES)
            block += rest
            if "\0" in block:
                raise HubwarpError(f"{path} is not a text file: it has zero bytes; save it as CSV")
            if len(rest) == MAX_LINE_BYTES:
                raise HubwarpError(f"{path} has a line of more than 64 MiB; give each row a line")
            block = block.replace("\ufeff", "").rstrip("\x1a")
            yield block if block.endswith("\n") else f"{block}\n"


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    encoding = encoding or content_of(path).encoding
    with _unpacked(path) as file:
        try:
            yield io.TextIOWrapper(file, encoding)
        except UnicodeError:
            fix = "set the table's `encoding`, such as cp1252 for Western Windows"
            raise HubwarpError(f"{path} is not valid {encoding}", fix, file=path) from None


@contextmanager
def _unpacked(path: Path) -> Iterator[IO[bytes]]:
    """Opens a file, or the only member of a zip file, without its compression."""
    from xopen import xopen

    try:
        with ExitStack() as stack:
            # A file without a name is unpacked by its content, which alone identifies a data set.
            file: IO[bytes] = stack.enter_context(os.fdopen(os.open(path, os.O_RDONLY), "rb"))
            if zipfile.is_zipfile(path):
                archive = zipfile.ZipFile(file)
                names = [n for n in archive.namelist() if n[-1:] != "/" and "__MACOSX" not in n]
                file.seek(0)
                file = archive.open(names[0]) if len(names) == 1 else file
            yield stack.enter_context(xopen(file, "rb", threads=0))
    except (HubwarpError, MemoryError):
        raise
    except Exception as error:  # Each decompressor has errors of its own.
        raise HubwarpError(f"{path} cannot be read ({error}); save or copy it again") from None
