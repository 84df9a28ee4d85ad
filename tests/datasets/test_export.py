import subprocess
import sys

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from torch_geometric.data import Data, HeteroData

import hubwarp
from hubwarp.errors import HubwarpError
from hubwarp.store.examples import NodeExamples
from support import edge_pairs, import_source, random_arrays

ARRAYS = random_arrays()
MASKS = {f"{name}_mask": np.arange(60) % 4 == i for i, name in enumerate(("train", "val", "test"))}
PAIRS = {(u, v) for u, v in ARRAYS["edge_index"].T if u != v}


def stored(folder, data=None, **arrays):
    path = hubwarp.save_dataset(folder / "my data/graph.npz", data, **arrays)
    return import_source(folder, format="npz", path=str(path), directed=True)


def as_data(arrays):
    return Data(**{name: torch.tensor(array) for name, array in arrays.items()})


def test_a_pyg_graph_arrives_whole(tmp_path):
    data = as_data(ARRAYS | MASKS | {"edge_weight": ARRAYS["edge_index"].sum(axis=0) / 2})
    data.x.requires_grad_()
    store = stored(tmp_path, data, ids=[f"{node:03}" for node in range(60)])
    weights = dict(zip(edge_pairs(store.csr), store.csr.weights, strict=True))
    assert weights == {(u, v): (u + v) / 2 for u, v in PAIRS}
    assert np.array_equal(store.features, ARRAYS["x"]) and np.array_equal(
        NodeExamples.of(store).labels, data.y
    )
    assert (NodeExamples.of(store).split.tolist(), store.ids[7]) == ([1, 2, 3, 0] * 15, "007")


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        pd.DataFrame,
        scipy.sparse.csr_array,
        lambda x: torch.tensor(x).to_sparse(),
        lambda x: torch.tensor(x).bfloat16(),
    ],
)
def test_features_of_any_kind_replace_those_of_the_graph(tmp_path, convert):
    x = ARRAYS["x"].round()
    assert np.array_equal(stored(tmp_path, as_data(ARRAYS), x=convert(x)).features, x)


@pytest.mark.parametrize("kind", [list, pd.Series, lambda y: pd.Series(y).convert_dtypes()])
@pytest.mark.parametrize("labels", [["b", None, "a"], [9, None, 4]])
def test_labels_with_gaps(tmp_path, kind, labels):
    store = stored(tmp_path, ARRAYS, y=kind(labels * 20))
    assert (NodeExamples.of(store).labels[:3].tolist(), store.meta.examples.classes) == (
        [1, -1, 0],
        [*map(str, labels[::-2])],
    )


def test_edges_are_enough(tmp_path):
    edges = torch.tensor(ARRAYS["edge_index"])
    assert set(edge_pairs(stored(tmp_path, edge_index=edges).csr)) == PAIRS
    assert stored(tmp_path, Data(edge_index=edges, num_nodes=70)).csr.num_nodes == 70


def test_edge_features_are_not_dropped_in_silence(tmp_path):
    with pytest.warns(UserWarning, match="edge_attr is not saved"):
        stored(tmp_path, as_data(ARRAYS | {"edge_attr": np.ones(300)}))


@pytest.mark.parametrize(
    ("data", "changes", "says"),
    [
        (None, {"x": ARRAYS["x"]}, "no edge_index"),
        (HeteroData(), {}, "to_homogeneous"),
        ([Data()], {}, r"dataset\[0\]"),
        (ARRAYS, {"x": ARRAYS["x"] * np.nan}, "feature 0 of node 0 is nan"),
        (ARRAYS, {"x": [[1], [2, 3]]}, "x is not an array"),
        (ARRAYS, {"y": [{}] * 60}, "y is not an array"),
        (ARRAYS, {"y": [1]}, "60 rows of features but 1 labels"),
        (ARRAYS, {"y": np.where(ARRAYS["y"], 0.5, np.inf)}, "a label is infinite"),
        (ARRAYS, {"edge_index": [[0], [60]]}, "name node 60"),
        (ARRAYS, {"edge_weight": -np.ones(300)}, "weight -1"),
        (ARRAYS, {"ids": ["a"] * 60}, "two nodes have the id a"),
        (ARRAYS, {"ids": [*map(str, range(59)), None]}, "node 59 has no id"),
        (ARRAYS, {"train_mask": MASKS["train_mask"]}, "no val_mask.*move some training nodes"),
        (ARRAYS | MASKS, {"val_mask": MASKS["test_mask"]}, "in both valid and test"),
    ],
)
def test_a_fault_shows_at_once_and_spares_the_earlier_file(tmp_path, data, changes, says):
    path = hubwarp.save_dataset(tmp_path / "graph.npz", edge_index=[[0], [1]])
    earlier = {each: each.read_bytes() for each in tmp_path.iterdir()}
    with pytest.raises(HubwarpError, match=rf"graph\.npz is not saved: .*{says}"):
        hubwarp.save_dataset(path, data, **changes)
    assert {each: each.read_bytes() for each in tmp_path.iterdir()} == earlier


def test_it_replaces_its_own_file_and_no_other(tmp_path):
    for nodes in (2, 3):
        saved = hubwarp.save_dataset(tmp_path / "saved.npz", edge_index=[[0], [nodes - 1]])
        assert np.load(saved)["num_nodes"] == nodes
    for path in (tmp_path / "mine.npz", saved):
        np.savez(path, precious=[1])
        with pytest.raises(HubwarpError, match="did not write"):
            hubwarp.save_dataset(path, edge_index=[[0], [1]])
        assert list(np.load(path)) == ["precious"]


def test_saving_imports_neither_pyg_nor_torch(tmp_path):
    code = "import sys, hubwarp; hubwarp.save_dataset('a.npz', edge_index=[[0], [1]]); "
    code += "print({'torch', 'torch_geometric'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"set()\n"


def test_a_networkx_graph_arrives_with_the_attributes_that_are_named(tmp_path):
    graph = nx.relabel_nodes(nx.karate_club_graph(), "member {}".format)
    nx.set_node_attributes(graph, {node: np.full(2, len(node)) for node in graph}, "size")
    store = stored(tmp_path, graph, x="size", y="club")
    weights = dict(zip(edge_pairs(store.csr, store.ids), store.csr.weights, strict=True))
    assert weights == nx.get_edge_attributes(graph, "weight")
    assert store.features.tolist() == [[len(node)] * 2 for node in store.ids]
    clubs = np.array(store.meta.examples.classes)[NodeExamples.of(store).labels]
    assert clubs.tolist() == [graph.nodes[node]["club"] for node in store.ids]
    with pytest.warns(UserWarning, match="not saved: club, size"):
        hubwarp.save_dataset(tmp_path / "bare.npz", graph)


def test_frames_may_have_text_ids_categories_and_numbers_to_predict(tmp_path):
    names = np.array([f"n{59 - node}" for node in range(60)])
    x = pd.DataFrame({"size": range(60), "kind": pd.Categorical(list("abc") * 20)}, index=names)
    y = pd.Series(ARRAYS["x"][:, 0], names)
    edges = pd.DataFrame(names[ARRAYS["edge_index"].T], columns=["from", "to"])
    path = hubwarp.save_dataset(tmp_path / "g.npz", x=x, y=y, edge_index=edges)
    store = import_source(tmp_path, "regression", format="npz", path=str(path), directed=True)
    assert store.ids.tolist() == names.tolist() and set(edge_pairs(store.csr)) == PAIRS
    assert store.features.tolist() == [[node, *np.eye(3)[node % 3]] for node in range(60)]
    assert NodeExamples.of(store).labels.ravel().tolist() == y.tolist()
    with pytest.raises(HubwarpError, match="names 'n59', which is not among the ids"):
        hubwarp.save_dataset(path, x=x[1:], edge_index=edges)
    with pytest.raises(HubwarpError, match="pass ids"):
        hubwarp.save_dataset(path, x=x.to_numpy()[:, :1], edge_index=edges)


def test_whole_numbers_to_predict_may_be_negative(tmp_path):
    y = np.arange(60) - 30
    masks = {f"{name}_mask": y % 3 == at for at, name in enumerate(("train", "val", "test"))}
    path = hubwarp.save_dataset(tmp_path / "g.npz", y=y, edge_index=ARRAYS["edge_index"], **masks)
    store = import_source(tmp_path, "regression", format="npz", path=str(path))
    assert NodeExamples.of(store).labels.ravel().tolist() == y.tolist()
