"""OGB's layouts, written here and confirmed with ogb's own reader."""

import shutil

import numpy as np
import pandas as pd
import pytest

from hubwarp.config.settings import Settings
from hubwarp.datasets import catalog
from hubwarp.datasets.stage import import_dataset
from hubwarp.errors import HubwarpError
from hubwarp.graph.store import GraphStore
from hubwarp.partition.stage import partition
from hubwarp.training.evaluate import evaluate
from hubwarp.training.job import SCORES, Job
from hubwarp.training.launch import launch
from support import edge_pairs, import_source, random_arrays

ARRAYS = random_arrays()
LABELS = np.where(np.arange(60) < 50, ARRAYS["y"], np.nan)[:, None]
SPLITS = {"train": np.arange(20, 50), "valid": np.arange(10), "test": np.arange(10, 20)}


def write_layout(folder, binary):
    (raw := folder / "raw").mkdir(parents=True)
    (folder / "split/time").mkdir(parents=True)
    tables = {f"split/time/{name}": nodes for name, nodes in SPLITS.items()}
    if binary:
        sizes = {"num_nodes_list": [60], "num_edges_list": [300]}
        np.savez_compressed(
            raw / "data.npz", edge_index=ARRAYS["edge_index"], node_feat=ARRAYS["x"], **sizes
        )
        np.savez_compressed(raw / "node-label.npz", node_label=LABELS)
    else:
        tables |= {"raw/edge": ARRAYS["edge_index"].T, "raw/node-feat": ARRAYS["x"]}
        tables |= {"raw/node-label": LABELS, "raw/num-node-list": [60], "raw/num-edge-list": [300]}
    for name, values in tables.items():
        pd.DataFrame(values).to_csv(folder / f"{name}.csv.gz", header=False, index=False)
    return folder


def zipped(folder):
    return shutil.make_archive(folder, "zip", folder.parent, folder.name)


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize("binary", [False, True])
def test_the_store_holds_what_ogbs_reader_reads(tmp_path, binary, as_zip):
    from ogb.io.read_graph_raw import read_binary_graph_raw, read_csv_graph_raw

    folder = write_layout(tmp_path / "arxiv", binary)
    (theirs,) = (read_binary_graph_raw if binary else read_csv_graph_raw)(str(folder / "raw"))
    path = zipped(folder) if as_zip else str(folder)
    store = import_source(tmp_path, format="ogb", path=path, directed=True)
    assert set(edge_pairs(store.csr)) == {(u, v) for u, v in theirs["edge_index"].T if u != v}
    assert np.array_equal(store.features, theirs["node_feat"])
    assert np.array_equal(store.labels, np.nan_to_num(LABELS[:, 0], nan=-1))
    assert all(np.array_equal(store.nodes_in(name), nodes) for name, nodes in SPLITS.items())


def test_a_missing_or_wrong_table_is_named(tmp_path):
    folder = write_layout(tmp_path / "arxiv", binary=False)
    pd.DataFrame(ARRAYS["edge_index"].T, columns=["a", "b"]).to_csv(
        folder / "raw/edge.csv.gz", index=False
    )
    with pytest.raises(HubwarpError, match=r"raw/edge\.csv\.gz is not a gzipped table"):
        import_source(tmp_path, format="ogb", path=str(folder))
    (folder / "raw/node-feat.csv.gz").unlink()
    with pytest.raises(HubwarpError, match=r"raw/node-feat\.csv\.gz is missing"):
        import_source(tmp_path, format="ogb", path=str(folder))


def test_the_catalog_takes_ogbs_metadata(tmp_path):
    for name, archive, classes in (
        ("ogbn-arxiv", "arxiv.zip", 40),
        ("ogbn-products", "products.zip", 47),
        ("ogbn-papers100M", "papers100M-bin.zip", 172),
    ):
        assert catalog.remote_files(name)[archive].url.endswith(f"nodeproppred/{archive}")
        assert catalog.describe(name, tmp_path).classes == classes


def test_ogbs_evaluator_gives_the_test_score(tmp_path, monkeypatch):
    from ogb.nodeproppred import Evaluator

    verdicts, original = [], Evaluator.eval
    monkeypatch.setattr(
        Evaluator, "eval", lambda *given: verdicts.append(original(*given)) or verdicts[-1]
    )
    zipped(write_layout(tmp_path / "arxiv", binary=False))
    store, parts, run = (tmp_path / name for name in ("store", "parts", "run"))
    import_dataset(catalog.describe("ogbn-arxiv", tmp_path), store)
    assert len(GraphStore(store).classes) == 40
    partition(store, parts, 1, 2, "auto")
    settings = Settings.parse({"train": {"epochs": 20, "device": "cpu"}})
    launch("hubwarp.training.train", Job(store=store, partition=parts, out=run, settings=settings))
    evaluate(store, run)
    assert verdicts == [{"acc": SCORES.read(run)["test_score"]}]
