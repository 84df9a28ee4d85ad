"""This module reads the tables of OGB's CSV layout: gzipped numbers with commas, and no header."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow.csv import ConvertOptions, ParseOptions, ReadOptions, read_csv

from hubwarp.data.formats.tables.text import text_blocks
from hubwarp.errors import HubwarpError

_BLANK_LINE = re.compile(r"^[ \t]+$", re.MULTILINE)
_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)", re.I | re.ASCII)
_FIX = "OGB's layout has numbers only, with commas and no header; for others use `format: tables`"


class CsvArray(NamedTuple):
    """This is a table of float64, which is read like an `NpzArray`."""

    name: str
    path: Path
    columns: int | None = None
    """By default the table is as wide as its first row."""
    gaps: Literal["none", "cells", "lines"] = "none"
    """These may be empty, and then become NaN. Empty lines are otherwise skipped."""

    def read(self) -> np.ndarray:
        blocks = list(self.blocks())
        if not blocks:
            raise HubwarpError(f"{self.name} is empty; fill it in")
        return np.concatenate(blocks)

    def pairs(self) -> Iterator[np.ndarray]:
        return (block.T for block in self.blocks())

    def blocks(self) -> Iterator[np.ndarray]:
        if self.path.stat().st_size == 0:  # Even an empty table has some bytes in gzip.
            raise HubwarpError(f"{self.name} has no bytes; save or copy it again")
        columns = self.columns
        line = 1
        for text in text_blocks(self.path, None):
            if columns is None and (first_row := re.search(r"\S.*", text)):
                columns = first_row[0].count(",") + 1
            block = self._parsed(text, columns or 1)
            if block is None:
                block = self._parsed(_BLANK_LINE.sub("", text), columns or 1)
            if block is None:
                raise self._fault(text, line, columns or 1)
            line += text.count("\n")
            if len(block):
                yield block

    def _parsed(self, text: str, columns: int) -> np.ndarray | None:
        """Returns the text's numbers, or None if they do not parse or have a forbidden gap."""
        content = text.encode()
        names = [str(column) for column in range(columns)]
        try:
            table = read_csv(
                pa.BufferReader(content),
                ReadOptions(use_threads=False, block_size=len(content) + 1, column_names=names),
                ParseOptions(ignore_empty_lines=self.gaps != "lines"),
                ConvertOptions(column_types=dict.fromkeys(names, pa.float64())),
            )
        except pa.ArrowInvalid:
            return None
        block = np.stack([column.to_numpy() for column in table.columns]).T
        return None if self.gaps == "none" and np.isnan(block).any() else block

    def _fault(self, text: str, first_line: int, columns: int) -> HubwarpError:
        """Returns an error that names the faulty line, which pyarrow does not report."""
        missing = ConvertOptions().null_values
        for number, line in enumerate(text.split("\n"), first_line):
            cells = [cell.strip(' \t"') for cell in line.split(",")] if line.strip() else []
            where = f"{self.name}, line {number}"
            if cells and len(cells) != columns:
                return HubwarpError(f"{where} has width {len(cells)}, not {columns}; {_FIX}")
            for cell in cells:
                if cell in missing and self.gaps == "none":
                    return HubwarpError(f"{where}: a number is missing; fill it in")
                if cell not in missing and not _NUMBER.fullmatch(cell):
                    return HubwarpError(f"{where}: {cell[:30]!r} is not a number; {_FIX}")
        return HubwarpError(f"{self.name} cannot be read from line {first_line} on; {_FIX}")
