"""This module writes tables of predictions and embeddings, as CSV or Parquet."""

import csv
import io
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute
import pyarrow.csv

from hubwarp.files import new_file
from hubwarp.runtime.threads import map_ahead
from hubwarp.spreadsheet import guarded
from hubwarp.store.arrays import row_blocks, write_rows
from hubwarp.store.ids import NodeNames
from hubwarp.tasks.labelled import Columns, tables_by_id


def write_embeddings(path: Path, names: NodeNames, hidden: np.ndarray) -> None:
    """Writes the embeddings in the row order of the predictions, as `.npy` or as a table."""
    row_bytes = 8 * hidden[0].nbytes
    if path.suffix == ".npy":
        order = names.order()
        blocks = (hidden[order[block]] for block in row_blocks(len(order), row_bytes))
        with new_file(path) as draft:
            write_rows(draft, hidden.shape, blocks)
        return

    def columns(at: np.ndarray) -> Columns:
        return {f"embedding_{index}": pa.array(each) for index, each in enumerate(hidden[at].T)}

    write_tables(path, tables_by_id(names, row_bytes, columns))


def write_tables(path: Path, blocks: Iterator[pa.Table]) -> int:
    """Writes one or more blocks as one table, and returns the number of rows."""
    first = next(blocks)
    rows = 0

    def counted() -> Iterator[pa.Table]:
        nonlocal rows
        for table in filter(len, chain([first], blocks)):
            rows += len(table)
            yield table

    with new_file(path) as draft:
        write = _write_parquet if path.suffix == ".parquet" else _write_csv
        write(draft, first.schema, counted())
    return rows


def _write_parquet(path: Path, schema: pa.Schema, blocks: Iterator[pa.Table]) -> None:
    from pyarrow.parquet import ParquetWriter

    # Floats seldom repeat, so a dictionary of them would only make the file slower and larger.
    repeating = [each.name for each in schema if not pa.types.is_floating(each.type)]
    # Arrow writes to a file of its own without the GIL, which the threads that make blocks need.
    with (
        pa.OSFile(bytes(path), "wb") as file,
        ParquetWriter(file, schema, use_dictionary=repeating) as writer,
    ):
        for table in blocks:
            writer.write_table(table)


def _write_csv(path: Path, schema: pa.Schema, blocks: Iterator[pa.Table]) -> None:
    header = io.StringIO()
    csv.writer(header, lineterminator="\n").writerow(schema.names)
    with path.open("wb") as file:
        file.writelines(chain([header.getvalue().encode()], map_ahead(_as_csv, blocks)))


def _as_csv(table: pa.Table) -> bytes:
    """Formats a block as CSV.

    Arrow quotes all text or none, so a block gets quotes only if a cell needs them.
    """
    columns = []
    quoting = "none"
    for column in table.combine_chunks().columns:
        if pa.types.is_dictionary(column.type) or pa.types.is_string(column.type):
            coded = pyarrow.compute.dictionary_encode(column).chunk(0)
            texts = [guarded(each) for each in coded.dictionary.to_pylist()]
            if set('",\r\n') & set("".join(texts)):
                quoting = "needed"
            column = pa.array(texts, pa.string()).take(coded.indices)
        columns.append(column)
    options = pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting)
    text = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, table.column_names), text, options)
    return text.getvalue().to_pybytes()
