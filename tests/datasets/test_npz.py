import numpy as np
import pytest

from hubwarp.errors import HubwarpError
from support import edge_pairs, import_source, random_arrays, save_npz

ARRAYS = random_arrays()
MASKS = {f"{name}_mask": np.arange(60) % 4 == i for i, name in enumerate(("train", "val", "test"))}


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
    monkeypatch.setattr("hubwarp.graph.arrays.BLOCK_BYTES", 100)
    store = imported(tmp_path, changes, directed=True)
    assert set(edge_pairs(store.csr)) == {(u, v) for u, v in ARRAYS["edge_index"].T if u != v}
    assert np.array_equal(store.features, ARRAYS["x"])
    assert (store.labels.tolist(), store.classes) == (ARRAYS["y"].tolist(), ["0", "1", "2"])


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
    assert (store.labels[:3].tolist(), store.classes) == ([1, -1, 0], classes)
    assert not store.split[1::3].any()
    assert store.meta["metric"] == "roc_auc"


def test_masks_are_the_split_unless_shares_are_given(tmp_path):
    assert imported(tmp_path, MASKS).split[:4].tolist() == [1, 2, 3, 0]
    folds = {f"{name}s": np.stack([mask, np.roll(mask, 1)]) for name, mask in MASKS.items()}
    assert imported(tmp_path, folds, fold=1).split[:4].tolist() == [0, 1, 2, 3]
    store = imported(tmp_path, MASKS, split={"train": 0.5, "valid": 0.1, "test": 0.2})
    for name, each in (("train", 10), ("valid", 2), ("test", 4), ("none", 4)):
        assert np.bincount(store.labels[store.nodes_in(name)]).tolist() == [each] * 3


def test_normalization(tmp_path):
    x = ARRAYS["x"].copy()
    x[:, 0], x[7] = 0, 0
    rows = imported(tmp_path, {"x": x}, normalize="rows").features
    assert np.allclose(np.abs(rows).sum(axis=1), np.arange(60) != 7)
    store = imported(tmp_path, {"x": x + 1000}, normalize="standard")
    trained = store.features[store.nodes_in("train")]
    assert np.allclose(trained.mean(axis=0), 0, atol=1e-5)
    assert np.allclose(trained.std(axis=0), [0, 1, 1, 1, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "says"),
    [
        ({"x": None}, "no array named x or features or node_features; the file has y, edge_index"),
        ({"x": ARRAYS["x"][:59]}, "59 rows of features but 60 labels"),
        ({"x": np.where(np.arange(300).reshape(60, 5) == 12, np.nan, 0)}, "feature 2 of node 2 is"),
        ({"x": np.full((60, 1), 1e300)}, "float32 can hold"),
        ({"x": np.full((60, 1), "a")}, "must be numbers"),
        ({"x": np.array([{}] * 60)}, "not safe to load"),
        ({"y": np.eye(3)[ARRAYS["y"]]}, "take the argmax"),
        ({"y": ARRAYS["y"] / 2}, "label 0.5 is not a class"),
        ({"y": np.tile([-1, 1], 30)}, "at least 2.*negative number means no label"),
        ({"y": np.tile([b"\xe9", b"a"], 30)}, "not UTF-8"),
        ({"y": np.zeros(60, complex)}, "text or numbers"),
        ({"train_idx": np.arange(9)}, "'train_idx' looks like a split"),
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


def test_a_damaged_file_gives_the_right_store_or_a_clear_error(tmp_path):
    np.savez_compressed(path := tmp_path / "graph.npz", **ARRAYS)
    intact, rng, refused = path.read_bytes(), np.random.default_rng(0), 0
    for place in [*rng.integers(len(intact), size=60), *range(len(intact) - 190, len(intact))]:
        path.write_bytes(intact[:place] + bytes([intact[place] ^ 0x55]) + intact[place + 1 :])
        try:
            store = import_source(tmp_path, format="npz", path=str(path))
        except HubwarpError:
            refused += 1
        else:
            assert np.array_equal(store.features, ARRAYS["x"])
    assert refused > 50
