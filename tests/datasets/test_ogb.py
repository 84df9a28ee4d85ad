"""OGB's layouts, written here and confirmed with ogb's own reader."""

import gzip
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import yaml

from hubwarp.config.settings import Settings
from hubwarp.data.catalog import catalog
from hubwarp.data.stage import import_dataset
from hubwarp.errors import HubwarpError
from hubwarp.partition.stage import partition
from hubwarp.planning.plan import Plan
from hubwarp.prediction.evaluate import evaluate
from hubwarp.runs.records import SCORES
from hubwarp.runtime.job import Job
from hubwarp.runtime.launch import launch
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore
from ogb_layout import means_at_targets, write_layout, zipped
from support import ROOT, edge_pairs, import_source, random_arrays

ARRAYS = random_arrays()
GRAPH = {"edge_index": ARRAYS["edge_index"], "node_feat": ARRAYS["x"]}
LABELS = np.where(np.arange(60) < 50, ARRAYS["y"], np.nan)[:, None]
SPLITS = {"train": np.arange(20, 50), "valid": np.arange(10), "test": np.arange(10, 20)}
# Nodes from 55 on have no edges.
ON_EDGES = {"edge_index": ARRAYS["edge_index"] % 55, "edge_feat": random_arrays(300)["x"]}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", 500)
    monkeypatch.setattr("hubwarp.data.formats.tables.text.BLOCK_BYTES", 41)


def layout(folder, graph=GRAPH, labels=LABELS, binary=False):
    return write_layout(folder / "arxiv", graph, labels, SPLITS, binary=binary)


def edit(path, change):
    path.write_bytes(gzip.compress(change(gzip.decompress(path.read_bytes()))))


def imported(folder, path=None):
    return import_source(folder, format="ogb", path=str(path or folder / "arxiv"), directed=True)


def assert_holds(store, graph):
    assert set(edge_pairs(store.csr)) == {(u, v) for u, v in graph["edge_index"].T if u != v}
    assert np.array_equal(store.features, graph["node_feat"])
    assert np.array_equal(NodeExamples.of(store).labels, np.nan_to_num(LABELS[:, 0], nan=-1))
    assert all(
        np.array_equal(NodeExamples.of(store).nodes_in(name), nodes)
        for name, nodes in SPLITS.items()
    )


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_the_store_holds_what_ogbs_reader_reads(tmp_path, small_blocks, binary, as_zip):
    from ogb.io.read_graph_raw import read_binary_graph_raw, read_csv_graph_raw

    folder = layout(tmp_path, binary=binary)
    (theirs,) = (read_binary_graph_raw if binary else read_csv_graph_raw)(str(folder / "raw"))
    assert_holds(imported(tmp_path, zipped(folder) if as_zip else folder), theirs)


@pytest.mark.parametrize("binary", [False, True])
def test_edge_features_are_averaged_into_nodes_as_in_ogbs_baselines(tmp_path, small_blocks, binary):
    from ogb.io.read_graph_raw import read_csv_graph_raw

    tasks = (ARRAYS["x"] > 0).astype(int)
    raw = layout(tmp_path / "theirs", ON_EDGES, tasks) / "raw"
    (theirs,) = read_csv_graph_raw(str(raw), add_inverse_edge=True)
    store = imported(tmp_path, zipped(layout(tmp_path, ON_EDGES, tasks, binary)))
    assert np.allclose(store.features, means_at_targets(theirs), atol=1e-7)
    assert np.array_equal(NodeExamples.of(store).labels, tasks)
    assert store.meta.examples.metric == "roc_auc"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: text.replace(b",", b" , ").rstrip(b"\n"),
        lambda text: text.replace(b'""', b""),
        lambda text: b"\n" + text.replace(b"\n", b"\n \t\n", 1).replace(b'""', b"nan") + b"\n ",
    ],
)
def test_tables_saved_otherwise_give_the_same_store(tmp_path, small_blocks, change):
    for path in layout(tmp_path).rglob("*.gz"):
        edit(path, change)
    edit(tmp_path / "arxiv/raw/edge.csv.gz", lambda text: text + b"\n" * 100)
    assert_holds(imported(tmp_path), GRAPH)


@pytest.mark.parametrize(
    ("table", "change", "says"),
    [
        (
            "edge",
            lambda text: b"a,b\n" + text,
            "edge.csv.gz, line 1: column '1' is 'a'",
        ),
        ("edge", lambda text: text + b"1;2\n", "line 301: the row has 1 cells"),
        ("edge", lambda text: text + b"1,\n", "line 301: column '2' is empty"),
        ("edge", lambda text: b"1,1000000000000\n" + text, "name node 1000000000000"),
        ("edge", lambda text: text + b"1,2\n", "some edges have no features"),
        ("edge-feat", lambda text: text + b"1,2,3,4,5\n", "more rows of edge features"),
        ("edge-feat", lambda text: b"1,2,3,4,inf\n" + text, "line 1: column '5' is inf"),
        ("node-label", lambda text: text + b"1\n", "says 60 nodes, but there are 61 labels"),
        ("node-label", lambda text: b"", "node-label.csv.gz is empty"),
        ("num-edge-list", lambda text: b"301", "says 301 edges, but 300 are listed"),
        ("num-node-list", lambda text: b"30\n30\n", "lists 2 graphs"),
    ],
)
def test_a_wrong_table_is_named(tmp_path, small_blocks, table, change, says):
    edit(layout(tmp_path, ON_EDGES) / f"raw/{table}.csv.gz", change)
    with pytest.raises(HubwarpError, match=says):
        imported(tmp_path)


def test_a_cut_or_missing_table_is_named(tmp_path):
    path = layout(tmp_path) / "raw/edge.csv.gz"
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(HubwarpError, match=r"raw/edge\.csv\.gz cannot be read"):
        imported(tmp_path)
    path.unlink()
    with pytest.raises(HubwarpError, match=r"raw/edge\.csv\.gz is missing"):
        imported(tmp_path)


def test_an_archive_writes_nothing_outside_its_folder(tmp_path):
    folder, work = layout(tmp_path), tmp_path / "a/b"
    with zipfile.ZipFile(path := tmp_path / "set.zip", "w") as archive:
        for file in folder.rglob("*.gz"):
            archive.writestr(f"../{file.relative_to(folder)}", file.read_bytes())
        for name in ("../../../out", f"{tmp_path}/out", "../../raw/data.npz", "..\\..\\out"):
            archive.writestr(name, b"escaped")
        link = zipfile.ZipInfo("../raw")
        link.external_attr = 0o120777 << 16
        archive.writestr(link, str(tmp_path))
    shutil.rmtree(folder)
    store = imported(work, path)
    assert_holds(store, GRAPH)
    assert set(tmp_path.rglob("*")) == {
        path,
        work.parent,
        work,
        store.folder,
        *store.folder.iterdir(),
    }
    assert all(
        file.suffix in (".npy", ".json", "") and file.is_file() for file in store.folder.iterdir()
    )


def test_an_archive_of_two_sets_or_too_large_for_the_disk_is_refused(tmp_path, monkeypatch):
    path = zipped(layout(tmp_path))
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("other/raw/edge.csv.gz", b"")
    with pytest.raises(HubwarpError, match=r"holds raw/edge\.csv\.gz twice"):
        imported(tmp_path, path)
    usage = shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(HubwarpError, match=r"unpacking it takes .* has 100 free; make room"):
        imported(tmp_path, path)


@pytest.mark.parametrize("binary", [False, True])
def test_edges_and_their_features_are_never_held_whole(tmp_path, monkeypatch, binary):
    imported(tmp_path, layout(tmp_path / "first"))  # What a first import loads is not counted.
    text = "data.formats.tables.text"
    for name in ("store.arrays.BLOCK_BYTES", f"{text}.BLOCK_BYTES", f"{text}._SAMPLE_BYTES"):
        monkeypatch.setattr(f"hubwarp.{name}", 2**15)
    edges = np.tile(ARRAYS["edge_index"], 1500)
    layout(tmp_path, {"edge_index": edges, "edge_feat": edges.T}, binary=binary)
    tracemalloc.start()
    try:
        counts = imported(tmp_path).meta.counts
        assert tracemalloc.get_traced_memory()[1] < edges.nbytes / 3
    finally:
        tracemalloc.stop()
    assert counts.loops_removed == np.count_nonzero(edges[0] == edges[1]) > 0


def test_the_catalog_takes_ogbs_metadata(tmp_path):
    for name, archive, classes in (
        ("ogbn-arxiv", "arxiv.zip", 40),
        ("ogbn-products", "products.zip", 47),
        ("ogbn-papers100M", "papers100M-bin.zip", 172),
        ("ogbn-proteins", "proteins.zip", None),
    ):
        assert catalog.remote_files(name)[archive].url.endswith(f"nodeproppred/{archive}")
        assert catalog.describe(name, tmp_path).classes == classes


def test_the_leaderboard_config_plans_ten_seeds_of_each_model():
    plan = Plan(yaml.safe_load((ROOT / "config/ogb.yaml").read_text()))
    assert len(plan.runs) == 50
    assert [Path(job.downloads[0]).name for job in plan.graphs.values()] == [
        *("arxiv.zip", "products.zip", "papers100M-bin.zip")
    ]


def test_ogbs_evaluator_gives_the_test_score(tmp_path, monkeypatch):
    from ogb.nodeproppred import Evaluator

    verdicts, original = [], Evaluator.eval
    monkeypatch.setattr(
        Evaluator, "eval", lambda *given: verdicts.append(original(*given)) or verdicts[-1]
    )
    zipped(layout(tmp_path))
    store, parts, run = (tmp_path / name for name in ("store", "parts", "run"))
    import_dataset(catalog.describe("ogbn-arxiv", tmp_path), store)
    assert len(GraphStore(store).meta.examples.classes) == 40
    partition(store, parts, 1, 2, "auto")
    settings = Settings.parse({"train": {"epochs": 20, "device": "cpu"}})
    launch("hubwarp.training.train", Job(store=store, partition=parts, out=run, settings=settings))
    evaluate(store, run)
    assert verdicts == [{"acc": SCORES.read(run).test_score}]
