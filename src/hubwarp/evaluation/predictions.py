"""Tables of predictions and embeddings in the user's own ids, as CSV or Parquet."""

import csv
import io
from collections.abc import Callable, Mapping
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from hubwarp.files import new_file
from hubwarp.graph.arrays import row_blocks, write_rows
from hubwarp.graph.store import SIDES, GraphStore
from hubwarp.runtime.threads import map_ahead
from hubwarp.spreadsheet import guarded
from hubwarp.tasks.task import Task, Thresholds

_Columns = Callable[[np.ndarray], Mapping[str, pa.Array]]
"""From some rows' numbers to their cells."""


def write_predictions(
    path: Path,
    store: GraphStore,
    nodes: np.ndarray,
    task: Task,
    kept: np.ndarray,
    thresholds: Thresholds,
) -> None:
    """`kept` has a row for each of `nodes`."""
    _write(
        path,
        store.ids[nodes],
        None if store.sides is None else store.sides[nodes],
        256 + 32 * kept.shape[1],
        lambda at: task.columns(nodes[at], kept[at], thresholds),
    )


def write_embeddings(
    path: Path, ids: np.ndarray, hidden: np.ndarray, sides: np.ndarray | None = None
) -> None:
    """As `.npy`, with the rows of the predictions, or else as a table."""
    row_bytes = 8 * hidden[0].nbytes
    if path.suffix == ".npy":
        with new_file(path) as draft:
            write_rows(draft, hidden.shape, (hidden[at] for at in _in_order(ids, sides, row_bytes)))
        return

    def columns(at: np.ndarray) -> dict[str, pa.Array]:
        return {f"embedding_{index}": pa.array(each) for index, each in enumerate(hidden[at].T)}

    _write(path, ids, sides, row_bytes, columns)


def _in_order(ids: np.ndarray, sides: np.ndarray | None, row_bytes: int) -> list[np.ndarray]:
    order = np.argsort(ids)
    if sides is not None:
        order = order[np.argsort(sides[order], kind="stable")]
    return [order[block] for block in row_blocks(len(order), row_bytes)]


def _write(
    path: Path, ids: np.ndarray, sides: np.ndarray | None, row_bytes: int, columns: _Columns
) -> None:
    def table_of(at: np.ndarray) -> pa.Table:
        side = {} if sides is None else {"side": pa.array(SIDES).take(sides[at])}
        return pa.table({"node": pa.array(ids[at]), **side, **columns(at)})

    blocks = _in_order(ids, sides, row_bytes)
    schema = table_of(blocks[0][:1]).schema
    with new_file(path) as draft, draft.open("wb") as file:
        if path.suffix == ".parquet":
            from pyarrow.parquet import ParquetWriter

            with ParquetWriter(file, schema) as writer:
                for at in blocks:
                    writer.write_table(table_of(at))
            return
        csv.writer(header := io.StringIO(), lineterminator="\n").writerow(schema.names)
        texts = map_ahead(lambda at: _as_csv(table_of(at)), blocks)
        file.writelines(chain([header.getvalue().encode()], texts))


def _as_csv(table: pa.Table) -> bytes:
    """Arrow quotes all text or none, so a block gets quotes only if a cell needs them."""
    columns, quoting = [], "none"
    for column in table.combine_chunks().columns:
        if pa.types.is_dictionary(column.type) or pa.types.is_string(column.type):
            coded = pyarrow.compute.dictionary_encode(column).chunk(0)
            texts = [guarded(each) for each in coded.dictionary.to_pylist()]
            quoting = "needed" if {*'",\r\n'} & {*"".join(texts)} else quoting
            column = pa.array(texts, pa.string()).take(coded.indices)
        columns.append(column)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    pyarrow.csv.write_csv(
        pa.table(columns, table.column_names), text := pa.BufferOutputStream(), options
    )
    return text.getvalue().to_pybytes()
