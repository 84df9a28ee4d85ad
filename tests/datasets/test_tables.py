import hashlib
import json
import os
import shutil
import tracemalloc
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from hubwarp.data.catalog import catalog
from hubwarp.data.stage import import_dataset
from hubwarp.errors import HubwarpError
from hubwarp.partition.stage import partition
from hubwarp.store.examples import NodeExamples
from hubwarp.store.reorder import reorder
from hubwarp.store.store import GraphStore
from support import edge_pairs, import_source
from tables_support import assert_holds, frames, imported, labels_by_id

GRAPH = frames()
NUMBERED = frames(range(30))
FACEBOOK = {
    "features": "d20275197b2233f2",
    "ids": "ad9501bb61b7488b",
    "indices": "0a59ee586d6b6ed4",
    "indptr": "0ccce7abb66c4dac",
    "labels": "4bd9cbd8c0cc549a",
    "split": "5e4170262b12af53",
}


def saved(path, array):
    np.save(path, array)
    return path


@pytest.mark.mirror
@pytest.mark.parametrize("described", [False, True])
def test_facebook_has_the_arrays_of_the_first_release(tmp_path, described):
    folder, out = Path(os.environ["HUBWARP_MIRROR"], "facebook"), tmp_path / "imported"
    if described:
        import_source(
            tmp_path,
            format="tables",
            edges=str(folder / "facebook_edges.csv"),
            features=str(folder / "facebook.json"),
            labels={"path": str(folder / "facebook_target.csv"), "column": "page_type"},
        )
    else:
        import_dataset(catalog.describe("facebook", folder), out)
    found = {
        file.stem: hashlib.sha256(np.load(file, mmap_mode="r")).hexdigest()[:16]
        for file in out.glob("*.npy")
        if not file.stem.startswith("feature_")
    }
    found["features"] = hashlib.sha256(np.asarray(GraphStore(out).features)).hexdigest()[:16]
    shutil.rmtree(out)
    assert found == FACEBOOK


@pytest.mark.mirror
def test_slashdot_keeps_its_direction_and_partitions_without_labels(tmp_path):
    folder = Path(os.environ["HUBWARP_MIRROR"], "slashdot")
    import_dataset(catalog.describe("slashdot", folder), tmp_path / "store")
    store = GraphStore(tmp_path / "store")
    given = pd.read_csv(next(folder.iterdir()), sep="\t", comment="#", header=None).to_numpy()
    given = given[given[:, 0] != given[:, 1]]
    assert np.array_equal(store.csr.indices, given[np.lexsort(given.T)][:, 0])
    assert np.array_equal(store.csr.in_degree(), np.bincount(given[:, 1], minlength=82_168))
    assert (store.meta.counts.loops_removed, store.meta.examples.classes) == (78_303, [])
    partition(tmp_path / "store", tmp_path / "parts", 2, 1, "hash")
    parts = json.loads((tmp_path / "parts/meta.json").read_text())["parts"]
    assert sum(part["train"] for part in parts) == round(0.6 * 82_168)


def test_a_table_of_the_catalog_must_have_its_hash(tmp_path):
    (tmp_path / "soc-Slashdot0902.txt.gz").write_text("1 2\n")
    with pytest.raises(HubwarpError, match="expected SHA-256"):
        import_dataset(catalog.describe("slashdot", tmp_path), tmp_path / "out")


@pytest.mark.parametrize(
    "ids",
    [
        [10**12 + n for n in range(0, 10**12, 10**11)],
        [-(2**63), 2**63 - 1, *range(-5, 5)],
        [
            "007",
            "7",
            "NA",
            "3.0",
            "3",
            "nan",
            "1e5",
            "0x1F",
            "-0",
            "#tag",
            "é",
            "a b",
            'x"y',
            "True",
        ],
        [f"{n:03}" for n in range(90, 110)],
        [str(2**64 + n) for n in range(10)],
    ],
)
def test_ids_come_back_as_they_were_written(tmp_path, ids):
    graph = frames(ids)
    assert_holds(imported(tmp_path, graph, directed=True), graph, directed=True)


def test_ids_that_became_floats_in_one_table_still_join(tmp_path):
    floats = GRAPH._replace(edges=GRAPH.edges.astype({"target": float}))
    assert_holds(imported(tmp_path, floats), GRAPH)
    np.savetxt(tmp_path / "e.txt", GRAPH.edges)
    assert_holds(imported(tmp_path, GRAPH._replace(edges=tmp_path / "e.txt")), GRAPH)


def test_columns_are_chosen_by_name_or_number(tmp_path):
    edges = GRAPH.edges.assign(at=1.5).set_axis(["payer", "payee", "at"], axis=1).iloc[:, ::-1]
    features = GRAPH.features.assign(note="text").rename(columns={"id": "shop"}).iloc[:, ::-1]
    tables = {
        "edges": (edges, {"source": "PAYER", "target": 2}),
        "features": (features, {"id": "shop", "columns": ["height", "mass", "age"]}),
        "labels": (GRAPH.labels.assign(other=1).iloc[:, ::-1], {"id": "id", "column": "label"}),
    }
    assert_holds(imported(tmp_path, tables, directed=True), GRAPH, directed=True)


def test_one_table_may_hold_all_and_its_labels_are_no_features(tmp_path):
    nodes = GRAPH.features.merge(GRAPH.labels, how="left")
    nodes["part"] = nodes["label"].notna() * np.resize(
        np.array(["Train", "val", "test"], object), 30
    )
    store = imported(
        tmp_path, {"edges": GRAPH.edges, "features": nodes, "labels": nodes, "split": nodes}
    )
    assert_holds(store, GRAPH)
    for split, word in (("train", "Train"), ("valid", "val"), ("test", "test")):
        assert set(store.ids[NodeExamples.of(store).nodes_in(split)]) == set(
            nodes["id"][nodes["part"] == word]
        )


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("form", ["npy", "fortran", "csv", "mtx", "dense mtx"])
def test_the_rows_of_features_without_ids_are_numbered(tmp_path, first, form):
    graph = frames(range(first, first + 30))
    x, path = graph.features.set_index("id").sort_index().to_numpy(), tmp_path / "x.npy"
    if form == "csv":
        np.savetxt(path, x, delimiter=",")
    elif "mtx" in form:
        scipy.io.mmwrite(
            path := tmp_path / "x.mtx", x if "dense" in form else scipy.sparse.coo_array(x)
        )
    else:
        np.save(path, np.asfortranarray(x) if form == "fortran" else x.copy())
    keys = {"first_id": 1} if first else {}
    assert_holds(imported(tmp_path, graph._replace(features=path), **keys), graph)


def test_features_without_ids_follow_a_table_that_lists_every_node(tmp_path):
    graph = frames([f"n{n}" for n in range(30)])
    x = saved(tmp_path / "x.npy", graph.features.drop(columns="id").to_numpy())
    every = graph.features[["id"]].merge(graph.labels, how="left")
    assert_holds(imported(tmp_path, graph._replace(features=x, labels=every)), graph)


@pytest.mark.parametrize("with_features", [False, True])
def test_labels_without_ids_keep_their_empty_lines(tmp_path, with_features):
    by_node = NUMBERED.labels.set_index("id")["label"].str[:3].reindex(range(30))
    features = NUMBERED.features.sort_values("id") if with_features else None
    for labels in (
        "\n".join(by_node.fillna("")) + "\n\n",
        saved(tmp_path / "y.npy", by_node.fillna("").to_numpy(str)),
    ):
        store = imported(tmp_path, NUMBERED._replace(features=features, labels=labels))
        assert labels_by_id(store) == by_node.dropna().to_dict()


def test_json_lists_name_the_features_that_a_node_has(tmp_path):
    lists = {int(node): [int(node) % 7, 9, 9][: node % 4] for node in GRAPH.features["id"]}
    store = imported(tmp_path, GRAPH._replace(features=json.dumps(lists)))
    assert store.features.tolist() == [[n in lists[v] for n in range(10)] for v in sorted(lists)]


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
def test_a_matrix_market_file_is_read_as_scipy_reads_it(tmp_path, symmetry, directed):
    matrix = scipy.sparse.random(30, 30, 0.1, random_state=0, dtype=np.float32)
    matrix = scipy.sparse.triu(matrix) if symmetry == "general" else matrix + matrix.T
    scipy.io.mmwrite(path := tmp_path / "a.mtx", matrix, symmetry=symmetry)
    expected = scipy.io.mmread(path).toarray().astype(np.float32)
    np.fill_diagonal(expected, 0)
    csr = imported(tmp_path, NUMBERED._replace(edges=path), directed=directed).csr
    found = scipy.sparse.csr_array((csr.weights, csr.indices, csr.indptr), (30, 30)).toarray().T
    assert np.array_equal(found, expected if directed else np.maximum(expected, expected.T))
    assert imported(tmp_path, {"edges": path}).ids.tolist() == list(range(1, 31))


@pytest.mark.parametrize(("name", "keys"), [("Weight", {}), ("amount", {"weight": "amount"})])
def test_edge_weights(tmp_path, name, keys):
    edges = GRAPH.edges.assign(**{name: GRAPH.edges["source"] + GRAPH.edges["target"] / 128})
    store = imported(tmp_path, GRAPH._replace(edges=(edges, keys)), directed=True)
    assert store.csr.weights.tolist() == [u + v / 128 for u, v in edge_pairs(store.csr, store.ids)]
    assert imported(tmp_path, GRAPH._replace(edges=(edges, {"weight": False}))).csr.weights is None


def test_categories_and_scaling_are_fitted_on_the_training_nodes(tmp_path):
    plain = imported(tmp_path / "plain", GRAPH)
    train, held_out = (
        plain.ids[NodeExamples.of(plain).nodes_in(name)] for name in ("train", "test")
    )
    table = GRAPH.features.set_index("id").sort_index()
    city = pd.Series(np.resize(["Oslo", "Bern", "", "Oslo"], 30), table.index)
    city[held_out[0]] = "Rome"
    features = (table.assign(city=city).reset_index()[::-1], {"categorical": ["city"]})
    store = imported(tmp_path, GRAPH._replace(features=features), normalize="standard")
    scaled = (table - table.loc[train].mean()) / table.loc[train].std(ddof=0)
    assert np.allclose(
        store.features, scaled.assign(a=city == "Bern", b=city == "Oslo").astype(float), atol=1e-5
    )
    assert (
        store.meta.node_types[0].features.categories,
        store.meta.node_types[0].features.unseen,
    ) == (
        {"city": ["Bern", "Oslo"]},
        {"city": 1},
    )


@pytest.mark.parametrize(
    ("cells", "keys", "classes", "codes"),
    [
        (["10", "9.0", "-1"], {}, ["9", "10"], [1, 0, -1]),
        (["1", "-1", ""], {"missing": []}, ["-1", "1"], [1, 0, -1]),
        (["1", "-1", "NaN"], {"positive": 1}, ["-1", "1"], [1, 0, -1]),
        (["ok", "fraud", "NA"], {}, ["fraud", "ok"], [1, 0, -1]),
        (["ok", "fraud", "?"], {"positive": "fraud", "missing": "?"}, ["ok", "fraud"], [0, 1, -1]),
        (["Yes", "No", ""], {"positive": False}, ["Yes", "No"], [0, 1, -1]),
        (["EU", "NA", "AS"], {"missing": []}, ["AS", "EU", "NA"], [1, 2, 0]),
        (["None", "=1+1", "007"], {}, ["007", "=1+1", "None"], [2, 1, 0]),
    ],
)
def test_labels_keep_their_names(tmp_path, cells, keys, classes, codes):
    labels = pd.DataFrame({"id": range(30), "label": cells * 10})
    store = imported(tmp_path, NUMBERED._replace(labels=(labels, keys)))
    assert (store.meta.examples.classes, NodeExamples.of(store).labels.tolist()) == (
        classes,
        codes * 10,
    )


def test_several_columns_are_a_multi_label_task_that_survives_reordering(tmp_path):
    y = np.random.default_rng(0).choice([0, 1, np.nan], (30, 3), p=[0.5, 0.4, 0.1])
    y[4] = np.nan
    labels = pd.DataFrame(y, columns=list("cab")).rename_axis("id").reset_index()[::-1]
    imported(tmp_path, NUMBERED._replace(labels=(labels, {"column": list("cab")})))
    reorder(tmp_path / "imported", tmp_path / "store")
    store = GraphStore(tmp_path / "store")
    assert (
        store.meta.examples.multilabel,
        store.meta.examples.classes,
        store.meta.examples.metric,
    ) == (True, list("cab"), "roc_auc")
    assert NodeExamples.of(store).labels.dtype == np.int8
    assert np.array_equal(NodeExamples.of(store).labels, np.nan_to_num(y, nan=-1)[store.ids])
    assert store.ids[NodeExamples.of(store).split == 0].tolist() == [4]


def test_cells_may_list_labels_and_one_hot_columns_are_classes(tmp_path):
    tags = pd.DataFrame({"id": range(30), "tags": ["b| a", "c", ""] * 10})
    store = imported(tmp_path, NUMBERED._replace(labels=(tags, {"separator": "|"})))
    expected = pd.Series(["b|a", "c"]).str.get_dummies().to_numpy().tolist()
    assert NodeExamples.of(store).labels.tolist() == [*expected, [-1] * 3] * 10
    hot = pd.get_dummies(GRAPH.labels, prefix="", prefix_sep="")
    store = imported(tmp_path, GRAPH._replace(labels=(hot, {"column": list(hot)[1:]})))
    assert not store.meta.examples.multilabel
    assert_holds(store, GRAPH)


def test_structural_features_equal_a_count_by_networkx(tmp_path, monkeypatch):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", 300)
    labels = pd.concat([GRAPH.labels, pd.DataFrame({"id": [1000], "label": "shop"})])
    store = imported(tmp_path, {"edges": GRAPH.edges, "labels": labels}, directed=True)
    graph = nx.from_pandas_edgelist(GRAPH.edges, create_using=nx.DiGraph)
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    graph.add_node(1000)
    assert store.ids.tolist() == sorted(graph)
    for node, row in zip(store.ids.tolist(), store.features, strict=True):
        near = np.log1p([graph.out_degree(u) for u in graph.predecessors(node)] or [0])
        own = np.log1p([graph.in_degree(node), graph.out_degree(node)])
        assert np.allclose(row, [*own, near.min(), near.max(), near.mean(), near.std()], atol=1e-6)


def test_memory_does_not_grow_with_a_shuffled_table_of_features(tmp_path, monkeypatch):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", 2**17)
    monkeypatch.setattr("hubwarp.data.formats.tables.text.BLOCK_BYTES", 2**16)
    monkeypatch.setattr("hubwarp.data.formats.tables.text._SAMPLE_BYTES", 2**16)
    imported(tmp_path, GRAPH)  # Imports and caches are not what is measured.
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.integers(10, size=(20_000, 90)), rng.permutation(20_000)).add_prefix("f")
    x.rename_axis("id").to_csv(path := tmp_path / "x.csv")
    tracemalloc.start()
    try:
        store = imported(tmp_path, {"edges": "0,1\n", "features": path})
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert np.array_equal(store.features, x.sort_index())
    assert peak < store.features.nbytes / 2
