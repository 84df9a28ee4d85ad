"""Every format gives the graph that a clean CSV file gives."""

import gzip
import pickle
import sqlite3
import uuid
from contextlib import closing
from decimal import Decimal

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from hubwarp.errors import HubwarpError
from support import edge_pairs
from tables_support import Frames, assert_holds, edge_values, frames, imported, labels_by_id

NUMBERS = frames()
WORDS = frames([f"é {n}" for n in range(30)])


def to_sqlite(frame, path, name="rows"):
    with closing(sqlite3.connect(path)) as database:
        frame.to_sql(name, database, index=False)


def to_workbook(frame, path, **options):
    with path.open("wb") as file:
        frame.to_excel(file, index=False, engine="openpyxl", **options)


def to_json_lines(frame, path):
    frame.to_json(path, orient="records", lines=True, compression="gzip")


WRITERS = {
    "workbook": to_workbook,
    "workbook with margins": lambda frame, path: to_workbook(frame, path, startrow=3, startcol=2),
    "workbook without a header": lambda frame, path: to_workbook(frame, path, header=False),
    "feather": lambda frame, path: frame.to_feather(path, chunksize=7),
    "packed JSON Lines": to_json_lines,
    "JSON Lines of lists": lambda frame, path: path.write_text(
        "".join(f"{row.to_json(orient='values')}\n" for _, row in frame.astype(object).iterrows())
    ),
    "SQLite": to_sqlite,
}


@pytest.mark.parametrize("graph", [NUMBERS, WORDS], ids=["numbers", "words"])
@pytest.mark.parametrize("form", WRITERS)
def test_a_table_in_any_format_under_any_name(tmp_path, monkeypatch, form, graph):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", 2**13)
    assert_holds(imported(tmp_path, graph, WRITERS[form], directed=True), graph, directed=True)


def test_an_arrow_stream(tmp_path):
    table = pa.Table.from_pandas(NUMBERS.edges)
    with pa.ipc.new_stream(path := tmp_path / "e.arrow", table.schema) as writer:
        writer.write_table(table, max_chunksize=11)
    assert_holds(imported(tmp_path, NUMBERS._replace(edges=path)), NUMBERS)


@pytest.mark.parametrize("suffix", [".xlsx", ".sqlite"])
def test_one_file_holds_several_tables(tmp_path, suffix):
    path = tmp_path / f"all{suffix}"
    if suffix == ".sqlite":
        for name, frame in NUMBERS._asdict().items():
            to_sqlite(frame, path, name)
    else:
        with pd.ExcelWriter(path) as book:
            for name, frame in NUMBERS._asdict().items():
                frame.to_excel(book, sheet_name=name, index=False)
    tables = Frames(*((path, {"table": name.upper()}) for name in Frames._fields))
    assert_holds(imported(tmp_path, tables), NUMBERS)
    with pytest.raises(
        HubwarpError, match=r"several .*\(edges, features, labels\); name one in `t"
    ):
        imported(tmp_path, {"edges": path})
    with pytest.raises(HubwarpError, match=r"'egdes' \(did you mean 'edges'"):
        imported(tmp_path, {"edges": (path, {"table": "egdes"})})


def test_a_workbook_has_notes_a_title_dates_and_rows_to_name(tmp_path):
    features = NUMBERS.features[["id"]].assign(day=pd.date_range("2024-01-01", periods=30))
    with pd.ExcelWriter(path := tmp_path / "nodes.xlsx") as book:
        pd.DataFrame({"Read me": ["Exported in May"]}).to_excel(
            book, sheet_name="notes", index=False
        )
        features.to_excel(book, sheet_name="nodes", index=False, startrow=3)
        book.sheets["nodes"]["A2"] = "Shops of the town"
    store = imported(tmp_path, NUMBERS._replace(features=(path, {"dates": "day"})))
    seconds = [day.timestamp() for day in features.sort_values("id")["day"]]
    assert np.array_equal(store.features[:, 0], np.float32(seconds))
    with pytest.raises(HubwarpError, match="line 5: column 'day' is '2024-01-01"):
        imported(tmp_path, NUMBERS._replace(features=path))


def test_json_lines_keep_large_ids_and_may_lack_keys(tmp_path):
    ids = [2**63 + n for n in range(8)]
    edges = "".join(f'{{"target": {n}, "source": "{ids[0]}"}}\n' for n in ids)
    features = f'{{"id": {ids[0]}}}\n\n' + "".join(
        f'{{"x": [1, 2.5], "id": {n}}}\n' for n in ids[1:]
    )
    keys = {"vectors": "x", "missing": "zero"}
    store = imported(tmp_path, {"edges": edges, "features": (features, keys)}, directed=True)
    assert edge_pairs(store.csr, store.ids) == [(str(ids[0]), str(n)) for n in ids[1:]]
    assert store.features[:, :2].tolist() == [[0, 0]] + [[1, 2.5]] * 7
    with pytest.raises(HubwarpError, match="line 9: this is not JSON"):
        imported(tmp_path, {"edges": edges + '{"source": 1,\n'})


def test_sqlite_is_refused_while_changes_wait_in_its_log(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "e.db")) as database:
        database.execute("PRAGMA journal_mode = WAL")
        NUMBERS.edges.to_sql("edges", database, index=False)
        with pytest.raises(HubwarpError, match=r"changes that wait in e\.db-wal"):
            imported(tmp_path, NUMBERS._replace(edges=path))
    assert_holds(imported(tmp_path, NUMBERS._replace(edges=path)), NUMBERS)


def test_parquets_decimals_and_uuids_are_ids(tmp_path):
    graph = frames(range(30))
    decimals = {
        end: pa.array(map(Decimal, graph.edges[end].tolist()), pa.decimal128(38, 10))
        for end in graph.edges
    }
    pq.write_table(pa.table(decimals), path := tmp_path / "e.parquet")
    assert_holds(imported(tmp_path, graph._replace(edges=path)), graph)

    graph = frames([str(uuid.UUID(int=n * 7**40)) for n in range(30)])
    uuids = {
        end: pa.array([uuid.UUID(n).bytes for n in graph.edges[end]], pa.uuid())
        for end in graph.edges
    }
    pq.write_table(pa.table(uuids), path)
    assert_holds(imported(tmp_path, graph._replace(edges=path)), graph)


def test_sparks_vectors_are_read_dense_or_sparse(tmp_path):
    dense = {"type": 1, "size": None, "indices": None, "values": [1.0, 2.0, 3.0]}
    sparse = {"type": 0, "size": 3, "indices": [2], "values": [5.0]}
    pq.write_table(pa.table({"id": range(6), "x": [dense, sparse] * 3}), path := tmp_path / "x.pq")
    store = imported(tmp_path, {"edges": "0,1\n", "features": (path, {"vectors": "x"})})
    assert store.features.tolist() == [[1, 2, 3], [0, 0, 5]] * 3


@pytest.mark.parametrize(
    ("log", "name"),
    [("_delta_log/00.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg")],
)
@pytest.mark.parametrize("given", ["table", "table/*.parquet"])
def test_a_table_with_a_log_of_deletions_is_refused(tmp_path, log, name, given):
    (tmp_path / "table" / log).parent.mkdir(parents=True)
    (tmp_path / "table" / log).write_text("{}")
    NUMBERS.edges.to_parquet(tmp_path / "table/part-0.parquet")
    with pytest.raises(HubwarpError, match=f"is a table of {name}"):
        imported(tmp_path, {"edges": tmp_path / given})


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("e.pkl", pickle.dumps(NUMBERS.edges), "is a pickle"),
        ("e.h5", b"\x89HDF\r\n\x1a\n" + bytes(99), "is HDF5"),
        ("e.rds", gzip.compress(b"X\n" + bytes(99)), "is an R file"),
        ("e.csv", b"%PDF-1.7\n" + bytes(99), "application/pdf"),
        ("e.xls", b"\xd0\xcf\x11\xe0" + bytes(99), "is not an intact workbook"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_another_binary_file_is_refused_by_its_formats_name(tmp_path, name, content, says):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(HubwarpError, match=says):
        imported(tmp_path, {"edges": tmp_path / name})


def network(kind):
    """A graph with weights, attributes, and a node without an edge."""
    graph = nx.relabel_nodes(nx.gnm_random_graph(20, 50, 0, kind is nx.DiGraph), lambda n: f"n{n}")
    graph.add_node("alone")
    for number, (_, attributes) in enumerate(graph.nodes(data=True)):
        attributes |= {"age": str(number / 2), "club": "ab"[number % 3 == 0]}
    for number, (*_, attributes) in enumerate(graph.edges(data=True)):
        attributes["weight"] = 1 + number / 4
    return graph


def weights_of(graph):
    return {(u, v): weight for u, v, weight in graph.to_directed().edges(data="weight")}


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("write", [nx.write_graphml, nx.write_gexf, nx.write_gml, nx.write_pajek])
def test_a_graphs_file_gives_its_edges_and_its_nodes_attributes(tmp_path, write, kind):
    graph = network(kind)
    write(graph, path := tmp_path / "graph")
    directed = graph.is_directed()
    tables = {"edges": path, "features": path, "labels": (path, {"column": "club"})}
    store = imported(tmp_path, tables, directed=directed)
    assert edge_values(store, store.csr.weights) == weights_of(graph)
    assert store.features.tolist() == [[float(graph.nodes[node]["age"])] for node in store.ids]
    assert labels_by_id(store) == dict(graph.nodes(data="club"))
    assert imported(tmp_path, {"edges": path}, directed=directed).ids.tolist() == sorted(graph)
    if not directed:
        with pytest.raises(HubwarpError, match="holds an undirected graph"):
            imported(tmp_path, {"edges": path}, directed=True)


def test_networkxs_lists_keep_their_weights_and_their_lone_nodes(tmp_path):
    graph = network(nx.DiGraph)
    nx.write_edgelist(graph, path := tmp_path / "e.txt")
    store = imported(tmp_path, {"edges": path}, directed=True)
    assert edge_values(store, store.csr.weights) == weights_of(graph)
    nx.write_adjlist(graph, path := tmp_path / "g.adjlist")
    store = imported(tmp_path, {"edges": path}, directed=True)
    assert set(edge_pairs(store.csr, store.ids)) == set(graph.edges)
    assert store.ids.tolist() == sorted(graph)


@pytest.mark.parametrize("text", ["1 1 2 3\n2 1\n3 4 2\n", "1: 1, 2, 3\n2: 1\n3: 4, 2\n"])
def test_an_adjacency_list_of_two_kinds(tmp_path, text):
    store = imported(
        tmp_path, {"edges": (text, {"adjacency": True})}, bipartite=True, directed=True
    )
    assert np.bincount(store.node_types).tolist() == [3, 4]
    assert set(edge_pairs(store.csr, store.ids)) == {(1, 1), (1, 2), (1, 3), (2, 1), (3, 4), (3, 2)}


VERTICES = "% made by hand\n*Vertices 5\n" + "".join(f'{n} "v {n}"\n' for n in range(1, 6))


def test_published_forms_of_pajek_gml_and_graphml(tmp_path):
    store = imported(tmp_path, {"edges": VERTICES + "*Arcs\n*Edges\n1 2\n"})
    assert sorted(edge_pairs(store.csr, store.ids)) == [("v 1", "v 2"), ("v 2", "v 1")]
    nodes = "".join(f'node [ id {n} label "same" ]\n' for n in range(5))
    repeated = f'Creator "me"\ngraph [\n{nodes}' + "edge [ source 0 target 1 ]\n" * 2 + "]"
    assert imported(tmp_path, {"edges": repeated}).meta.counts.repeats_removed > 0
    graph = nx.path_graph(5)
    graph.graph["edge_default"] = {"weight": 2.0}
    graph.edges[0, 1]["weight"] = 3.0
    store = imported(tmp_path, {"edges": "\n".join(nx.generate_graphml(graph))})
    assert sorted(store.csr.weights) == [2] * 6 + [3] * 2


@pytest.mark.parametrize(
    ("text", "says"),
    [
        (VERTICES + "*Edgeslist\n1 2 3\n", "only one section of"),
        (VERTICES + "*Arcs\n1 2\n*Edges\n2 3\n", "only one section of"),
        (VERTICES.replace("v 2", "v 1") + "*Edges\n1 2\n", "a label of its own"),
        ("<graphml><graph><node id='1'>", "cannot be read as GraphML"),
    ],
)
def test_a_graphs_file_that_networkx_would_misread_is_refused(tmp_path, text, says):
    with pytest.raises(HubwarpError, match=says):
        imported(tmp_path, {"edges": text})
