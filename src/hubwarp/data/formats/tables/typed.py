"""This module reads tables whose cells have types: Parquet files and NumPy arrays."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from hubwarp.data.formats.tables.ids import as_text
from hubwarp.data.formats.tables.names import is_index
from hubwarp.data.formats.tables.table import RowBatch, Table, numbered
from hubwarp.errors import HubwarpError
from hubwarp.store.arrays import row_blocks, rows_per_block

_HEAD_CELLS = 20_000
_CELL_BYTES = 32


class ParquetTable(Table):
    """This is a table in a Parquet file, with any pandas index as a column."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.named = True
        with self._opened() as file:
            schema = file.schema_arrow
            self._stored = list(schema.names)
            self.dated = [at for at, kind in enumerate(schema.types) if pa.types.is_temporal(kind)]
            # pandas keeps an index of evenly spaced numbers in the metadata, and not as a column.
            indexes = (schema.pandas_metadata or {}).get("index_columns", [])
            self._ranges = [
                (str(each["name"] or ""), int(each["start"]), int(each["step"]))
                for each in indexes
                if isinstance(each, dict) and (each["name"] or each["start"] or each["step"] != 1)
            ]
        self.names = [*self._stored, *(name for name, _, _ in self._ranges)]
        if len(set(self.names)) < len(self.names) or not self.names:
            raise HubwarpError(f"{path} has no columns, or two of one name; give each its own")
        named = [each["name"] if isinstance(each, dict) else each for each in indexes]
        if len(named) == 1 and named[0] in self.names and not is_index(named[0]):
            self.index = self.names.index(named[0])
        self.head = _head(self)

    def batches(self, columns: Sequence[int]) -> Iterator[RowBatch]:
        stored = [self.names[at] for at in columns if at < len(self._stored)] or self._stored[:1]
        with self._opened() as file:
            # In the size of a batch, a list counts as many cells as it has values.
            groups = map(file.metadata.row_group, range(min(file.num_row_groups, 1)))
            cells = sum(
                group.column(at).num_values // max(group.num_rows, 1)
                for group in groups
                for at in range(group.num_columns)
            )
            size = rows_per_block(_CELL_BYTES * max(cells, len(columns)))
            first = 0
            for batch in file.iter_batches(size, columns=stored, use_threads=False):
                batch.validate(full=True)
                if batch.num_rows:
                    yield RowBatch(first, [self._column(batch, at, first) for at in columns])
                first += batch.num_rows

    def _column(self, batch: pa.RecordBatch, at: int, first: int) -> pa.Array:
        if at < len(self._stored):
            return _plain(batch.column(self.names[at]))
        _, start, step = self._ranges[at - len(self._stored)]
        return pa.array(start + step * np.arange(first, first + batch.num_rows))

    @contextmanager
    def _opened(self) -> Iterator[ParquetFile]:
        try:
            with ParquetFile(self.path, buffer_size=2**16, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
            raise HubwarpError(
                f"{self.path} is not an intact Parquet file ({error}); unpack it, or save it again"
            ) from None


class ArrayTable(Table):
    """This is a table in a `.npy` vector or matrix. With `pairs`, [2, n] is taken as n rows."""

    def __init__(self, path: Path, *, pairs: bool = False) -> None:
        self.path = path
        self.named = False
        array = mapped_array(path)
        self._array = array[:, None] if array.ndim == 1 else array
        if pairs and len(self._array) == 2:
            self._array = self._array.T
        if self._array.shape[1] > 2**16:
            raise HubwarpError(f"{path} has shape {array.shape}; give a row for each node or edge")
        self.names = numbered(self._array.shape[1])
        self.head = _head(self)

    def batches(self, columns: Sequence[int]) -> Iterator[RowBatch]:
        native = self._array.dtype.newbyteorder("=")
        for block in row_blocks(len(self._array), _CELL_BYTES * len(columns)):
            try:
                cells = [_plain(pa.array(self._array[block, at].astype(native))) for at in columns]
            except (pa.ArrowException, ValueError):
                raise HubwarpError(f"{self.path} holds damaged text; save it again") from None
            yield RowBatch(block.start, cells)


def mapped_array(path: Path) -> np.ndarray:
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError, SyntaxError, TokenError, OverflowError, TypeError):
        raise HubwarpError(
            f"{path} is damaged or packed, or holds Python objects, which are not safe to load; "
            "save it again as an array of numbers"
        ) from None
    if array.ndim not in (1, 2) or array.size == 0 or array.dtype.kind not in "biufSU":
        raise HubwarpError(
            f"{path} has shape {array.shape} and type {array.dtype}; give a matrix of numbers"
        )
    return array


def _plain(cells: pa.Array) -> pa.Array:
    """Returns the cells as integers, floats, lists or trimmed text. Records become empty."""
    if pa.types.is_dictionary(cells.type):
        cells = cells.dictionary_decode()
    if pa.types.is_nested(cells.type):
        flat = hasattr(cells.type, "value_type") and not pa.types.is_nested(cells.type.value_type)
        return cells if flat else pa.repeat("", len(cells))
    if pa.types.is_float16(cells.type):
        return cells.cast(pa.float32())
    if pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type):
        return cells
    if pa.types.is_boolean(cells.type):  # Booleans are spelt as pandas writes them in a CSV file.
        return pc.if_else(cells, "True", "False").fill_null("")
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def _head(table: Table) -> list[list[str]]:
    _, columns = next(table.batches(range(len(table.names))), (0, []))
    rows = min(500, max(24, _HEAD_CELLS // len(table.names)))
    texts = [as_text(each[:rows]).to_pylist() for each in columns]
    return [list(row) for row in zip(*texts, strict=True)]
