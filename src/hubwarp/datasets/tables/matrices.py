"""Features without column names: a `.npy` matrix, a Matrix Market file, or JSON lists of ids."""

import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from hubwarp.config.tables import FeatureFile
from hubwarp.datasets.features import MAX_WIDTH
from hubwarp.datasets.rowfile import RowFile
from hubwarp.datasets.tables.ids import MAX_ID_LENGTH, TEXT
from hubwarp.datasets.tables.market import MarketTable
from hubwarp.datasets.tables.numbers import Numbers
from hubwarp.datasets.tables.ordering import in_order
from hubwarp.datasets.tables.text import line_blocks
from hubwarp.datasets.tables.typed import mapped_array
from hubwarp.errors import HubwarpError
from hubwarp.graph.arrays import uneven_blocks

_MAX_JSON_BYTES = 2**31
_ENTRY_BYTES = 32


class DenseFeatures:
    """Features in a `.npy` matrix, with a row for each node and no ids."""

    ids = None

    def __init__(self, path: Path) -> None:
        array = mapped_array(path)
        if array.ndim != 2 or array.dtype.kind in "SU":
            raise HubwarpError(
                f"{path} has shape {array.shape} and type {array.dtype}; give numbers of shape "
                "[nodes, features]"
            )
        self.path, (self.rows, self.width) = path, array.shape

    def blocks(self, places: np.ndarray, scratch: Path) -> Iterator[np.ndarray]:
        return in_order(self._checked(), places, self.width, scratch)

    def _checked(self) -> Iterator[np.ndarray]:
        file = RowFile(self.path)
        for rows in file.blocks():
            with np.errstate(over="ignore", invalid="ignore"):
                block = file[rows].astype(np.float32, copy=False)
            if not (finite := np.isfinite(block)).all():
                row, column = divmod(int(finite.argmin()), self.width)
                raise HubwarpError(
                    f"{self.path}: element [{rows.start + row}, {column}] is "
                    f"{file[rows][row, column]}; replace it with a finite number that float32 "
                    "can hold"
                )
            yield block


class SparseFeatures:
    """Its entries are held in memory."""

    def __init__(self, path: Path, matrix: scipy.sparse.coo_array, ids: pa.Array | None) -> None:
        self.path, self.ids, self._matrix = path, ids, matrix
        self.rows, self.width = matrix.shape

    def blocks(self, places: np.ndarray, scratch: Path) -> Iterator[scipy.sparse.csr_array]:
        given = self._matrix
        matrix = scipy.sparse.csr_array((given.data, (places[given.row], given.col)), given.shape)
        return (
            matrix[rows] for rows in uneven_blocks(matrix.indptr.astype(np.int64), _ENTRY_BYTES)
        )


def read_market(path: Path, spec: FeatureFile) -> SparseFeatures:
    table = MarketTable(path, spec)
    if table.shape[1] > MAX_WIDTH:
        raise HubwarpError(f"{path} has {table.shape[1]:,} columns; the limit is {MAX_WIDTH:,}")
    values = np.empty(0, np.float32)
    if table.valued:
        numbers = Numbers(table, [len(table.names) - 1], "correct it")
        values = np.concatenate([values, *(b[:, 0] for _, b in numbers.blocks())], dtype=np.float32)
    if not table.sparse:
        return SparseFeatures(
            path, scipy.sparse.coo_array(values.reshape(table.shape[::-1]).T), None
        )
    at = np.concatenate([np.empty((2, 0), np.int32), *table.positions()], axis=1)
    values = values if table.valued else np.ones(at.shape[1], np.float32)
    if table.symmetric:
        crossing = at[0] != at[1]
        at, values = np.hstack([at, at[::-1, crossing]]), np.append(values, values[crossing])
    return SparseFeatures(path, scipy.sparse.coo_array((values, tuple(at)), table.shape), None)


def read_lists(path: Path, spec: FeatureFile, width: int | None) -> SparseFeatures:
    """`{"node": [feature, ...]}`, or a list of such lists. `width` is that of a trained model."""
    content = _load_json(path, spec.encoding)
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
    lengths = np.fromiter(map(len, lists), np.int64, len(lists))
    columns = np.fromiter(itertools.chain.from_iterable(lists), np.int32, lengths.sum())
    rows = np.repeat(np.arange(len(lists), dtype=np.int32), lengths)
    shape = (len(lists), width or int(columns.max(initial=0)) + 1)
    matrix = scipy.sparse.coo_array((np.ones(len(rows), bool), (rows, columns)), shape)
    matrix.sum_duplicates()
    if lengths.min() == lengths.max() and matrix.nnz < 0.9 * len(rows):
        raise HubwarpError(
            f"{path}: the lists are equally long and repeat numbers, so they seem to be values "
            "rather than the numbers of features; save values as CSV or .npy"
        )
    ids = pa.array([str(key).encode(errors="replace") for key in keys], TEXT) if keyed else None
    return SparseFeatures(path, matrix, ids)


def _load_json(path: Path, encoding: str | None) -> Any:
    """An object becomes a tuple of pairs, so that a key that repeats is not lost."""
    try:
        text = b"".join(line_blocks(path, encoding, _MAX_JSON_BYTES))
        return json.loads(text, object_pairs_hook=tuple)
    except json.JSONDecodeError as error:
        raise HubwarpError(
            f"{path}, line {error.lineno}, column {error.colno}: this is not JSON ({error.msg}); "
            "correct it, or save the file again"
        ) from None
    except (RecursionError, ValueError):
        raise HubwarpError(f"{path} does not hold lists of feature numbers; save those") from None
