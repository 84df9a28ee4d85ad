"""This module reads the formats whose libraries give rows of Python's values."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from hubwarp.config.tables import Dialect
from hubwarp.data.formats.tables.rows import COMMENT
from hubwarp.data.formats.tables.table import RowBatch, Table, numbered
from hubwarp.data.formats.tables.text import text_blocks
from hubwarp.data.formats.tables.typed import plain, read_head
from hubwarp.errors import HubwarpError, suggest
from hubwarp.store.arrays import rows_per_block

_CELL_BYTES = 512


class RecordTable(Table):
    """This is a table whose rows a function yields anew for each pass."""

    def __init__(
        self, path: Path, names: Sequence[str], rows: Callable[[], Iterable[Sequence[Any]]]
    ) -> None:
        if not names:
            raise HubwarpError(f"{path} has no rows; name the file that holds the table")
        self.path = path
        self.names = [name.strip() for name in names]
        self.named = self.names != numbered(len(names))
        self._rows = rows
        self.head = read_head(self)

    def batches(self, columns: Sequence[int]) -> Iterator[RowBatch]:
        rows = iter(self._rows())
        first = 0
        while block := list(islice(rows, rows_per_block(_CELL_BYTES * len(self.names)))):
            yield RowBatch(first, [column_of([row[at] for row in block]) for at in columns])
            first += len(block)


def column_of(values: Sequence[Any]) -> pa.Array:
    """Returns the values in their common type, or as text if they have none."""
    try:
        return plain(pa.array(values))
    except (pa.ArrowException, OverflowError, UnicodeError):
        texts = ("" if value is None else str(value) for value in values)
        return plain(pa.array([text.encode(errors="replace") for text in texts], pa.string()))


def json_lines(path: Path, spec: Dialect) -> Table:
    """Reads a file with an object or a list on each line. A key that a line lacks is empty."""

    def records() -> Iterator[dict[str, Any]]:
        blocks = text_blocks(path, spec.encoding)
        lines = (line for block in blocks for line in block.split("\n")[:-1])
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line) if line.strip() else {}
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", "a value is too large")
                raise HubwarpError(
                    f"{path}, line {number}: this is not JSON ({cause}); give each row one line"
                ) from None
            if isinstance(record, list):
                record = dict(zip(numbered(len(record)), record, strict=True))
            if not isinstance(record, dict):
                raise HubwarpError(f"{path}, line {number} holds no object or list; correct it")
            if record:
                yield record

    names = list(dict.fromkeys(name for record in records() for name in record))
    return RecordTable(path, names, lambda: (list(map(each.get, names)) for each in records()))


def sheet_as_csv(path: Path, spec: Dialect) -> str:
    """Returns a workbook's sheet as CSV, so that its title and header are found as in text."""
    from python_calamine import CalamineWorkbook

    try:
        with (
            path.open("rb") as file,
            CalamineWorkbook.from_filelike(file) as book,
        ):
            names = [spec.table] if spec.table in book.sheet_names else book.sheet_names
            sheets = {name: book.get_sheet_by_name(name, load_merged_cells=False) for name in names}
            filled = [name for name, sheet in sheets.items() if sheet.height]
            # Beside a table, a sheet of one column holds notes.
            tables = [] if spec.table else [name for name in filled if sheets[name].width > 1]
            sheet = sheets[chosen(path, tables or filled, spec.table, "sheet")]
            rows = sheet.to_python()
    except (HubwarpError, KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # A panic of Rust's is no Exception.
        raise HubwarpError(f"{path} is not an intact workbook ({error}); save it again") from None

    def spelt(cell: object) -> str:
        if isinstance(cell, float):
            return str(cell).removesuffix(".0").replace(".", spec.decimal or ".")
        return str(cell).replace("\r\n", "\n").replace("\r", "\n").replace("\0", "")

    text = io.StringIO()
    text.write("\n" * (sheet.start or (0, 0))[0])  # A line then has the number of its row.
    writer = csv.writer(text, lineterminator="\n")
    quoting = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_ALL)
    for row in rows:
        # A sheet has no comments, so a row that would look like one is quoted.
        (quoting if COMMENT.match(spelt(row[0])) else writer).writerow(map(spelt, row))
    return text.getvalue()


def chosen(path: Path, names: Sequence[str], wanted: str | None, noun: str) -> str:
    """Returns the `wanted` one of a file's sheets or tables, or else the only one."""
    if not names:
        raise HubwarpError(f"{path} has no rows; name the file that holds the table")
    found = [name for name in names if wanted is None or name.casefold() == wanted.casefold()]
    if len(found) == 1:
        return found[0]
    cause = f"has several {noun}s ({', '.join(names)})"
    if wanted is not None:
        cause = f"has no {noun} '{wanted}' ({suggest(wanted, names)})"
    raise HubwarpError(f"{path} {cause}", "name one in `table`", file=path)
