"""This module reads Matrix Market files as tables, so that an error can name its line."""

import io
from pathlib import Path

import numpy as np
import scipy.io

from hubwarp.config.tables import Dialect
from hubwarp.data.formats.tables.delimited import DelimitedTable
from hubwarp.data.formats.tables.expression import refuse_where
from hubwarp.data.formats.tables.header import TextLayout, head_lines
from hubwarp.data.formats.tables.numbers import Numbers
from hubwarp.data.formats.tables.rows import SPACE
from hubwarp.data.formats.tables.text import text_blocks
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import MAX_NODES


class MarketTable(DelimitedTable):
    """Each row is an entry: its row and column if `sparse`, and its value if `valued`."""

    def __init__(self, path: Path, dialect: Dialect) -> None:
        refuse_where(path, dialect)
        lines = head_lines(text_blocks(path, dialect.encoding))
        at = next((n for n, line in enumerate(lines) if line.strip()[:1] not in ("", "%")), 0)
        try:
            head = io.StringIO("".join(" ".join(lines[n].split()) + "\n" for n in (0, at)))
            *sizes, self._entries, form, kind, symmetry = scipy.io.mminfo(head)
        except (ValueError, OverflowError) as error:
            raise HubwarpError(f"{path} has a damaged head ({error}); save it again") from None
        self.shape = tuple(sizes)
        self.sparse = form == "coordinate"
        self.valued = kind != "pattern"
        self.symmetric = symmetry == "symmetric"
        plain = symmetry == "general" and (self.sparse or self.valued)
        if kind == "complex" or 0 in sizes or not (plain or (self.sparse and self.symmetric)):
            raise HubwarpError(f"{path}: this kind of matrix is not read; save a real, general one")
        if max(self.shape) >= MAX_NODES or (self.symmetric and sizes[0] != sizes[1]):
            raise HubwarpError(
                f"{path}, line {at + 1}: {sizes[0]:,} by {sizes[1]:,} is not a size that is read; "
                f"the limit is {MAX_NODES - 1:,}, and a symmetric matrix is square"
            )
        width = 2 if self.sparse else 0
        if self.valued:
            width += 1
        super().__init__(path, dialect, TextLayout(SPACE, width, width, at + 1))

    def entries(self, key: str, *, mirrored: bool) -> tuple[np.ndarray, np.ndarray]:
        """Returns the entries' positions, from 0 and of shape [2, n], and their values.

        With `mirrored`, a symmetric matrix gets the entries of its other triangle too.
        """
        index_columns = 2 if self.sparse else 0
        places = [np.empty((index_columns, 0), np.int32)]
        values = [np.empty(0, np.float32)]
        columns = range(len(self.names))
        numbers = Numbers(self, columns, key)
        for batch in self.batches(columns):
            block = numbers.of(batch)
            at = block[:, :index_columns]
            shape = self.shape[:index_columns]
            wrong = np.flatnonzero(((at < 1) | (at > shape) | (at % 1 != 0)).any(axis=1))
            if len(wrong):
                message = f"the entry lies outside the matrix, of shape {self.shape}; count from 1"
                raise self.fault(batch.first + int(wrong[0]), message)
            places.append(at.T.astype(np.int32) - 1)
            values.append(block[:, -1].astype("f4") if self.valued else np.ones(len(at), "f4"))
        at = np.hstack(places)
        found = np.concatenate(values)
        if len(found) != self._entries:
            raise HubwarpError(
                f"{self.path} has {len(found):,} entries, but its head says {self._entries:,}; it "
                "may be cut short, so save it again"
            )
        if mirrored and self.symmetric:
            crossing = at[0] != at[1]
            return np.hstack([at, at[::-1, crossing]]), np.append(found, found[crossing])
        return at, found
