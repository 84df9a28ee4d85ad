"""Compressed files that unpack to 10 GB without data, which every reader refuses early."""

import gzip
import time

import numpy as np
import pytest

from hubwarp.errors import HubwarpError
from ogb_layout import write_layout
from support import edge_pairs, import_source, random_arrays
from tables_support import imported

EDGES = "source,target\n" + "".join(f"{node},{(node + 1) % 600}\n" for node in range(600))
MATRIX = "%%MatrixMarket matrix coordinate pattern general\n9 9 1\n"
REFUSED = "more than 64 MiB in a row of blank lines, comments or other text without data"
SECONDS = 15  # Reading such a file to its end takes many minutes.


def endless(start, repeated):
    """gzip reads members that follow each other as one text."""
    piece = repeated * (2**22 // len(repeated))
    return gzip.compress(start.encode()) + gzip.compress(piece.encode()) * 2400


def assert_refused_soon(says, read):
    started = time.process_time()
    with pytest.raises(HubwarpError, match=says):
        read()
    assert time.process_time() - started < SECONDS


@pytest.mark.parametrize(
    ("start", "repeated"),
    [
        ("", "\n"),
        ("", "# a comment\n"),
        ("source,target\n1,2\n", " \t\r\n"),
        (EDGES, "\n"),
        (EDGES, "," * 30 + "\n"),
        (EDGES, "source,target\n"),
        (EDGES, "\n" * 10**6 + "1,2\n"),
        (MATRIX, "%\n"),
    ],
    ids=lambda text: repr(text[-16:]),
)
def test_a_table_of_endless_filler_is_refused(tmp_path, start, repeated):
    tables = {"edges": endless(start, repeated)}
    assert_refused_soon(REFUSED, lambda: imported(tmp_path, tables))


@pytest.mark.parametrize("repeated", [" ", "1"])
def test_an_endless_line_is_refused(tmp_path, repeated):
    tables = {"edges": endless(EDGES, repeated)}
    assert_refused_soon("a line of more than 64 MiB", lambda: imported(tmp_path, tables))


@pytest.mark.parametrize(("start", "repeated"), [('{"0": [1],', "\n"), ('{"', "a")])
def test_endless_json_is_refused(tmp_path, start, repeated):
    tables = {"edges": EDGES, "features": endless(start, repeated)}
    assert_refused_soon(REFUSED, lambda: imported(tmp_path, tables))


@pytest.mark.parametrize("name", ["raw/edge", "raw/node-label", "split/time/test"])
def test_an_ogb_table_of_endless_blank_lines_is_refused(tmp_path, name):
    arrays = random_arrays()
    splits = {"train": np.arange(20), "valid": np.arange(20, 40), "test": np.arange(40, 60)}
    graph = {"edge_index": arrays["edge_index"]}
    folder = write_layout(tmp_path / "set", graph, arrays["y"], splits)
    (folder / f"{name}.csv.gz").write_bytes(endless("", "\n"))
    assert_refused_soon(REFUSED, lambda: import_source(tmp_path, format="ogb", path=str(folder)))


def test_a_table_that_begins_too_late_is_refused(tmp_path):
    with pytest.raises(HubwarpError, match="has no rows within 131,072 lines"):
        imported(tmp_path, {"edges": "\n" * 2**17 + EDGES})


@pytest.mark.parametrize(
    "spelt",
    [
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n", "\n# A comment that is longer than its row.\n"),
        lambda text: text.replace("\n300,", "\n" * 900 + "300,") + ",\n" * 450,
    ],
    ids=["double-spaced", "commented", "gaps below the limit"],
)
def test_filler_among_data_is_no_fault_however_much_there_is(tmp_path, monkeypatch, spelt):
    monkeypatch.setattr("hubwarp.data.formats.tables.text.BLOCK_BYTES", 200)
    monkeypatch.setattr("hubwarp.data.formats.filler.MAX_FILLER_BYTES", 1000)
    store = imported(tmp_path, {"edges": spelt(EDGES)}, directed=True)
    assert sorted(edge_pairs(store.csr)) == [(node, (node + 1) % 600) for node in range(600)]


def test_ids_that_begin_as_comments_do_are_data(tmp_path, monkeypatch):
    monkeypatch.setattr("hubwarp.data.formats.tables.text.BLOCK_BYTES", 200)
    monkeypatch.setattr("hubwarp.data.formats.filler.MAX_FILLER_BYTES", 1000)
    rows = "".join(f"#tag{node},#tag{node + 1}\n" for node in range(600))
    assert imported(tmp_path, {"edges": f"source,target\n{rows}"}, directed=True).meta.edges == 600
