import json
import shutil

import numpy as np
import pytest

from hubwarp._native import csr as native
from hubwarp.errors import HubwarpError
from hubwarp.partition.stage import partition
from hubwarp.store.builder import build_csr
from hubwarp.store.examples import NodeExamples
from hubwarp.store.reorder import reorder
from hubwarp.store.store import GraphStore
from support import edge_pairs, import_source, random_arrays, save_npz


@pytest.mark.parametrize("directed", [False, True])
def test_the_builder_stores_each_distinct_edge_once_and_counts_the_rest(tmp_path, directed):
    edges = np.random.default_rng(0).integers(30, size=(2, 500))
    csr, removed = build_csr(tmp_path, 33, np.array_split(edges, 7, axis=1), directed=directed)
    listed = [(u, v) for u, v in edges.T.tolist() if u != v]
    expected = set(listed) if directed else {*listed, *((v, u) for u, v in listed)}
    assert edge_pairs(csr) == sorted(expected, key=lambda edge: edge[::-1])
    distinct = len(expected) // (1 if directed else 2)
    assert removed == {
        "loops_removed": 500 - len(listed),
        "repeats_removed": len(listed) - distinct,
    }
    assert sorted(path.name for path in tmp_path.iterdir()) == ["indices.npy", "indptr.npy"]


@pytest.mark.parametrize("threads", [4, 7, 16])
def test_any_number_of_threads_groups_edges_in_their_order(threads):
    sources, targets = np.random.default_rng(0).integers(3000, size=(2, 20_000), dtype=np.int32)
    counts, weights = np.zeros(3000, np.int64), sources.astype(np.float32) / 2
    native.count_ids(targets, counts, threads)
    assert np.array_equal(counts, np.bincount(targets, minlength=3000))
    cursor, indices, moved = (
        counts.cumsum() - counts,
        np.empty_like(sources),
        np.empty_like(weights),
    )
    native.scatter_edges(sources, targets, weights, cursor, indices, moved, threads)
    order = targets.argsort(kind="stable")
    assert np.array_equal(indices, sources[order])
    assert np.array_equal(moved, weights[order])


def test_reordering_is_stable_by_out_degree_and_carries_everything(tmp_path, monkeypatch):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", 200)
    arrays = random_arrays()
    arrays["edge_weight"] = arrays["edge_index"][0] * 100.0 + arrays["edge_index"][1]
    before = import_source(tmp_path, **save_npz(tmp_path, arrays), directed=True)
    reorder(tmp_path / "imported", tmp_path / "after")
    after = GraphStore(tmp_path / "after")

    sources = [u for u, _ in edge_pairs(before.csr)]
    assert after.ids.tolist() == sorted(range(60), key=lambda v: -sources.count(v))
    assert np.array_equal(after.features, arrays["x"][after.ids])
    assert np.array_equal(NodeExamples.of(after).labels, arrays["y"][after.ids])
    assert np.array_equal(NodeExamples.of(after).split, NodeExamples.of(before).split[after.ids])
    pairs = edge_pairs(after.csr, after.ids)
    assert sorted(pairs) == sorted(edge_pairs(before.csr))
    assert after.csr.weights.tolist() == [100 * u + v for u, v in pairs]


def test_a_store_without_edges_opens_and_reorders(tmp_path):
    import_source(tmp_path, **save_npz(tmp_path, random_arrays(edges=0)))
    reorder(tmp_path / "imported", tmp_path / "after")
    assert GraphStore(tmp_path / "after").meta.counts.isolated == 60


def test_a_store_of_the_first_version_opens_whole_and_reorders(tmp_path):
    arrays = {
        "indptr": np.int64([0, 1, 1, 2]),
        "indices": np.int32([1, 1]),
        "features": np.float32([[1], [2], [3]]),
        "labels": np.int32([1, -1, 0]),
        "split": np.int8([1, 0, 3]),
        "ids": np.arange(3),
    }
    for name, array in arrays.items():
        np.save(tmp_path / name, array)
    meta = {"format": "hubwarp-graph", "version": 1, "id": "a", "nodes": 3, "edges": 2, "width": 1}
    meta |= {"name": "old", "synthetic": True, "directed": True, "weighted": False, "hashes": {}}
    meta |= {"classes": ["a", "b"], "metric": "roc_auc", "ogb_name": None, "order": "given"}
    meta |= {"normalize": "none", "scaling": None, "code": "b"}
    meta["counts"] = {"train": 1, "valid": 0, "test": 1}
    meta["counts"] |= {"loops_removed": 0, "repeats_removed": 0, "isolated": 0}
    (tmp_path / "meta.json").write_text(json.dumps(meta))
    reorder(tmp_path, tmp_path / "after")
    assert (GraphStore(tmp_path).id, GraphStore(tmp_path).meta.examples.fold) == ("a", None)
    for store, ids in (
        (GraphStore(tmp_path), [0, 1, 2]),
        (GraphStore(tmp_path / "after"), [1, 0, 2]),
    ):
        assert (
            store.meta.examples.multilabel,
            store.meta.examples.classes,
            store.ids.tolist(),
        ) == (False, ["a", "b"], ids)
        assert edge_pairs(store.csr, store.ids) == [(1, 0), (1, 2)]
        for name, found in {"features": store.features, **NodeExamples.of(store)._asdict()}.items():
            assert np.array_equal(found, arrays[name][ids])


def test_a_damaged_or_newer_store_is_refused(store_dir, tmp_path):
    copy = shutil.copytree(store_dir, tmp_path / "copy")
    (copy / "indices.npy").write_bytes((copy / "indices.npy").read_bytes()[:-4])
    with pytest.raises(HubwarpError, match=r"indices\.npy is missing or damaged"):
        GraphStore(copy)
    meta = json.loads((copy / "meta.json").read_text())
    (copy / "meta.json").write_text(json.dumps(meta | {"version": 5}))
    with pytest.raises(HubwarpError, match="format version 5, and this hubwarp reads 4"):
        GraphStore(copy)
    for fault in ({"nodes": "many"}, {"counts": {}}):
        (copy / "meta.json").write_text(json.dumps(meta | fault))
        with pytest.raises(HubwarpError, match=r"meta\.json is damaged"):
            GraphStore(copy)


def test_a_stage_never_replaces_a_folder_of_the_users(store_dir, tmp_path):
    (tmp_path / "thesis.tex").write_text("keep")
    with pytest.raises(HubwarpError, match="files that hubwarp did not write"):
        reorder(store_dir, tmp_path)
    assert (tmp_path / "thesis.tex").read_text() == "keep"


def test_a_stage_never_replaces_a_folder_of_another_kind(store_dir, tmp_path):
    copy = shutil.copytree(store_dir, tmp_path / "copy")
    with pytest.raises(HubwarpError, match="holds a hubwarp-graph, not a hubwarp-partition"):
        partition(copy, copy, 1, 1, "auto")
    assert GraphStore(copy).id == GraphStore(store_dir).id
