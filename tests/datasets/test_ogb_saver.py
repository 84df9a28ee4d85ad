"""Synthetic graphs that ogb's own DatasetSaver has written, with their splits in split_dict.pt."""

import os
import shutil

import numpy as np
import pytest
import torch
import yaml

from hubwarp.errors import HubwarpError
from hubwarp.store.examples import NodeExamples
from hubwarp.store.links import LinkExamples
from ogb_layout import write_layout, zipped
from support import edge_pairs, import_source, random_arrays
from tables_support import starter_config

ARRAYS = random_arrays()
NODES = len(ARRAYS["x"])
SPLITS = {"train": np.arange(25, 60), "valid": np.arange(10), "test": np.arange(10, 25)}
PAIRS = np.random.default_rng(0).permutation(np.transpose(np.triu_indices(NODES, 1)))
LINKS = {
    "train": {"edge": PAIRS[:200]},
    "valid": {"edge": PAIRS[200:220], "edge_neg": PAIRS[300:330]},
    "test": {"edge": PAIRS[220:250], "edge_neg": PAIRS[330:370]},
}


def saved(folder, kind, graph, splits):
    from ogb.io import DatasetSaver

    saver = DatasetSaver(f"{kind}-own", is_hetero=False, version=1, root=str(folder / "saved"))
    saver.save_graph_list([{"num_nodes": NODES, **graph}])
    if kind == "ogbn":
        saver.save_target_labels(ARRAYS["y"][:, None])
    saver.save_split(splits, split_name="mine")
    return folder / saver.dataset_dir


def saved_nodes(folder, splits=SPLITS):
    graph = {"edge_index": ARRAYS["edge_index"], "node_feat": ARRAYS["x"]}
    return saved(folder, "ogbn", graph, splits)


def imported(folder, path, **keys):
    return import_source(folder, format="ogb", path=str(path), **keys)


def splits_of(store):
    return {name: NodeExamples.of(store).nodes_in(name).tolist() for name in SPLITS}


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize(
    "form",
    [np.asarray, np.ndarray.tolist, np.vstack, lambda nodes: np.isin(np.arange(NODES), nodes)],
    ids=["array", "list", "column", "mask"],
)
def test_the_users_split_of_nodes_is_used(tmp_path, form, as_zip):
    folder = saved_nodes(tmp_path, {name: form(nodes) for name, nodes in SPLITS.items()})
    store = imported(tmp_path, zipped(folder) if as_zip else folder)
    assert splits_of(store) == {name: nodes.tolist() for name, nodes in SPLITS.items()}


@pytest.mark.parametrize("as_zip", [False, True])
def test_the_users_split_of_links_is_used(tmp_path, as_zip):
    weights = np.arange(1, 201)
    graph = {"edge_index": PAIRS[:200].T, "edge_weight": weights[:, None], "node_feat": ARRAYS["x"]}
    folder = saved(tmp_path, "ogbl", graph, LINKS)
    store = imported(tmp_path, zipped(folder) if as_zip else folder, task="links", directed=True)
    stored = dict(zip(edge_pairs(store.csr), store.csr.weights.tolist(), strict=True))
    assert stored == dict(zip(map(tuple, PAIRS[:200].tolist()), weights.tolist(), strict=True))
    assert np.array_equal(store.features, ARRAYS["x"])
    for split in ("valid", "test"):
        assert np.array_equal(LinkExamples(store).pairs[split], LINKS[split]["edge"])
        assert np.array_equal(
            LinkExamples(store).pairs[f"{split}_negatives"], LINKS[split]["edge_neg"]
        )


def test_a_graph_of_links_without_features_keeps_its_nodes_that_have_no_edge(tmp_path):
    train = PAIRS[:200][(PAIRS[:200] < NODES - 5).all(axis=1)]
    folder = saved(tmp_path, "ogbl", {"edge_index": train.T}, LINKS | {"train": {"edge": train}})
    assert imported(tmp_path, folder, task="links").meta.nodes == NODES


def test_init_tells_a_zip_of_nodes_from_one_of_links(tmp_path):
    folders = {
        "classification": saved_nodes(tmp_path / "nodes"),
        "links": saved(tmp_path / "links", "ogbl", {"edge_index": PAIRS[:200].T}, LINKS),
    }
    for task, folder in folders.items():
        config = yaml.safe_load(starter_config(tmp_path / zipped(folder), None, None))
        (experiment,) = config["experiments"].values()
        assert experiment.get("task", "classification") == task


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("made",)


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"test": MakesAFolder()}, "split_dict.pt is not read, as it asks for posix.mkdir"),
        ({"test": torch.arange(10, 25)}, "save a dict of NumPy arrays"),
        ({"test": {"paper": SPLITS["test"]}}, "'test' in split/mine/split_dict.pt is not a list"),
        ({"test": np.array([NODES])}, f"name node {NODES}"),
        ({"test": np.arange(0)}, "the test split is empty"),
        ({"test": None}, "split_dict.pt has no 'test'"),
    ],
)
def test_a_faulty_split_is_named_and_runs_no_code(tmp_path, monkeypatch, change, says):
    monkeypatch.chdir(tmp_path)
    folder = saved_nodes(tmp_path)
    splits = {name: nodes for name, nodes in (SPLITS | change).items() if nodes is not None}
    torch.save(splits, folder / "split/mine/split_dict.pt")
    with pytest.raises(HubwarpError, match=says):
        imported(tmp_path, folder)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize(
    ("place", "says"),
    [
        ("split/time/{}.csv", "split/time/train.csv.gz is missing"),
        ("split/{}.csv.gz", "is not where a split is read"),
    ],
)
def test_a_split_that_cannot_be_read_is_not_replaced_by_a_random_one(tmp_path, place, says, as_zip):
    graph = {"edge_index": ARRAYS["edge_index"]}
    folder = write_layout(tmp_path / "set", graph, ARRAYS["y"], SPLITS)
    for name in SPLITS:
        shutil.move(folder / f"split/time/{name}.csv.gz", folder / place.format(name))
    path = zipped(folder) if as_zip else folder
    with pytest.raises(HubwarpError, match=says):
        imported(tmp_path, path)
    shares = {"train": 0.5, "valid": 0.25, "test": 0.25}
    assert imported(tmp_path, path, split=shares).meta.examples.counts.train == pytest.approx(
        30, abs=2
    )
