import zlib

import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import LogisticRegression

from hubwarp.config.sources import SyntheticSource
from hubwarp.data.formats.synthetic import generate
from hubwarp.data.splits.splitting import stratified_split
from hubwarp.store.examples import NodeExamples
from support import edge_pairs, import_source


def generated(folder, **settings):
    return import_source(folder, format="synthetic", nodes=3000, **settings)


def test_a_seed_fixes_the_graph(tmp_path):
    first, again, other = (generated(tmp_path / str(i), seed=s) for i, s in enumerate((1, 1, 2)))
    assert edge_pairs(first.csr) == edge_pairs(again.csr) != edge_pairs(other.csr)
    assert np.array_equal(first.features, again.features)
    assert first.meta.synthetic


def test_the_edges_are_the_same_in_blocks_on_threads_as_from_one_stream(monkeypatch):
    monkeypatch.setattr("hubwarp.data.formats.synthetic._EDGES_AT_ONCE", 100)
    source = SyntheticSource.parse(
        {"format": "synthetic", "nodes": 50, "edges": 450, "features": 4, "classes": 2}
    )
    edges = np.hstack(list(generate(source).edges))
    assert zlib.crc32(edges.astype("<i4").tobytes()) == 1953724608  # As at commit b4c0496.


@pytest.mark.parametrize("block_bytes", [50, 2**20])
def test_the_features_are_the_same_in_blocks_as_from_one_stream(monkeypatch, block_bytes):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", block_bytes)
    source = SyntheticSource.parse(
        {"format": "synthetic", "nodes": 50, "edges": 450, "features": 4, "classes": 2}
    )
    features = np.vstack(list(generate(source).features))
    assert zlib.crc32(features.astype("<f4").tobytes()) == 1296291134  # As at commit f86fce1.


def test_the_labels_need_the_graph(tmp_path):
    store = generated(tmp_path)
    csr, train, test = (
        store.csr,
        NodeExamples.of(store).nodes_in("train"),
        NodeExamples.of(store).nodes_in("test"),
    )
    adjacency = scipy.sparse.csr_array(
        (np.ones(csr.num_edges), csr.indices, csr.indptr), (3000, 3000)
    )
    averaged = adjacency @ store.features / csr.in_degree().clip(min=1)[:, None]
    alone, with_neighbours = (
        LogisticRegression()
        .fit(x[train], NodeExamples.of(store).labels[train])
        .score(x[test], NodeExamples.of(store).labels[test])
        for x in (store.features, averaged)
    )
    assert alone < 0.45
    assert with_neighbours > alone + 0.25


def test_skew_and_homophily_are_as_set(tmp_path):
    flat, skewed = generated(tmp_path / "a", skew=0, homophily=0.5), generated(tmp_path / "b")
    assert flat.csr.in_degree().max() < 45 < 200 < skewed.csr.in_degree().max()
    sources, targets = NodeExamples.of(flat).labels[np.array(edge_pairs(flat.csr)).T]
    assert np.mean(sources == targets) == pytest.approx(0.5 + 0.5 / 8, abs=0.02)


def test_a_preset_has_its_sets_shape_and_scales_down(tmp_path):
    meta = import_source(tmp_path, format="synthetic", preset="arxiv-shaped", features=2).meta
    assert (meta.nodes, meta.examples.counts.train, len(meta.examples.classes)) == (
        169_343,
        90_941,
        40,
    )
    assert meta.edges == pytest.approx(2.2e6, rel=0.03)
    tenth = SyntheticSource.parse(
        {"format": "synthetic", "preset": "products-shaped", "nodes": 244_903}
    )
    assert tenth.edges == pytest.approx(6_185_914, abs=10)


def test_the_papers_preset_labels_only_its_splits(tmp_path):
    whole = SyntheticSource.parse({"format": "synthetic", "preset": "papers100M-shaped"})
    splits = stratified_split(np.arange(whole.labelled) % 172, whole.split)
    assert [len(each) for each in splits.values()] == [1_207_179, 125_265, 214_338]

    small = {"format": "synthetic", "preset": "papers100M-shaped", "nodes": 20_000, "classes": 4}
    store, every = import_source(tmp_path / "a", **small), tmp_path / "b"
    known = NodeExamples.of(store).labels >= 0
    assert known.sum() == 278 and np.array_equal(known, NodeExamples.of(store).split > 0)
    everyone = import_source(every, **small, labelled=20_000)
    assert np.array_equal(
        NodeExamples.of(store).labels[known], NodeExamples.of(everyone).labels[known]
    )
    assert np.array_equal(store.features, everyone.features)
