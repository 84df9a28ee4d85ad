"""Every format gives the same sparse store, by one rule, and holds the values of the dense one."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
import torch

import hubwarp
from hubwarp.config.dataset import Dataset
from hubwarp.data.new_graph import import_like
from hubwarp.data.raw import FeatureSet, checked_features
from hubwarp.errors import HubwarpError
from hubwarp.store import arrays
from hubwarp.store.examples import NodeExamples
from hubwarp.store.reorder import reorder
from hubwarp.store.store import GraphStore
from support import import_source, random_arrays, save_npz
from tables_support import imported

NODES = 60
GRAPH = random_arrays(NODES)
TABLES = {
    "edges": pd.DataFrame(GRAPH["edge_index"].T, columns=["source", "target"]),
    "labels": pd.DataFrame({"id": range(NODES), "label": GRAPH["y"]}),
}


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 6000)


def words(width=300, density=0.05):
    """With an empty row, and a full one."""
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(NODES, width)) * (rng.random((NODES, width)) < density))
    x[3], x[7] = 0, 2
    return x


def sparse_npz(folder, x, **graph):
    matrix = scipy.sparse.csr_array(x)
    parts = {f"attr_{n}": getattr(matrix, n) for n in ("data", "indices", "indptr", "shape")}
    return save_npz(folder, {"y": GRAPH["y"], "edge_index": GRAPH["edge_index"]} | graph | parts)


def store_of(folder, form, x, **keys):
    path = folder / "x"
    if form == "dense npz":
        return import_source(folder, **save_npz(folder, GRAPH | {"x": x}), **keys)
    if form == "sparse npz":
        return import_source(folder, **sparse_npz(folder, x), **keys)
    if form == "market":
        scipy.io.mmwrite(path := folder / "x.mtx", scipy.sparse.coo_array(np.float64(x)))
    elif form == "csv":
        pd.DataFrame(x).add_prefix("word").rename_axis("id")[::-1].to_csv(path)
    else:
        path.write_text(json.dumps({i: np.flatnonzero(row).tolist() for i, row in enumerate(x)}))
    return imported(folder, TABLES | {"features": path}, **keys)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("normalize", ["none", "rows"])
@pytest.mark.parametrize("form", ["dense npz", "sparse npz", "market", "csv", "json"])
def test_each_format_is_stored_sparse_and_reordered(tmp_path, form, normalize):
    x = np.float32(words() != 0) if form == "json" else words()
    store = store_of(tmp_path, form, x, normalize=normalize)
    if normalize == "rows":
        x = x / np.abs(x).sum(axis=1, keepdims=True).clip(min=1e-9)
    reorder(store.folder, tmp_path / "reordered")
    for each in (store, GraphStore(tmp_path / "reordered")):
        expected = scipy.sparse.csr_array(x[each.ids])
        entries = np.load(each.folder / "feature_entries.npy")
        assert np.array_equal(np.load(each.folder / "feature_indptr.npy"), expected.indptr)
        assert np.array_equal(entries["column"], expected.indices)
        assert np.allclose(entries["value"], expected.data, rtol=1e-6, atol=0)
        assert each.meta.nonzeros == expected.nnz
        assert not (each.folder / "features.npy").exists()


@pytest.mark.parametrize("form", ["dense npz", "sparse npz"])
@pytest.mark.parametrize(
    ("width", "filled", "sparse"),
    [(256, 32 * NODES, True), (256, 32 * NODES + 1, False), (255, 9, False), (256, 0, False)],
)
def test_the_rule_is_the_same_whatever_the_file(tmp_path, form, width, filled, sparse):
    x = np.float32(np.arange(NODES * width) < filled).reshape(NODES, width)
    store = store_of(tmp_path, form, x)
    assert store.meta.nonzeros == (filled if sparse else None)
    assert len(list(store.folder.glob("feature*"))) == 1 + sparse
    assert np.array_equal(store.features, x)


def test_standardized_words_are_dense(tmp_path):
    x = words(density=0.1)
    store = store_of(tmp_path, "sparse npz", x, normalize="standard")
    fitted = np.float64(x[NodeExamples.of(store).nodes_in("train")])
    deviation = np.where(fitted.std(axis=0) > 0, fitted.std(axis=0), 1)
    assert store.meta.nonzeros is None
    assert np.allclose(store.features, (x - fitted.mean(axis=0)) / deviation, atol=1e-5)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("numbers", [["age"], []])
def test_categories_stay_sparse_beside_standardized_numbers(tmp_path, numbers):
    rng, names = np.random.default_rng(0), [f"c{i}" for i in range(10)]

    def table(first):
        cells = {name: [f"v{v}" for v in rng.permutation(NODES) + first] for name in names}
        frame = pd.DataFrame({"id": range(NODES), "age": rng.normal(40, 9, NODES), **cells})
        return frame[["id", *numbers, *names]]

    old, new = table(0), table(5)
    tables = TABLES | {"features": (old, {"categorical": names})}
    store = imported(tmp_path, tables, normalize="standard")
    new.to_csv(tmp_path / "new.csv", index=False)
    source = {
        "format": "tables",
        "path": str(tmp_path),
        "edges": "edges.csv",
        "features": "new.csv",
    }
    import_like(Dataset.parse({"name": "n", "source": source}).source, store.meta, tmp_path / "n")
    fitted = old.iloc[NodeExamples.of(store).nodes_in("train")]
    for each, given in ((store, old), (GraphStore(tmp_path / "n"), new)):
        scaled = (given[numbers] - fitted[numbers].mean()) / fitted[numbers].std(ddof=0)
        hot = [given[[name]].to_numpy() == np.array(sorted(fitted[name])) for name in names]
        expected = np.hstack([scaled, *hot])
        assert each.meta.nonzeros == np.count_nonzero(expected)
        assert np.allclose(each.features, expected, atol=1e-6)
        assert not (each.folder / "numbers.npy").exists()


def test_repeated_entries_add_up_and_stored_zeros_go(tmp_path):
    parts = {"attr_data": [1, 2, 3, 0, 4, -4], "attr_indices": [9, 2, 9, 5, 1, 1]}
    parts |= {"attr_indptr": [0] + [6] * NODES, "attr_shape": [NODES, 300]}
    given = {"y": GRAPH["y"], "edge_index": GRAPH["edge_index"]} | parts
    store = import_source(tmp_path, **save_npz(tmp_path, given))
    assert store.features.entries.tolist() == [(2, 2), (9, 4)]


@pytest.mark.usefixtures("small_blocks")
def test_a_sparse_value_that_is_not_finite_is_named(tmp_path):
    x = np.float64(words())
    x[41, 17] = 1e300
    with pytest.raises(HubwarpError, match=r"feature 17 of node 41 is 1e\+300"):
        store_of(tmp_path, "sparse npz", x)


def test_a_gap_that_will_be_filled_is_not_named_in_place_of_an_infinity():
    given = FeatureSet([np.array([[np.nan, 1], [2, np.inf]])], 2, np.arange(2), missing="mean")
    with pytest.raises(HubwarpError, match="feature 1 of node 1 is inf"):
        list(checked_features(given))


@pytest.mark.parametrize("kind", ["scipy", "torch"])
def test_a_matrix_of_400_gigabytes_is_saved_and_imported_in_megabytes(tmp_path, kind):
    nodes, width = 100_000, 1_000_000
    at = np.stack([np.arange(nodes), np.arange(nodes) * 7])
    x = scipy.sparse.coo_matrix((np.ones(nodes), at), (nodes, width))
    if kind == "torch":
        x = torch.sparse_coo_tensor(at, x.data, x.shape, check_invariants=True).bfloat16()
    tracemalloc.start()
    path = hubwarp.save_dataset(tmp_path / "g.npz", x=x, y=at[0] % 3, edge_index=at // 7)
    store = import_source(tmp_path, format="npz", path=str(path), normalize="rows")
    reorder(store.folder, tmp_path / "reordered")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(store.features.entries["column"], at[1])
    assert peak < 2**26
