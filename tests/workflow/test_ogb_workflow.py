"""Real graphs in OGB's layouts, served on loopback, through the workflow under OGB's names."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score
from torch_geometric.io import read_planetoid_data

from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore
from loopback import serving
from ogb_layout import means_at_targets, read_with_ogb, write_layout, zipped
from support import ROOT, edge_pairs

pytestmark = [
    pytest.mark.mirror,
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.xdist_group("ogb"),
]

# Each set's archive and split, and the real graph that stands in for it.
SETS = {
    "ogbn-arxiv": ("arxiv", "time", "cora"),
    "ogbn-products": ("products", "sales_ranking", "minesweeper"),
    "ogbn-papers100M": ("papers100M-bin", "time", "citeseer"),
    "ogbn-proteins": ("proteins", "species", "cora"),
}
# The least test score of each.
FLOORS = {"ogbn-arxiv": 0.7, "ogbn-products": 0.7, "ogbn-papers100M": 0.6, "ogbn-proteins": 0.6}


def real_graph(name):
    """Each edge once, the features, the labels with NaN for none, and the splits."""
    folder = Path(os.environ["HUBWARP_MIRROR"], name)
    if name == "minesweeper":
        data = np.load(folder / "minesweeper.npz")
        edges, x, y = data["edges"].T, data["node_features"], data["node_labels"]
        masks = [data[f"{split}_masks"][0] for split in ("train", "val", "test")]
    else:
        data = read_planetoid_data(str(folder), name)
        edges, x, y = data.edge_index.numpy(), data.x.numpy(), data.y.numpy()
        edges, masks = (
            edges[:, edges[0] < edges[1]],
            (data.train_mask, data.val_mask, data.test_mask),
        )
        y = y if x.any(axis=1).all() else np.where(x.any(axis=1), y, np.nan)
    splits = dict(zip(("train", "valid", "test"), map(np.flatnonzero, masks), strict=True))
    return edges, x, y[:, None], splits


def write_set(name, folder):
    archive, split_name, real = SETS[name]
    edges, x, y, splits = real_graph(real)
    binary = archive.endswith("-bin")
    graph = {"edge_index": edges, "node_feat": x if binary else x.astype(int)}
    graph["node_year"] = np.full(len(x), 2020)
    if name == "ogbn-proteins":  # An edge has its ends' classes; 112 tasks ask for one each.
        on_edges = np.eye(8)[y[edges, 0]].mean(axis=0)
        y = (y == np.arange(112) % 7).astype(int)
        graph = {"edge_index": edges, "edge_feat": on_edges, "node_species": np.ones(len(x), int)}
    return write_layout(folder / archive, graph, y, splits, binary=binary, split_name=split_name)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder, mirror = tmp_path_factory.mktemp("work"), tmp_path_factory.mktemp("mirror")
    theirs = {}
    for name in SETS:
        zipped(layout := write_set(name, mirror / name))
        theirs[name] = read_with_ogb(name, layout)
        shutil.rmtree(layout)
    # A download of ogbn-arxiv must have the real archive's hash, so its stand-in is put in place.
    (folder / "resources").mkdir()
    shutil.move(mirror / "ogbn-arxiv", folder / "resources/ogbn-arxiv")

    settings = {"sampler": {"fanouts": [-1, -1]}, "train": {"epochs": 15, "device": "cpu"}}
    experiments = {name: {"dataset": name, **settings} for name in SETS}
    command = [sys.executable, "-m", "snakemake"]
    command += [f"results/{name}/summary.csv" for name in FLOORS]
    command += ["--cores", "2", "--max-threads", "1"]  # Jobs this small do better side by side.
    command += ["--snakefile", ROOT / "Snakefile", "--directory", folder]
    with serving(mirror) as site:
        config = {"mirror": site.url, "experiments": experiments}
        (folder / "config.yaml").write_text(yaml.safe_dump(config))
        # Should the mirror fail, the request for the public address ends at this server too.
        proxies = {"http_proxy": site.url, "https_proxy": site.url, "no_proxy": "127.0.0.1"}
        done = subprocess.run(
            [*command, "--configfile", folder / "config.yaml"],
            env=os.environ | proxies,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=400,
        )
    assert done.returncode == 0, done.stdout + done.stderr
    return SimpleNamespace(folder=folder, theirs=theirs, asked=site.asked)


def test_the_archives_come_from_the_mirror(project):
    wanted = [f"/{name}/{archive}.zip" for name, (archive, *_) in SETS.items()]
    wanted.remove("/ogbn-arxiv/arxiv.zip")
    assert sorted(path for path, _ in project.asked) == sorted(wanted)


@pytest.mark.parametrize("name", SETS)
def test_the_store_holds_what_ogbs_loader_reads(project, name):
    graph, labels, splits = project.theirs[name]
    store = GraphStore(next(project.folder.glob(f"results/_stages/reorder/{name}-*")))
    pairs = set(map(tuple, graph["edge_index"].T.tolist()))
    assert set(edge_pairs(store.csr, store.ids)) == pairs | {pair[::-1] for pair in pairs}
    features = means_at_targets(graph) if graph["node_feat"] is None else graph["node_feat"]
    assert np.allclose(store.features, features[store.ids], rtol=1e-6, atol=0)
    assert np.array_equal(
        NodeExamples.of(store).labels, np.nan_to_num(labels, nan=-1).squeeze()[store.ids]
    )
    for split, nodes in splits.items():
        assert np.array_equal(np.sort(store.ids[NodeExamples.of(store).nodes_in(split)]), nodes)
    assert store.meta.examples.metric == ("roc_auc" if name == "ogbn-proteins" else "accuracy")
    assert list(project.folder.glob(f"results/_stages/partition/{name}-*/meta.json"))


@pytest.mark.parametrize("name", FLOORS)
def test_the_score_is_that_of_the_predictions_on_ogbs_split(project, name):
    _, labels, splits = project.theirs[name]
    (row,) = pd.read_csv(project.folder / f"results/{name}/summary.csv").itertuples()
    predictions = pd.read_csv(project.folder / row.run_dir / "predictions.csv", index_col="node")
    tested, known = predictions.loc[splits["test"]], labels[splits["test"]]
    if name == "ogbn-proteins":
        expected = roc_auc_score(known, tested.filter(like="probability_"))
    else:
        expected = (tested["prediction"] == known[:, 0]).mean()
    assert row.test_score == pytest.approx(expected, abs=1e-4)
    assert row.test_score > FLOORS[name]
