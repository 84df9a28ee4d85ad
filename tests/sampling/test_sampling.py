import itertools
from collections import Counter

import numpy as np
import pytest
import scipy.stats

from hubwarp.graph.csr import Csr
from hubwarp.partition.parts import open_part
from hubwarp.partition.stage import partition
from hubwarp.sampling.capacity import find_capacity
from hubwarp.sampling.draws import CpuSampler, Sizes
from hubwarp.sampling.steps import even_shares, step_sizes
from hubwarp.store.store import GraphStore
from support import edge_pairs, random_csr


def drawn(draw):
    """Each hop's edges, in the graph's ids."""
    return [edge_pairs(hop, draw.nodes) for hop in draw.hops]


def test_hops_nest_and_hold_distinct_real_edges_up_to_the_fan_out():
    csr, targets = random_csr(200, 3000), np.array([199, 5, 0, 77])
    draw = CpuSampler(csr, csr, 1).draw(targets, [3, -1, 7], (0,))
    assert draw.nodes[:4].tolist() == targets.tolist()
    assert len(set(draw.nodes.tolist())) == len(draw.nodes)
    reached = set(targets.tolist())
    for hop, edges, fanout in zip(draw.hops, drawn(draw), [3, 999, 7], strict=True):
        assert set(draw.nodes[: hop.num_nodes].tolist()) == reached
        assert len(set(edges)) == len(edges)
        assert set(edges) <= set(edge_pairs(csr))
        counts = Counter(v for _, v in edges)
        assert all(counts[v] == min(fanout, csr.in_degree()[v]) for v in reached)
        reached |= {u for u, _ in edges}
    assert set(draw.nodes.tolist()) == reached


@pytest.mark.parametrize("varied", ["vertex", "step"])
def test_every_subset_of_neighbours_is_equally_likely(varied):
    csr = Csr(np.arange(0, 6 * 4001, 6), np.tile(np.arange(6, dtype=np.int32), 4000))
    sampler = CpuSampler(csr, csr, 1)
    if varied == "vertex":
        (edges,) = drawn(sampler.draw(np.arange(4000), [3], (9,)))
    else:
        edges = [e for step in range(4000) for e in drawn(sampler.draw([7], [3], (9, step)))[0]]
    counts = Counter(frozenset(u for u, _ in edges[i : i + 3]) for i in range(0, 12_000, 3))
    assert len(counts) == 20
    assert scipy.stats.chisquare(list(counts.values())).pvalue > 0.001


def test_a_draw_depends_on_its_counters_but_not_on_threads_or_the_part(store_dir, tmp_path):
    partition(store_dir, tmp_path, 2, 2, "pagraph")
    csr, part = GraphStore(store_dir).csr, open_part(tmp_path, 1, GraphStore(store_dir))
    whole = drawn(CpuSampler(csr, csr, 1).draw(part.train, [4, 3], (1, 2, 3)))
    assert drawn(CpuSampler(part.csr, csr, 5).draw(part.train, [4, 3], (1, 2, 3))) == whole
    assert drawn(CpuSampler(csr, csr, 1).draw(part.train, [4, 3], (1, 3, 2))) != whole


def test_chunks_cover_the_targets_within_their_limits():
    csr = random_csr(200, 3000)
    sampler = CpuSampler(csr, csr, 1)
    chunks = sampler.chunks(np.arange(200, dtype=np.int32), 50, 70)
    assert np.concatenate([chunk.targets for chunk in chunks]).tolist() == list(range(200))
    for chunk in chunks:
        assert sampler.draw(chunk.targets, [-1]).sizes[1:] == (chunk.edges, chunk.sources)
        assert len(chunk.targets) == 1 or (chunk.sources <= 50 and chunk.edges <= 70)


def test_a_capacity_holds_other_batches_without_much_waste():
    csr, rng = random_csr(20_000, 300_000), np.random.default_rng(1)
    sampler = CpuSampler(csr, csr, 1)
    capacity = find_capacity(sampler, np.arange(20_000), 256, [5, 5])
    seen = [sampler.draw(rng.permutation(20_000)[:256], [5, 5], (7, i)).sizes for i in range(200)]
    assert all(Sizes(sizes).fit(capacity) for sizes in seen)
    assert (capacity < 1.2 * np.mean(seen, axis=0)).all()
    assert find_capacity(sampler, np.arange(0), 1, [5]) == (1, 5, 6)


def test_a_rank_that_runs_out_takes_empty_steps():
    sizes = step_sizes(even_shares(4097, 4), 1024, None)
    assert sizes.tolist() == [[1024, 1], [1024, 0], [1024, 0], [1024, 0]]


@pytest.mark.parametrize("batch", [4, 7, 1000])
def test_a_global_batch_gives_the_same_steps_at_any_rank_count(batch):
    for shares in itertools.product([0, 1, 13, 50], [1, 13], [0, 9]):
        sizes = step_sizes(shares, 1024, batch)
        assert sizes.sum(axis=1).tolist() == list(shares)
        assert sizes.shape[1] == -(-sum(shares) // batch)
        assert 1 <= sizes.sum(axis=0).min() <= sizes.sum(axis=0).max() <= batch
