from fractions import Fraction

import numpy as np
import pytest
import torch

import hubwarp
from hubwarp.graph.csr import Csr
from hubwarp.partition.assign import assign, resolve
from hubwarp.partition.parts import PARTITION, open_part
from hubwarp.partition.stage import partition
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore
from support import (
    SHAPES,
    awkward_edges,
    edge_pairs,
    import_source,
    random_arrays,
    random_csr,
    save_npz,
)


def within(pairs, seeds, hops):
    reached = set(seeds)
    for _ in range(hops):
        reached |= {u for u, v in pairs if v in reached}
    return reached


def published_rule(pairs, train, parts, hops):
    trained, held = [set() for _ in range(parts)], [set() for _ in range(parts)]
    sources = [u for u, _ in pairs]
    for v in sorted(train, key=lambda v: (-sources.count(v), v)):
        near, share = within(pairs, [v], hops), Fraction(len(train), parts)
        ranks = [
            (-(1 + len(tv & near)) * (share - len(tv)) / (len(pv) + 1), len(tv), i)
            for i, (tv, pv) in enumerate(zip(trained, held, strict=True))
        ]
        trained[best := min(ranks)[2]].add(v)
        held[best] |= near
    return [sorted(each) for each in trained]


@pytest.mark.parametrize("hops", [1, 2, 3, 6])
@pytest.mark.parametrize("parts", [1, 2, 3, 8, 70])
def test_pagraph_follows_the_published_rule(parts, hops):
    csr = random_csr(150, 300, seed=parts + hops)
    train = [*np.random.default_rng(hops).permutation(147)[:50].tolist(), 149, 148]
    found = assign(csr, np.array(train), parts, hops, "pagraph")
    assert [each.tolist() for each in found] == published_rule(edge_pairs(csr), train, parts, hops)


def one_search_a_vertex(csr, train, parts, hops):
    """The same rule on sets, quick enough for several searches of 256 visits."""
    rows = [set(row.tolist()) for row in np.split(csr.indices, csr.indptr[1:-1])]
    trained, held, reads = (
        [set() for _ in range(parts)],
        [set() for _ in range(parts)],
        csr.out_degree(),
    )
    for v in sorted(train, key=lambda v: (-reads[v], v)):
        near, share = {v}, Fraction(len(train), parts)
        for _ in range(hops):
            near = near.union(*(rows[u] for u in near))
        scores = [
            (1 + len(t & near)) * (share - len(t)) / (len(h) + 1)
            for t, h in zip(trained, held, strict=True)
        ]
        best = min(range(parts), key=lambda i: (-scores[i], len(trained[i]), i))
        trained[best].add(v)
        held[best] |= near
    return [sorted(each) for each in trained]


@pytest.mark.parametrize(("threads", "hops", "edges"), [(1, 3, 4000), (2, 2, 9000), (3, 5, 2500)])
def test_pagraph_is_exact_across_searches_and_threads(threads, hops, edges, monkeypatch):
    monkeypatch.setattr("hubwarp.partition.assign.thread_budget", lambda: threads)
    csr, train = random_csr(2000, edges), np.random.default_rng(0).permutation(2000)[:1100]
    found = assign(csr, train, 5, hops, "pagraph")
    assert [each.tolist() for each in found] == one_search_a_vertex(csr, train.tolist(), 5, hops)


@pytest.mark.parametrize("method", ["pagraph", "stream", "metis", "hash"])
@pytest.mark.parametrize(("count", "parts"), [(0, 3), (2, 5), (7, 6), (53, 4)])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_vertex_is_trained_once_on_any_graph(method, count, parts, shape, capfd):
    if method == "metis":
        pytest.importorskip("pymetis")
    graph = hubwarp.Graph.from_edge_index(*awkward_edges(shape))
    found = hubwarp.partition_graph(graph, list(range(count)), parts, 10**9, method)
    assert len(found) == parts
    assert sorted(v for part in found for v in part.train_nodes.tolist()) == list(range(count))
    assert method == "metis" or all(len(p.train_nodes) <= -(-count // parts) for p in found)
    assert capfd.readouterr() == ("", "")


def test_auto_leaves_pagraph_only_where_it_would_be_slow():
    csr = Csr(np.zeros(2, np.int64), np.broadcast_to(np.int32(0), 10**8))
    cases = [(100, 8, 3), (10**5, 1, 3), (10**5, 8, 1), (10**5, 8, 2)]
    assert [resolve("auto", csr, *case) for case in cases] == ["pagraph"] * 3 + ["stream"]


@pytest.mark.parametrize("method", ["pagraph", "stream", "hash"])
@pytest.mark.parametrize(("count", "hops"), [(1, 1), (3, 2), (4, 3)])
def test_a_part_holds_what_its_vertices_reach_and_nothing_else(device, method, count, hops):
    pairs, train = edge_pairs(random_csr(150, 250)), list(range(149, 20, -3))
    pairs = [pairs[i] for i in torch.randperm(len(pairs))]
    graph = hubwarp.Graph.from_edge_index(torch.tensor(pairs, device=device).T, 150)
    parts = hubwarp.partition_graph(graph, torch.tensor(train), count, hops, method)
    assert sorted(v for part in parts for v in part.train_nodes.tolist()) == sorted(train)
    for part in parts:
        own, edges = part.train_nodes.tolist(), part.graph.incoming
        assert len(own) <= -(-len(train) // count)
        assert part.nodes.tolist() == sorted(within(pairs, own, hops))
        expanded = within(pairs, own, hops - 1)
        kept = list(zip(edges.indices.tolist(), edges.edge_rows().tolist(), strict=True))
        assert part.edges.tolist() == [i for i, (_, v) in enumerate(pairs) if v in expanded]
        assert kept == [pairs[i] for i in edges.arrange(part.edges).tolist()]


def test_the_stage_stores_pruned_parts_and_their_sizes(store_dir, tmp_path):
    partition(store_dir, tmp_path, 3, 1, "auto")
    store, meta = GraphStore(store_dir), PARTITION.read(tmp_path)
    parts, pairs = [open_part(tmp_path, i, store) for i in range(3)], edge_pairs(store.csr)
    assert np.array_equal(
        np.sort(np.concatenate([p.train for p in parts])), NodeExamples.of(store).nodes_in("train")
    )
    for part in parts:
        own = set(part.train.tolist())
        assert edge_pairs(part.csr) == [(u, v) for u, v in pairs if v in own]
    assert meta.method == "pagraph"
    assert meta.copies_per_vertex == sum(len(part.nodes) for part in parts) / 1500
    assert meta.vertices_pruned == pytest.approx(1 - meta.copies_per_vertex / 3)
    trained = store.csr.in_degree()[NodeExamples.of(store).nodes_in("train")].sum()
    assert meta.edges_pruned == pytest.approx(1 - trained / (3 * len(pairs)))
    assert meta.balance == 1


@pytest.mark.parametrize(
    ("train", "options", "error"),
    [
        ([0, 3], {}, IndexError),
        ([-1], {}, IndexError),
        ([1, 1], {}, ValueError),
        ([0.5], {}, TypeError),
        ([True, False], {}, TypeError),
        ([0], {"parts": 0}, ValueError),
        ([0], {"method": "best"}, ValueError),
    ],
)
def test_wrong_arguments_raise(train, options, error):
    graph = hubwarp.Graph.from_edge_index(torch.tensor([[0], [2]]))
    with pytest.raises(error):
        hubwarp.partition_graph(graph, train, **{"parts": 2, "hops": 1} | options)


def test_a_mask_names_training_vertices_too():
    graph = hubwarp.Graph.from_edge_index(torch.tensor([[0], [2]]))
    (part,) = hubwarp.partition_graph(graph, torch.tensor([False, False, True]), 1, 1)
    assert (part.train_nodes.tolist(), part.nodes.tolist()) == ([2], [0, 2])


def test_a_single_part_copies_no_edge_and_ranks_rows_as_a_pruned_one(tmp_path, monkeypatch):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", 200)
    arrays = random_arrays(nodes=400, edges=500)
    arrays["edge_weight"] = 1.0 + arrays["edge_index"].sum(axis=0)
    store = import_source(tmp_path, **save_npz(tmp_path, arrays), split={"train": 0.05})
    partition(store.folder, tmp_path / "parts", 1, 2, "auto")
    assert not [*(tmp_path / "parts").glob("*/indices.npy")]
    part = open_part(tmp_path / "parts", 0, store)
    matrix, train = store.csr.adjacency().toarray(), NodeExamples.of(store).nodes_in("train")
    expanded = np.isin(np.arange(400), train) | matrix[train].any(axis=0)
    expected = matrix * expanded[:, None]
    assert np.array_equal(part.pruned().adjacency().toarray(), expected)
    assert np.array_equal(part.out_degree(), np.count_nonzero(expected, axis=0))
    assert np.count_nonzero(expected) < store.csr.num_edges
