import itertools
from collections import Counter

import numpy as np
import pytest
import scipy.stats
import torch

from hubwarp.graph.csr import Csr
from hubwarp.graph.store import GraphStore
from hubwarp.partition.parts import open_part
from hubwarp.partition.stage import partition
from hubwarp.sampling.sampler import Sampler
from hubwarp.sampling.steps import even_shares, step_sizes
from support import edge_pairs, random_csr


def drawn(sample):
    """Each block's edges, in the graph's ids."""
    arrays = [(b._incoming.indptr.numpy(), b._incoming.indices.numpy()) for b in sample.blocks]
    return [edge_pairs(Csr(*pair), sample.inputs) for pair in arrays]


def test_blocks_nest_and_hold_distinct_real_edges_up_to_the_fan_out():
    csr, targets = random_csr(200, 3000), np.array([199, 5, 0, 77])
    sample = Sampler(csr, csr).sample(targets, [3, -1, 7], (0,))
    assert sample.inputs[:4].tolist() == targets.tolist()
    assert len(set(sample.inputs.tolist())) == len(sample.inputs) == sample.blocks[0].num_sources
    assert [b.num_targets for b in sample.blocks] == [b.num_sources for b in sample.blocks[1:]] + [
        4
    ]
    for block, edges, fanout in zip(sample.blocks, drawn(sample), [7, 999, 3], strict=True):
        assert len(set(edges)) == len(edges)
        assert set(edges) <= set(edge_pairs(csr))
        counts = Counter(v for _, v in edges)
        for v in sample.inputs[: block.num_targets]:
            assert counts[v] == min(fanout, csr.in_degree()[v])


def test_every_subset_of_neighbours_is_equally_likely():
    csr = Csr(np.arange(0, 6 * 4001, 6), np.tile(np.arange(6, dtype=np.int32), 4000))
    (edges,) = drawn(Sampler(csr, csr).sample(np.arange(4000), [3], (9,)))
    counts = Counter(frozenset(u for u, _ in edges[i : i + 3]) for i in range(0, 12_000, 3))
    assert len(counts) == 20
    assert scipy.stats.chisquare(list(counts.values())).pvalue > 0.001


def test_a_draw_depends_on_its_counters_but_not_on_threads_or_the_part(store_dir, tmp_path):
    partition(store_dir, tmp_path, 2, 2, "pagraph")
    csr, threads = GraphStore(store_dir).csr, torch.get_num_threads()
    part = open_part(tmp_path, 1, GraphStore(store_dir))
    whole = drawn(Sampler(csr, csr).sample(part.train, [4, 3], (1, 2, 3)))
    try:
        torch.set_num_threads(threads + 3)
        assert drawn(Sampler(part.csr, csr).sample(part.train, [4, 3], (1, 2, 3))) == whole
    finally:
        torch.set_num_threads(threads)
    assert drawn(Sampler(csr, csr).sample(part.train, [4, 3], (1, 3, 2))) != whole


def test_chunks_cover_the_targets_within_their_limits():
    csr = random_csr(200, 3000)
    sampler = Sampler(csr, csr)
    chunks = sampler.chunks(np.arange(200, dtype=np.int32), 50, 70)
    assert np.concatenate([chunk.targets for chunk in chunks]).tolist() == list(range(200))
    for chunk in chunks:
        (block,) = sampler.sample(chunk.targets, [-1]).blocks
        assert (chunk.sources, chunk.edges) == (block.num_sources, block.num_edges)
        assert len(chunk.targets) == 1 or (chunk.sources <= 50 and chunk.edges <= 70)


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
