import io
import os
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from torch_geometric.io import read_npz

from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.examples import NodeExamples
from support import edge_pairs, import_source, random_arrays, save_npz

ARRAYS = random_arrays()
MASKS = {f"{name}_mask": np.arange(60) % 4 == i for i, name in enumerate(("train", "val", "test"))}

LISTS = {name.replace("mask", "idx"): np.flatnonzero(mask) for name, mask in MASKS.items()}
ADJACENCY = scipy.sparse.coo_array((np.arange(300.0), ARRAYS["edge_index"]), (60, 60)).tocsr()
SPARSE_X = scipy.sparse.csr_array(ARRAYS["x"].clip(min=0.5) - 0.5)


def parts(prefix, matrix):
    """The arrays that SciPy saves. Those of CSR come without their format, as in public files."""
    scipy.sparse.save_npz(file := io.BytesIO(), matrix)
    saved = dict(np.load(io.BytesIO(file.getvalue())))
    if prefix and matrix.format == "csr":
        del saved["format"]
    return {prefix + name: array for name, array in saved.items()}


SPARSE = {"x": None, "edge_index": None} | parts("adj_", ADJACENCY) | parts("attr_", SPARSE_X)


@pytest.fixture
def warned(monkeypatch):
    lines = []
    monkeypatch.setattr(log, "warning", lambda text, *values: lines.append(text % values))
    return lines


def imported(folder, changes=(), **source):
    arrays = {key: value for key, value in (ARRAYS | dict(changes)).items() if value is not None}
    return import_source(folder, **save_npz(folder, arrays), **source)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"edge_index": None, "edges": ARRAYS["edge_index"].T},
        {"edge_index": None, "edges": np.ascontiguousarray(ARRAYS["edge_index"].T)},
        {"edge_index": np.asfortranarray(ARRAYS["edge_index"])},
        {"edge_index": ARRAYS["edge_index"].astype(">f8")},
        {"edge_index": ARRAYS["edge_index"].astype(np.uint8)},
        {"x": np.asfortranarray(ARRAYS["x"]).astype(np.float64)},
        {"y": ARRAYS["y"][:, None].astype(float)},
    ],
)
def test_layouts_and_types_give_one_store(tmp_path, monkeypatch, changes):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", 100)
    store = imported(tmp_path, changes, directed=True)
    assert set(edge_pairs(store.csr)) == {(u, v) for u, v in ARRAYS["edge_index"].T if u != v}
    assert np.array_equal(store.features, ARRAYS["x"])
    assert (NodeExamples.of(store).labels.tolist(), store.meta.examples.classes) == (
        ARRAYS["y"].tolist(),
        ["0", "1", "2"],
    )


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["cat", "", "ant"], ["ant", "cat"]),
        ([70, -1, 5], ["5", "70"]),
        ([9, np.nan, 0], ["0", "9"]),
    ],
)
def test_labels_keep_their_names_and_may_be_missing(tmp_path, labels, classes):
    store = imported(tmp_path, {"y": np.tile(labels, 20)})
    assert (NodeExamples.of(store).labels[:3].tolist(), store.meta.examples.classes) == (
        [1, -1, 0],
        classes,
    )
    assert not NodeExamples.of(store).split[1::3].any()
    assert store.meta.examples.metric == "roc_auc"


def test_masks_are_the_split_unless_shares_are_given(tmp_path):
    assert NodeExamples.of(imported(tmp_path, MASKS)).split[:4].tolist() == [1, 2, 3, 0]
    folds = {f"{name}s": np.stack([mask, np.roll(mask, 1)]) for name, mask in MASKS.items()}
    assert NodeExamples.of(imported(tmp_path, folds, fold=1)).split[:4].tolist() == [0, 1, 2, 3]
    store = imported(tmp_path, MASKS, split={"train": 0.5, "valid": 0.1, "test": 0.2})
    for name, each in (("train", 10), ("valid", 2), ("test", 4), ("none", 4)):
        assert (
            np.bincount(
                NodeExamples.of(store).labels[NodeExamples.of(store).nodes_in(name)]
            ).tolist()
            == [each] * 3
        )


def test_the_fold_is_recorded_only_for_the_files_own_split(tmp_path):
    folds = {name: np.stack([mask, np.roll(mask, 1)]) for name, mask in MASKS.items()}
    assert [imported(tmp_path, folds, fold=fold).meta.examples.fold for fold in (0, 1)] == [0, 1]
    assert imported(tmp_path, folds, split={"train": 0.5}).meta.examples.fold is None
    assert imported(tmp_path).meta.examples.fold is None


@pytest.mark.parametrize("name", ["{}_idx", "idx_{}", "{}_indices"])
def test_lists_of_nodes_are_a_split_too(tmp_path, name):
    lists = {name.format(key[:-4]): nodes[::-1] for key, nodes in LISTS.items()}
    assert NodeExamples.of(imported(tmp_path, lists)).split.tolist() == [1, 2, 3, 0] * 15
    folds = {key: np.stack([nodes, nodes + 1]) for key, nodes in lists.items()}
    assert NodeExamples.of(imported(tmp_path, folds, fold=1)).split.tolist() == [0, 1, 2, 3] * 15


@pytest.mark.parametrize(
    ("prefix", "layout"), [("adj_", "csr"), ("adj_matrix.", "csr"), ("", "csc"), ("", "coo")]
)
@pytest.mark.parametrize("block_bytes", [100, 2**20])
def test_sparse_parts_give_scipys_matrices(tmp_path, monkeypatch, prefix, layout, block_bytes):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", block_bytes)
    changes = {"x": None, "edge_index": None} | parts(prefix, ADJACENCY.asformat(layout))
    store = imported(tmp_path, changes | parts("attr_", SPARSE_X), directed=True)
    wanted = {(u, v): weight for (u, v), weight in ADJACENCY.todok().items() if u != v}
    assert dict(zip(edge_pairs(store.csr), store.csr.weights, strict=True)) == wanted
    assert np.array_equal(store.features, SPARSE_X.toarray())


@pytest.mark.mirror
def test_the_public_cora_file_equals_pygs_reading(tmp_path):
    path = Path(os.environ["HUBWARP_MIRROR"], "cora-npz/cora.npz")
    store, data = import_source(tmp_path, format="npz", path=str(path)), read_npz(str(path))
    assert set(edge_pairs(store.csr)) == set(map(tuple, data.edge_index.T.tolist()))
    assert np.array_equal(store.features, data.x) and np.array_equal(
        NodeExamples.of(store).labels, data.y
    )
    assert (store.ids[0], store.meta.examples.classes[0], store.csr.weights) == (
        "1000012",
        "Case_Based",
        None,
    )


@pytest.mark.parametrize("sparse", [False, True])
def test_labels_of_several_tasks(tmp_path, sparse):
    y = ARRAYS["x"] > 0
    labels = {"y": None} | parts("labels_", scipy.sparse.csr_array(y)) if sparse else {"y": y}
    store = imported(tmp_path, labels | {"class_names": list("edcba")})
    assert np.array_equal(NodeExamples.of(store).labels, y)
    assert (store.meta.examples.multilabel, store.meta.examples.classes) == (True, list("edcba"))


@pytest.mark.parametrize("kind", [int, float, str, bytes])
def test_ids_and_class_names_are_kept(tmp_path, kind):
    ids = 10**12 - np.arange(60)
    store = imported(tmp_path, {"ids": ids.astype(kind), "class_names": ["z", "é", "a"]})
    assert np.array_equal(store.ids, ids.astype(int if kind in (int, float) else str))
    assert (NodeExamples.of(store).labels.tolist(), store.meta.examples.classes) == (
        ARRAYS["y"].tolist(),
        ["z", "é", "a"],
    )


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"ids": np.zeros(60, int)}, "two nodes have the id 0"),
        ({"ids": np.arange(5)}, "one for each of 60"),
        ({"class_names": ["a", "b"]}, "a name of its own"),
    ],
)
def test_names_that_do_not_fit_are_left_out_with_the_reason(tmp_path, warned, changes, says):
    store = imported(tmp_path, changes)
    assert (store.ids.tolist(), store.meta.examples.classes) == (list(range(60)), ["0", "1", "2"])
    assert says in warned[0]


def test_objects_are_never_unpickled_and_stop_nothing_unless_needed(tmp_path, warned):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    objects = dict.fromkeys(("metadata", "idx_to_node", "class_names"), np.array(MakesAFolder()))
    assert imported(tmp_path, objects | {"x": None}).meta.structural
    assert len(warned) == 2 and all("Python objects" in line for line in warned)
    with pytest.raises(HubwarpError, match="'y' holds Python objects"):
        imported(tmp_path, {"y": objects["metadata"]})
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "changes",
    [{}, {"x": None, "num_nodes": 60}, {"x": None, "ids": np.arange(60)}, SPARSE],
)
def test_labels_may_be_absent(tmp_path, changes):
    store = imported(tmp_path, changes | {"y": None}, directed=True)
    assert (NodeExamples.of(store).labels.tolist(), store.meta.examples.classes) == ([-1] * 60, [])


@pytest.mark.parametrize("shape", [(10**12,), (2**31, 2**31), (59,), (-60, -1)])
def test_a_header_that_claims_another_size_is_refused(tmp_path, shape):
    source = save_npz(tmp_path, {key: ARRAYS[key] for key in ("x", "edge_index")})
    with zipfile.ZipFile(source["path"], "a") as archive, archive.open("y.npy", "w") as file:
        header = {"descr": "<i8", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(ARRAYS["y"].tobytes())
    with pytest.raises(HubwarpError, match=r"'y' claims the shape .* but holds 480 bytes"):
        import_source(tmp_path, **source)


@pytest.mark.parametrize("layout", ["by row", "by column", "sparse"])
def test_features_are_never_held_whole(tmp_path, monkeypatch, layout):
    imported(tmp_path)  # What a first import loads is not counted.
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", 2**16)
    x = np.random.default_rng(0).random((1000, 2000), np.float32)
    arrays = {"y": np.arange(1000) % 2, "edge_index": ARRAYS["edge_index"]}
    if layout == "sparse":
        arrays |= parts("attr_", scipy.sparse.csr_array(x))
    else:
        arrays["x"] = np.asarray(x, order="C" if layout == "by row" else "F")
    source = save_npz(tmp_path, arrays)
    tracemalloc.start()
    try:
        store = import_source(tmp_path, **source)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 4
    finally:
        tracemalloc.stop()
    assert np.array_equal(store.features, x)


def test_normalization(tmp_path):
    x = ARRAYS["x"].copy()
    x[:, 0], x[7] = 0, 0
    rows = imported(tmp_path, {"x": x}, normalize="rows").features
    assert np.allclose(np.abs(rows).sum(axis=1), np.arange(60) != 7)
    store = imported(tmp_path, {"x": x + 1000}, normalize="standard")
    trained = store.features[NodeExamples.of(store).nodes_in("train")]
    assert np.allclose(trained.mean(axis=0), 0, atol=1e-5)
    assert np.allclose(trained.std(axis=0), [0, 1, 1, 1, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"edge_index": None}, "no array named edge_index or edges or adj_indptr; .* has x, y"),
        ({"x": None, "vectors": ARRAYS["x"]}, "'vectors' looks like features; save it as x"),
        ({"x": None, "y": None}, "nothing tells how many nodes"),
        ({"x": None, "y": None, "num_nodes": 10**12}, "1,000,000,000,000 nodes; it must have"),
        ({"x": np.zeros((10**12, 0)), "y": None}, "1,000,000,000,000 nodes; it must have"),
        ({"x": np.zeros((60, 0))}, "no columns"),
        (SPARSE | {"adj_shape": [10**12] * 2}, "'adj_shape' is .* each from 1 to"),
        (SPARSE | {"adj_shape": [60, 61]}, "make it square"),
        (SPARSE | {"attr_shape": [60, 10**9]}, "1,000,000,000 features are too many"),
        (SPARSE | {"attr_shape": [60, 4]}, "outside 'attr_shape'"),
        (SPARSE | {"adj_indices": ADJACENCY.indices - 1}, "outside 'adj_shape'"),
        (SPARSE | {"adj_indptr": ADJACENCY.indptr[::-1]}, "61 offsets that rise from 0"),
        (SPARSE | {"adj_data": np.ones(3)}, "differ in length"),
        (SPARSE | {"attr_format": "csc", "attr_shape": [60, 60]}, r"after \.tocsr"),
        (SPARSE | {"y": ARRAYS["y"][1:]}, "59 labels but 60 rows in the adjacency"),
        (LISTS | {"val_idx": MASKS["val_mask"].astype(int)}, "lists node 0 twice"),
        (LISTS | {"val_idx": [60]}, "valid nodes name node 60"),
        (LISTS | {"test_idx": None}, "no array named test_mask or test_masks or test_idx"),
        ({"x": ARRAYS["x"][:59]}, "59 rows of features but 60 labels"),
        ({"x": np.where(np.arange(300).reshape(60, 5) == 12, np.nan, 0)}, "feature 2 of node 2 is"),
        ({"x": np.full((60, 1), 1e300)}, "float32 can hold"),
        ({"x": np.full((60, 1), "a")}, "must be numbers"),
        ({"x": np.array([{}] * 60)}, "not safe to load"),
        ({"y": np.eye(3)[ARRAYS["y"]]}, "take the argmax"),
        ({"y": ARRAYS["y"] * 1e30}, "label 1e.30 is too large"),
        ({"y": np.tile(["a", "\ud800"], 30)}, "not Unicode"),
        ({"y": ARRAYS["y"] / 2}, "label 0.5 is not a class"),
        ({"y": np.tile([-1, 1], 30)}, "at least 2.*negative number means no label"),
        ({"y": np.tile([b"\xe9", b"a"], 30)}, "not UTF-8"),
        ({"y": np.zeros(60, complex)}, "text or numbers"),
        ({"train_nodes": np.arange(9)}, "'train_nodes' looks like a split"),
        ({"edge_index": np.array([[0], [60]])}, "name node 60, but the nodes are numbered 0 to 59"),
        ({"edge_index": np.array([[2**32 + 1], [0]])}, "name node 4294967297"),
        ({"edge_index": np.array([[0.5], [1]])}, "name node 0.5"),
        ({"edge_index": np.zeros((3, 3), int)}, r"use \[2, edges\]"),
        ({"edge_weight": np.ones(7)}, r"needs \(300,\)"),
        ({"edge_weight": -np.ones(300)}, "edge 0 has the weight -1"),
        ({"edge_index": np.array([[0, 1], [1, 0]]), "edge_weight": [1, 2]}, "different weights"),
        (MASKS | {"test_mask": MASKS["train_mask"]}, "node 0 is in both train and test"),
        (MASKS | {"test_mask": None}, "no array named test_mask"),
        (MASKS | {"val_mask": np.zeros(60, bool)}, "the valid split is empty"),
        (MASKS | {"val_mask": np.arange(60)}, "true or false"),
        (MASKS | {"y": ARRAYS["y"] - 1}, "node 0 is in train but has no label"),
    ],
)
def test_a_fault_names_the_file_and_leaves_nothing(tmp_path, changes, says):
    with pytest.raises(HubwarpError, match=rf"graph\.npz: .*{says}"):
        imported(tmp_path, changes)
    assert [path.name for path in tmp_path.iterdir()] == ["graph.npz"]


def test_a_list_of_test_nodes_alone_leaves_the_split_to_be_drawn(tmp_path):
    arrays = {name: random_arrays()[name] for name in ("x", "y", "edge_index")}
    expected = NodeExamples.of(import_source(tmp_path, **save_npz(tmp_path, arrays))).split.copy()
    store = import_source(tmp_path, **save_npz(tmp_path, arrays | {"test_idx": np.arange(5)}))
    assert np.array_equal(NodeExamples.of(store).split, expected)
