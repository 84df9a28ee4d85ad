"""Offsets past 2^31 edges. Node 0 has that many, in a hole of the file, and nothing reads them."""

import numpy as np
import pytest
import torch

from hubwarp._native import csr as native
from hubwarp.graph.adjacency import Adjacency
from hubwarp.graph.csr import Csr
from hubwarp.graph.graph import Graph
from hubwarp.graph.native_call import Workspace
from hubwarp.graph.schedule import make_schedule
from hubwarp.ops import aggregate
from hubwarp.partition.parts import part_of
from hubwarp.sampling.blocks import PaddedBatch
from hubwarp.sampling.device import DeviceSampler, EdgeCache
from hubwarp.sampling.draws import CpuSampler, Sizes, keys_of

HOLE, NODES, TARGETS = 2**32 + 5, 200, np.arange(1, 30, dtype=np.int32)


@pytest.fixture(scope="module")
def graphs(tmp_path_factory):
    """The graph with the hole, and the same without it."""
    rng = np.random.default_rng(0)
    indptr = np.r_[0, 0, rng.integers(1, 300, NODES - 1).cumsum()]
    narrow = Csr(indptr, rng.integers(1, NODES, indptr[-1], np.int32))
    path = tmp_path_factory.mktemp("wide") / "indices.npy"
    indices = np.asarray(np.lib.format.open_memmap(path, "w+", np.int32, (HOLE + int(indptr[-1]),)))
    path.unlink()
    indices[HOLE:] = narrow.indices
    return Csr(np.r_[0, indptr[1:] + HOLE], indices), narrow


def test_the_cpu_draws_the_same_edges(graphs):
    wide, narrow = (CpuSampler(g, g, 2, edge_ids=True).draw(TARGETS, [4, -1]) for g in graphs)
    assert np.array_equal(wide.nodes, narrow.nodes)
    for ours, theirs in zip(wide.edge_ids, narrow.edge_ids, strict=True):
        assert np.array_equal(ours, theirs + HOLE)


@pytest.mark.parametrize("cached", [0, HOLE + 1000])
def test_so_do_the_passes_of_the_gpus_sampler(graphs, cached):
    wide, cpu = graphs[0], torch.device("cpu")
    expected = CpuSampler(wide, wide, 1, edge_ids=True).draw(TARGETS, [4, -1])
    sizes = torch.tensor(expected.sizes)
    batch = PaddedBatch(
        Sizes(expected.sizes), [4, -1], sizes, weighted=False, transposed=0, edge_ids=True
    )
    batch.nodes[: len(TARGETS)] = torch.from_numpy(TARGETS)
    sampler = DeviceSampler(wide, None, cpu, resident=False, cached=EdgeCache(edges=cached))
    sampler.draw(batch, torch.from_numpy(keys_of((), 2)), Workspace(max(expected.sizes), cpu))
    assert np.array_equal(batch.nodes, expected.nodes)
    for hop, ids in zip(batch.hops, expected.edge_ids, strict=True):
        assert np.array_equal(hop.edge_ids, ids)


def test_a_part_is_cut_out_alike(graphs):
    wide, narrow = (part_of(each, TARGETS, 2) for each in graphs)
    assert np.array_equal(wide.nodes, narrow.nodes)
    assert np.array_equal(wide.csr.indices, narrow.csr.indices)


def test_edges_are_grouped_and_sorted_there(graphs):
    wide, narrow = graphs
    targets = np.repeat(np.arange(NODES, dtype=np.int32), narrow.in_degree())
    cursor, distinct = wide.indptr[:-1].copy(), np.empty(NODES - 1, np.int64)
    native.scatter_edges(
        narrow.indices[::-1].copy(), targets[::-1].copy(), None, cursor, wide.indices, None, 4
    )
    native.sort_rows(wide.indptr[1:], wide.indices, None, distinct, 2)
    first = wide.indices[HOLE:][: distinct[0]].tolist()
    wide.indices[HOLE:] = narrow.indices
    assert first == sorted(set(narrow.indices[: narrow.indptr[2]]))


def test_a_sum_over_those_rows_is_the_same(graphs):
    x, sums = torch.randn(NODES, 8), []
    for csr in graphs:
        indptr, indices = torch.from_numpy(csr.indptr[1:]), torch.from_numpy(csr.indices)
        schedule = make_schedule(indptr, graphs[1].num_edges, None)
        assert schedule.slots
        sums.append(aggregate(Graph(Adjacency(indptr, indices, schedule, None, None), NODES), x))
    assert torch.equal(*sums)
