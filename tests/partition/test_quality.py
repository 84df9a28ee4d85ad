import os
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from hubwarp.cache.policy import Workload, ranking
from hubwarp.data.catalog import catalog
from hubwarp.data.stage import import_dataset
from hubwarp.graph.csr import Csr
from hubwarp.partition.assign import assign
from hubwarp.partition.parts import part_of
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore


def undirected(ends, nodes):
    ends = ends[:, ends[0] != ends[1]]
    both = np.hstack([ends, ends[::-1]])
    matrix = scipy.sparse.coo_array((np.ones(both.shape[1]), both), (nodes, nodes)).tocsr()
    return Csr(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32))


@pytest.mark.parametrize("method", ["stream", "metis"])
def test_separate_groups_are_found_through_vertices_that_do_not_train(method):
    if method == "metis":
        pytest.importorskip("pymetis")
    # Four groups by id modulo 4. Only nodes from 400 on are ever read by those below.
    rng = np.random.default_rng(0)
    train, others = rng.integers(400, size=6000), rng.integers(100, 200, size=6000)
    csr = undirected(np.stack([train, 4 * others + train % 4]), 800)
    found = assign(csr, np.arange(400), 4, 2, method)
    assert sorted(np.unique(part % 4).tolist() for part in found) == [[0], [1], [2], [3]]


@pytest.mark.parametrize("method", ["stream", "metis"])
def test_no_part_is_much_above_even(store_dir, method):
    if method == "metis":
        pytest.importorskip("pymetis")
    store = GraphStore(store_dir)
    sizes = [
        len(part)
        for part in assign(store.csr, NodeExamples.of(store).nodes_in("train"), 4, 2, method)
    ]
    assert max(sizes) <= 1.02 * np.mean(sizes)


def test_stream_does_not_depend_on_the_threads(store_dir, monkeypatch):
    store, found = GraphStore(store_dir), []
    for threads in (1, 3):
        monkeypatch.setattr("hubwarp.partition.stream.thread_budget", lambda n=threads: n)
        found.append(
            np.concatenate(
                assign(store.csr, NodeExamples.of(store).nodes_in("train"), 3, 3, "stream")
            )
        )
    assert np.array_equal(*found)


def real_graph(name, folder):
    home = Path(os.environ["HUBWARP_MIRROR"], name)
    if name == "slashdot":
        table = pd.read_csv(home / "soc-Slashdot0902.txt.gz", sep="\t", comment="#", header=None)
        return undirected(table.to_numpy().T, table.max(axis=None) + 1)
    import_dataset(catalog.describe(name, home), folder / "store")
    return GraphStore(folder / "store").csr


def copies_and_hit_rate(csr, shares):
    nodes, copies, rates = csr.num_nodes, 0, []
    for train in shares:
        workload = Workload(part_of(csr, train, 2), [10, 5], 128)
        reads = np.concatenate(list(islice(workload.trace(0), 4 * workload.batches_an_epoch)))
        rates.append(np.isin(reads, ranking("degree", workload)[: nodes // 10]).mean())
        copies += len(workload.part.nodes) / nodes
    return copies, np.mean(rates)


@pytest.mark.mirror
@pytest.mark.parametrize("name", ["pubmed", "facebook", "slashdot", "minesweeper"])
def test_stream_is_no_worse_than_pagraph_on_real_graphs(name, tmp_path):
    csr = real_graph(name, tmp_path)
    train = np.random.default_rng(0).permutation(csr.num_nodes)[: csr.num_nodes // 10]
    theirs, ours = (assign(csr, train, 4, 2, method) for method in ("pagraph", "stream"))
    (copies, rate), (our_copies, our_rate) = (copies_and_hit_rate(csr, s) for s in (theirs, ours))
    assert our_copies <= 1.02 * copies
    assert our_rate >= rate - 0.01
    assert [len(share) for share in ours] == pytest.approx([len(train) / 4] * 4, rel=0.02)
