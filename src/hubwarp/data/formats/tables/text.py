"""This module reads a text file as blocks of whole lines, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import io
import json
import lzma
import re
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from hubwarp.data.formats.archives import DAMAGE
from hubwarp.data.formats.filler import limit_filler
from hubwarp.errors import HubwarpError

BLOCK_BYTES = 4 * 2**20
MAX_LINE_BYTES = 64 * 2**20
_BLANK_OR_COMMENT = re.compile(r'[\s,;|"]*+$|\s*+[#%]++( |$)')


def _as_cp1252(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error("hubwarp.cp1252", _as_cp1252)


def _is_blank_or_comment(line: str) -> bool:
    """Tells whether a line has only empty cells or is a comment, whatever the table's layout."""
    return bool(_BLANK_OR_COMMENT.match(line))


def text_blocks(
    path: Path, encoding: str | None, is_skipped: Callable[[str], bool] = _is_blank_or_comment
) -> Iterator[str]:
    """Yields a file's text in blocks of whole lines, each of which ends with a line feed.

    `is_skipped` recognizes lines without data, of which a file may have only so many in a row.
    """
    return limit_filler(_whole_lines(path, encoding), is_skipped, path)


def _whole_lines(path: Path, encoding: str | None) -> Iterator[str]:
    with open_text(path, encoding) as file:
        while True:
            block = file.read(BLOCK_BYTES)
            rest = file.readline(MAX_LINE_BYTES)
            block += rest
            if not block:
                break
            if "\0" in block:
                raise HubwarpError(f"{path} is not a text file; save it as CSV, or unpack it")
            if len(rest) == MAX_LINE_BYTES:
                raise HubwarpError(f"{path} has a line of more than 64 MiB; give each row a line")
            block = block.replace("\ufeff", "").rstrip("\x1a")
            yield block if block.endswith("\n") else f"{block}\n"


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[IO[str]]:
    try:
        with _unpacked(path) as file:
            # A BOM, or the zero bytes of UTF-16, reveals the encoding.
            marked = json.detect_encoding(file.read(4))
        encoding = encoding if marked == "utf-8" else marked
        errors = "hubwarp.cp1252" if encoding in (None, "utf-8-sig") else "strict"
        with io.TextIOWrapper(_unpacked(path), encoding or "utf-8", errors) as text:
            yield text
    except UnicodeError:
        raise HubwarpError(
            f"{path} is not valid {encoding}", "correct `encoding`", file=path
        ) from None
    except (*DAMAGE, RuntimeError, ValueError) as error:
        raise HubwarpError(f"{path} cannot be read ({error}); save or copy it again") from None


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
        if {"[Content_Types].xml", "mimetype", "xl/workbook.xml"} & set(names):
            raise HubwarpError(f"{path} is a workbook; save its sheet as CSV")
        if len(names) != 1 or names[0].endswith(".npy"):
            raise HubwarpError(f"{path} holds no single table; unpack it, or use `format: npz`")
        return archive.open(names[0])


def _unpacked(path: Path) -> Any:
    """Opens a file, and detects compression by content, which alone identifies a data set."""
    openers: dict[bytes, Callable[[Path], Any]] = {
        rb"\x1f\x8b": gzip.open,
        rb"BZh.1AY&SY": bz2.open,
        rb"\xfd7zXZ": lzma.open,
        rb"\x28\xb5\x2f\xfd": partial(pa.input_stream, compression="zstd"),
        rb"PK\x03\x04": _only_member,
        rb"": partial(open, mode="rb"),
    }
    with path.open("rb") as file:
        start = file.read(10)
    return next(opener for magic, opener in openers.items() if re.match(magic, start))(path)
