"""An `Expression` is a table with one column, which SQLite computes from another table's rows."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import pyarrow as pa
import pyarrow.compute as pc

from hubwarp.data.formats.tables.header import is_number
from hubwarp.data.formats.tables.ids import as_text
from hubwarp.data.formats.tables.numbers import GAPS, Numbers
from hubwarp.data.formats.tables.table import RowBatch, Table
from hubwarp.errors import HubwarpError

_LONGEST_VALUE = 2**16
_ROWS_AT_ONCE = 2**16


class Expression(Table):
    """This computes SQL on each row. It may read the row's cells, and nothing else.

    A condition gives 1 or 0. A gap is NULL, and a result of NULL is an empty cell.
    """

    def __init__(self, table: Table, text: str, key: str) -> None:
        self._table = table
        self._text = text
        self._key = key
        self.path = table.path
        self.names = [text]
        self.named = True
        self.head = []
        self.dialect = table.dialect.model_copy(update={"decimal": "."})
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
        select = f"SELECT CAST(({self._text}\n) AS TEXT) FROM edges ORDER BY _rowid_"
        with self._database(self.inputs) as database:
            for first, cells in table.batches(self.inputs):
                values = [
                    pa.array(parsers[at].of(RowBatch(first, [each]))[:, 0], from_pandas=True)
                    if at in parsers
                    else _without_gaps(as_text(each))
                    for at, each in zip(self.inputs, cells, strict=True)
                ]
                for start in range(0, len(cells[0]), _ROWS_AT_ONCE):
                    rows = (each.slice(start, _ROWS_AT_ONCE).to_pylist() for each in values)
                    database.execute("DELETE FROM edges")
                    database.executemany(insert, zip(*rows, strict=True))
                    results = pa.array([row[0] for row in database.execute(select)], pa.string())
                    yield RowBatch(first + start, [results.fill_null("")] * len(columns))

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
            allowed = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION)
            return sqlite3.SQLITE_OK if action in allowed and selects <= 1 else sqlite3.SQLITE_DENY

        with self._database(list(places.values())) as database:
            database.set_authorizer(authorize)
            database.execute(f"SELECT 1 FROM edges WHERE CAST(({self._text}\n) AS TEXT)")
        if not read:
            raise self._fault("reads no column")
        return sorted(read)

    @contextmanager
    def _database(self, columns: Sequence[int]) -> Iterator[sqlite3.Connection]:
        table = self._table
        names = (
            '"{}" {}'.format(
                table.names[at].replace('"', '""'), "REAL" if is_numeric(table, at) else "TEXT"
            )
            for at in columns
        )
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
            f'correct `{self._key}.expression`, with a name such as "3" or "a b" in double quotes',
        )


def is_numeric(table: Table, at: int) -> bool:
    """Tells whether a column's first cells are mostly numbers, or true and false.

    A stray word among them is then refused, where SQL would take it for larger than any number.
    """
    cells = [row[at].lower() for row in table.head if row[at].lower() not in GAPS]
    return 2 * sum(is_number(cell) or cell in ("true", "false") for cell in cells) >= len(cells)


def _without_gaps(text: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(GAPS)), None, text)
