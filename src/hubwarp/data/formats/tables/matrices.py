"""This module reads features without column names: `.npy`, Matrix Market or JSON."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.sparse import coo_array, csr_array

from hubwarp.config.tables import FeatureFile
from hubwarp.data.columns.encoders import MAX_WIDTH
from hubwarp.data.columns.feature_files import write_dense
from hubwarp.data.columns.rowfile import RowFile
from hubwarp.data.formats.filler import limit_filler
from hubwarp.data.formats.tables.ids import MAX_ID_LENGTH, TEXT
from hubwarp.data.formats.tables.market import MarketTable
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.formats.tables.text import BLOCK_BYTES, open_text
from hubwarp.data.formats.tables.typed import mapped_array
from hubwarp.data.raw import Categorical, FeatureBlock, FeatureSet
from hubwarp.errors import HubwarpError
from hubwarp.store.arrays import uneven_blocks
from hubwarp.store.encoding import Reading

_ENTRY_BYTES = 32


@dataclass
class FeatureRows:
    """A file's features, in the file's order. Only a table has the fields from `table` on."""

    path: Path
    ids: pa.Array | None
    rows: int
    width: int
    numbers: Iterator[np.ndarray] | coo_array
    table: Table | None = None
    id_at: int | None = None
    split_columns: Sequence[int] = ()
    """The columns that hold the table's own split. They are never features."""
    names: Sequence[str] | None = None
    categorical: Mapping[str, Categorical] = field(default_factory=dict)
    reading: Reading = field(default_factory=Reading)

    def in_order(
        self, places: np.ndarray, nodes: np.ndarray, missing: str | None, key: str, scratch: Path
    ) -> FeatureSet:
        """Returns the features of the sorted `nodes`. Row i describes `nodes[places[i]]`."""
        order = np.empty_like(places)
        order[places] = np.arange(len(places))
        categorical = {
            name: Categorical(cells, codes[order])
            for name, (cells, codes) in self.categorical.items()
        }
        numbers = self._numbers_in_order(places, scratch / f"{key}.npy")
        return FeatureSet(
            numbers, self.width, nodes, self.names, categorical, missing, self.reading, key
        )

    def _numbers_in_order(self, places: np.ndarray, file: Path) -> Iterator[FeatureBlock]:
        """Yields the rows so that row i becomes row `places[i]`, through `file` if need be."""
        given = self.numbers
        if isinstance(given, coo_array):
            matrix = csr_array((given.data, (places[given.row], given.col)), given.shape)
            slices = uneven_blocks(matrix.indptr.astype(int), _ENTRY_BYTES)
            yield from (matrix[rows] for rows in slices)
        elif self.width == 0:
            yield np.empty((self.rows, 0), np.float32)
        elif (places[:-1] < places[1:]).all():
            yield from given
        else:
            first = next(given)
            write_dense(file, (self.rows, self.width), chain([first], given), first.dtype.str)
            spooled = RowFile(file)
            order = np.argsort(places)
            yield from (spooled[order[rows]] for rows in spooled.slices())


def read_array(path: Path, spec: FeatureFile, key: str) -> FeatureRows:
    def checked(rows: slice) -> np.ndarray:
        block = file[rows]
        valid = np.abs(block) <= np.finfo(np.float32).max
        if spec.missing:
            valid = valid | np.isnan(block)
        if not valid.all():
            row, column = divmod(int(valid.argmin()), block.shape[1])
            raise HubwarpError(
                f"{path}: element [{rows.start + row}, {column}] is {block[row, column]}",
                f"give a number that float32 can hold, or for NaN set `{key}.missing`",
                key=f"{key}.missing",
                value="mean",
            )
        return block

    array = mapped_array(path)
    if array.ndim != 2 or array.dtype.kind in "SU":
        raise HubwarpError(f"{path} is a vector, or text; give numbers of shape [nodes, features]")
    file = RowFile(path)
    return FeatureRows(path, None, len(array), array.shape[1], map(checked, file.slices()))


def read_market(path: Path, spec: FeatureFile) -> FeatureRows:
    table = MarketTable(path, spec)
    if table.shape[1] > MAX_WIDTH:
        raise HubwarpError(f"{path} has {table.shape[1]:,} columns; the limit is {MAX_WIDTH:,}")
    at, values = table.entries("path", mirrored=True)
    given = (values, tuple(at)) if table.sparse else values.reshape(table.shape, order="F")
    return FeatureRows(path, None, table.shape[0], table.shape[1], coo_array(given, table.shape))


def read_lists(path: Path, spec: FeatureFile, width: int | None) -> FeatureRows:
    """Reads `{"node": [feature, ...]}`, or a list of such lists. `width` is a trained model's."""
    with open_text(path, spec.encoding) as file:
        blocks = iter(partial(file.read, BLOCK_BYTES), "")
        # Commas divide all values, so a long stretch without a comma is blank or one endless value.
        text = "".join(limit_filler(blocks, lambda line: "," not in line, path))
        try:
            content = json.loads(text, object_pairs_hook=tuple)  # Tuples keep a key that repeats.
        except json.JSONDecodeError as error:
            where = f"{path}, line {error.lineno}, column {error.colno}"
            raise HubwarpError(f"{where}: this is not JSON ({error.msg}); correct it") from None
    keyed = isinstance(content, tuple)
    keys = [key.strip() for key, _ in content] if keyed else range(len(content))
    lists = [value for _, value in content] if keyed else content
    if not lists:
        raise HubwarpError(f"{path} lists no nodes; name the file that holds the features")
    limit = width or MAX_WIDTH
    for key, listed in zip(keys, lists, strict=True):
        if keyed and not 0 < len(str(key).encode(errors="replace")) <= MAX_ID_LENGTH:
            raise HubwarpError(f"{path}: an id is empty or too long; correct it")
        if type(listed) is not list or not set(map(type, listed)) <= {int}:
            raise HubwarpError(
                f"{path}, node '{key}': expected a list of feature numbers, such as [3, 17]; "
                "save other features as CSV or .npy"
            )
        if listed and not 0 <= min(listed) <= max(listed) < limit:
            whose = "the model was trained on" if width else "the limit is"
            raise HubwarpError(
                f"{path}, node '{key}': the features reach from {min(listed)} to {max(listed)}, "
                f"but {whose} 0 to {limit - 1:,}; number them so"
            )
    given = pa.array(lists, pa.large_list(pa.int32()))
    columns = given.values.to_numpy()
    rows = given.value_parent_indices().to_numpy()
    shape = (len(lists), width or int(columns.max(initial=0)) + 1)
    matrix = coo_array((np.ones(len(rows), bool), (rows, columns)), shape)
    matrix.sum_duplicates()
    if len(given.value_lengths().unique()) == 1 and matrix.nnz < 0.9 * len(rows):
        raise HubwarpError(
            f"{path}: the lists are equally long and repeat numbers, so they seem to be values "
            "rather than the numbers of features; save values as CSV or .npy"
        )
    ids = pa.array([str(key).encode(errors="replace") for key in keys], TEXT) if keyed else None
    return FeatureRows(path, ids, *shape, matrix)
