"""This module has SQLite compute on a table's rows: a column of labels, or the filter `where`."""

import logging
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hubwarp.config.tables import Dialect
from hubwarp.data.formats.tables.header import is_number
from hubwarp.data.formats.tables.ids import TEXT, as_text
from hubwarp.data.formats.tables.names import quoted
from hubwarp.data.formats.tables.numbers import GAPS, OTHER_DATE, Cells, Numbers, seconds
from hubwarp.data.formats.tables.table import RowBatch, Table
from hubwarp.data.formats.tables.typed import read_head
from hubwarp.errors import HubwarpError
from hubwarp.progress import log

_LONGEST_VALUE = 2**16
_QUOTED = re.compile(r"""'((?:[^']|'')*)'|"((?:[^"]|"")*)"|\[.*?\]|`.*?`|--.*""")
"""The first group is text in single quotes, and the second is a name in double quotes."""
_LONG_INTEGER = re.compile(r"-?\d{16,19}")
"""A float cannot tell such ids or nanoseconds apart."""


class Expression(Table):
    """This computes SQL on each row. It may read the row's cells, and nothing else.

    A condition gives 1 or 0. A gap is NULL, and a result of NULL is an empty cell.
    """

    def __init__(self, table: Table, text: str, key: str, *, as_condition: bool = False) -> None:
        """`key` is the config's key that holds the `text`."""
        self._table = table
        self._text = text
        self._sql = f"({text}\n) IS TRUE" if as_condition else f"({text}\n)"
        in_quotes = _QUOTED.findall(text)
        self._words = pa.array([word for word, _ in in_quotes if word], TEXT)
        self._has_iso_date = any(re.match(r"\d{4}-\d\d", word) for word, _ in in_quotes)
        self._key = key
        self.path = table.path
        self.names = [text]
        self.named = True
        self.head = []
        self.dialect = table.dialect.model_copy(update={"decimal": "."})
        # SQLite would take an unknown name in double quotes for text.
        known = {name.lower().replace('"', '""') for name in table.names}
        if unknown := [name for _, name in in_quotes if name and name.lower() not in known]:
            raise self._fault(f"names no column with {unknown[0]!r} (text takes single quotes)")
        self.inputs = self._inputs()
        """The other table's columns that the expression reads."""

    def batches(self, columns: Sequence[int]) -> Iterator[RowBatch]:
        table = self._table
        parsers = {
            at: Numbers(table, [at], self._key, gaps=True)
            for at in self.inputs
            if is_numeric(table, at)
        }
        insert = f"INSERT INTO edges VALUES ({', '.join('?' * len(self.inputs))})"
        select = f"SELECT CAST({self._sql} AS TEXT) FROM edges ORDER BY _rowid_"
        with self._database(self.inputs) as database:
            for first, cells in table.batches(self.inputs):
                # SQLite is slow, so it sees each combination of cells once.
                codes, rows = _distinct_rows(cells)
                values = [
                    self._values(Cells(table, at, first, each, self._key), rows, parsers.get(at))
                    for at, each in zip(self.inputs, cells, strict=True)
                ]
                database.execute("DELETE FROM edges")
                database.executemany(insert, zip(*values, strict=True))
                results = pa.array([row[0] or "" for row in database.execute(select)], pa.string())
                yield RowBatch(first, [results.take(codes)] * len(columns))

    def _values(self, cells: Cells, rows: np.ndarray, parser: Numbers | None) -> list[Any]:
        """Returns some rows of a column. A word that the SQL quotes is no gap, and no fault."""
        text = as_text(cells.values)
        is_word = pc.and_(pc.is_in(text, self._words), pc.match_substring_regex(text, r"^\pL"))
        if self._has_iso_date and _holds_other_dates(self._table, cells.at):
            dates = pd.to_datetime(seconds(cells).take(rows).to_pandas(), unit="s")
            spelt = dates.dt.strftime("%Y-%m-%d %H:%M:%S").str.removesuffix(" 00:00:00")
            return pa.array(spelt).to_pylist()
        if parser is None or _holds_long_integers(self._table, cells.at):
            return pc.if_else(is_word, text, _without_gaps(text)).take(rows).to_pylist()
        numbers = parser.of(RowBatch(cells.first, [pc.if_else(is_word, "", text)]))[rows, 0]
        words = pc.if_else(is_word, text, None).take(rows).to_pylist()
        # SQLite stores NaN as NULL.
        return [word or number for word, number in zip(words, numbers.tolist(), strict=True)]

    def place(self, row: int) -> str:
        return self._table.place(row)

    def _inputs(self) -> list[int]:
        """Compiles the expression as a filter, which refuses aggregates, and lists its columns."""
        table = self._table
        folded = [name.lower() for name in table.names]
        places = {name: at for at, name in enumerate(table.names) if folded.count(folded[at]) == 1}
        read = set()
        selects = 0

        def authorize(action: int, _table: object, column: str | None, *_: object) -> int:
            nonlocal selects
            selects += action == sqlite3.SQLITE_SELECT
            if action == sqlite3.SQLITE_READ and column in places:
                read.add(places[column])
            if action == sqlite3.SQLITE_FUNCTION and str(column).startswith("random"):
                return sqlite3.SQLITE_DENY  # Each pass over the table must see the same rows.
            allowed = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
            return sqlite3.SQLITE_OK if action in allowed and selects <= 1 else sqlite3.SQLITE_DENY

        with self._database(list(places.values())) as database:
            database.set_authorizer(authorize)
            database.execute(f"SELECT 1 FROM edges WHERE CAST({self._sql} AS TEXT)")
        if not read:
            raise self._fault("reads no column")
        return sorted(read)

    @contextmanager
    def _database(self, columns: Sequence[int]) -> Iterator[sqlite3.Connection]:
        table = self._table
        names = (f"{quoted(table.names[at])} {_affinity(table, at)}" for at in columns)
        try:
            with closing(sqlite3.connect(":memory:")) as database:
                database.execute(f"CREATE TABLE edges ({', '.join(names)})")
                database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
                yield database
        except (sqlite3.Error, ValueError) as error:
            raise self._fault(f"cannot be computed from a row ({error})") from None

    def _fault(self, cause: str) -> HubwarpError:
        table = self._table
        return HubwarpError(
            f"{table.path}: {self._text!r} {cause}; the columns are {table.listed(table.others())}",
            f'correct `{self._key}`, with a name such as "3" or "a b" in double quotes',
            file=table.path,
        )


class Filtered(Table):
    """This table has the rows of another that are `kept`. An error still names the file's line."""

    def __init__(self, table: Table, kept: np.ndarray) -> None:
        self._table = table
        self.kept = kept
        self.take_after(table)
        self.head = read_head(self)

    def batches(self, columns: Sequence[int]) -> Iterator[RowBatch]:
        rows = 0
        for first, cells in self._table.batches(columns):
            kept = pa.array(self.kept[first : first + len(cells[0])])
            if kept.true_count:
                yield RowBatch(rows, [each.filter(kept) for each in cells])
            rows += kept.true_count

    def place(self, row: int) -> str:
        return self._table.place(int(np.flatnonzero(self.kept)[row]))


def filtered(
    table: Table, where: str, level: int = logging.INFO, *, may_keep_none: bool = False
) -> Table:
    """Returns the rows for which the SQL is true, and logs at `level` how many they are."""
    if not table.head:
        return table
    batches = Expression(table, where, "where", as_condition=True).batches([0])
    kept = np.concatenate([np.asarray(pc.equal(cells, "1")) for _, (cells,) in batches])
    if not (kept.any() or may_keep_none):
        cause = f"{table.path}: {where!r} is true of none of the {len(kept):,} rows"
        raise HubwarpError(cause, "correct `where`", file=table.path)
    if kept.all():
        return table
    counts = (f"{kept.sum():,}", f"{len(kept):,}")
    log.log(level, "%s: %r keeps %s of %s rows", table.path, where, *counts)
    return Filtered(table, kept)


def refuse_where(path: Path, dialect: Dialect) -> None:
    """Refuses a filter for a file without ids, in which a row's place tells its node."""
    if dialect.where:
        cause = f"{path} has no column of ids, so its rows cannot be filtered"
        raise HubwarpError(cause, "remove `where`, or give a table with ids", file=path)


def _distinct_rows(columns: Sequence[pa.Array]) -> tuple[np.ndarray, np.ndarray]:
    """Returns a code for each row that equal rows share, and a row that has each code."""
    codes = np.zeros(len(columns[0]), np.int64)
    for column in columns:
        encoded = as_text(column).dictionary_encode()
        codes = pd.factorize(codes * len(encoded.dictionary) + encoded.indices.to_numpy())[0]
    rows = np.empty(codes.max() + 1, np.int64)
    rows[codes] = np.arange(len(codes))
    return codes, rows


def is_numeric(table: Table, at: int) -> bool:
    """Tells whether a column's first cells are mostly numbers, or true and false.

    A stray word among them is then refused, where SQL would take it for larger than any number.
    """
    cells = [row[at].lower() for row in table.head if row[at].lower() not in GAPS]
    numbers = sum(is_number(cell) or cell in ("true", "false") for cell in cells)
    return 2 * numbers >= len(cells) and not _holds_other_dates(table, at)


def _holds_long_integers(table: Table, at: int) -> bool:
    return any(_LONG_INTEGER.fullmatch(row[at]) for row in table.head)


def _holds_other_dates(table: Table, at: int) -> bool:
    return any(OTHER_DATE.fullmatch(row[at]) for row in table.head)


def _affinity(table: Table, at: int) -> str:
    if not is_numeric(table, at):
        return "TEXT"
    return "INTEGER" if _holds_long_integers(table, at) else "REAL"


def _without_gaps(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(GAPS)), None, text)
