"""This module reads the tables of OGB's CSV layout: gzipped numbers with commas, and no header."""

import gzip
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.csv

from hubwarp.data.formats.filler import limit_filler
from hubwarp.errors import HubwarpError
from hubwarp.store.arrays import BLOCK_BYTES

Gaps = Literal["none", "cells", "lines"]

_TEXT_BYTES = BLOCK_BYTES // 8
_LONGEST_LINE = BLOCK_BYTES
# This matches a line that holds only spaces and tabs.
_BLANKS = re.compile(rb"(?<![^\r\n])[ \t]+(?![^\r\n])")
_FIX = "OGB's layout has numbers only, with commas and no header; for others use `format: tables`"


def csv_blocks(
    path: Path, name: str, columns: int | None = None, *, gaps: Gaps = "none"
) -> Iterator[np.ndarray]:
    """Yields blocks of rows, in float64. `gaps` says what may be empty and so becomes NaN."""
    lines = 0
    for text in limit_filler(_whole_lines(path, name), lambda line: not line.strip(), name):
        if columns is None:
            first_line = re.search(rb"\S[^\r\n]*", text)
            if first_line:
                columns = first_line[0].count(b",") + 1
        block = _parsed(text, columns or 1, gaps)
        if block is None:
            block = _parsed(_BLANKS.sub(b"", text), columns or 1, gaps)
        if block is None:
            raise _fault(name, text, lines, columns or 1, gaps != "none")
        lines += text.count(b"\n") or text.count(b"\r")
        if len(block):
            yield block


def _parsed(text: bytes, columns: int, gaps: Gaps) -> np.ndarray | None:
    """Returns the text's numbers, or None if they do not parse or have a forbidden gap."""
    if not text:
        return np.empty((0, columns))
    names = [str(column) for column in range(columns)]
    reading = pyarrow.csv.ReadOptions(
        use_threads=False, block_size=len(text) + 1, column_names=names
    )
    parsing = pyarrow.csv.ParseOptions(ignore_empty_lines=gaps != "lines")
    types = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.float64()))
    try:
        table = pyarrow.csv.read_csv(pa.BufferReader(text), reading, parsing, types)
    except pa.ArrowInvalid:
        return None
    block = np.stack([column.to_numpy() for column in table.columns]).T
    return None if gaps == "none" and np.isnan(block).any() else block


def _whole_lines(path: Path, name: str) -> Iterator[bytes]:
    rest = b""
    try:
        if path.stat().st_size == 0:  # gzip would take a file of no bytes for an empty table.
            raise EOFError("it has no bytes")
        with gzip.open(path) as file:
            while more := file.read(_TEXT_BYTES):
                text = rest + more
                end = 1 + (text.rfind(b"\n") if b"\n" in text else text.rfind(b"\r", 0, -1))
                if end:
                    yield text[:end]
                rest = text[end:]
                if len(rest) > _LONGEST_LINE:
                    raise HubwarpError(f"{name} has a line of over {_LONGEST_LINE:,} bytes; {_FIX}")
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise HubwarpError(f"{name} is not an intact gzip file ({error}); save it again") from None
    if rest:
        yield rest


def _fault(name: str, text: bytes, before: int, columns: int, gaps: bool) -> HubwarpError:
    """Returns an error that names the faulty line, which pyarrow does not report."""
    missing = pyarrow.csv.ConvertOptions().null_values
    for number, line in enumerate(text.splitlines(), before + 1):
        cells = line.decode("utf-8-sig", "replace").split(",") if line.strip() else []
        where = f"{name}, line {number}"
        if cells and len(cells) != columns:
            return HubwarpError(f"{where} has width {len(cells)}, not {columns}; {_FIX}")
        for cell in (each.strip(' \t"') for each in cells):
            if cell in missing and not gaps:
                return HubwarpError(f"{where}: a number is missing; fill it in")
            if cell not in missing and not _is_number(cell):
                return HubwarpError(f"{where}: {cell[:30]!r} is not a number; {_FIX}")
    return HubwarpError(f"{name} cannot be read from line {before + 1} on; {_FIX}")


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return cell.isascii() and "_" not in cell
