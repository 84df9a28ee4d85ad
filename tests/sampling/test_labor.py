"""Layer-neighbour sampling, against a brute-force draw and against exact sums."""

import itertools

import numpy as np
import pytest
import torch
from scipy.stats import chisquare

from hubwarp._native import sampling as native
from hubwarp.graph.csr import Csr
from hubwarp.nn import GCNConv
from hubwarp.ops import aggregate
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import CpuSampler
from support import hub_csr, random_csr

CPU = torch.device("cpu")


def drawn_sources(draw, hop, row):
    edges = draw.hops[hop]
    return draw.nodes[edges.indices[edges.indptr[row] : edges.indptr[row + 1]]].tolist()


@pytest.mark.parametrize("threads", [1, 3])
def test_each_row_takes_the_sources_with_the_hops_smallest_numbers(threads):
    csr, fanouts = hub_csr(), [4, 7]
    draw = CpuSampler(csr, csr, threads).draw(np.arange(600), fanouts, (3, 9), labor=True)
    for hop, fanout in enumerate(fanouts):
        numbers = [native.key([3, 9, hop, node]) >> 32 for node in range(csr.num_nodes)]
        for row, node in enumerate(draw.nodes[: draw.hops[hop].num_nodes]):
            sources = csr.indices[csr.indptr[node] : csr.indptr[node + 1]].tolist()
            expected = sorted(sources, key=numbers.__getitem__)[:fanout]
            assert sorted(drawn_sources(draw, hop, row)) == sorted(expected)


def test_every_subset_of_a_row_is_equally_likely():
    csr = Csr(np.array([0, 6, 6, 6, 6, 6, 6, 6]), np.arange(1, 7, dtype=np.int32))
    sampler = CpuSampler(csr, csr, 1)
    counts = dict.fromkeys(itertools.combinations(range(1, 7), 3), 0)
    for step in range(4000):
        draw = sampler.draw(np.array([0]), [3], (step,), labor=True)
        counts[tuple(sorted(drawn_sources(draw, 0, 0)))] += 1
    assert chisquare(list(counts.values())).pvalue > 0.001


@pytest.mark.parametrize("kind", ["mean", "sum", "gcn"])
def test_two_layers_estimate_their_exact_result_without_bias(kind):
    csr = random_csr(40, 400)
    sampler = CpuSampler(csr, csr, 1)
    x = torch.randn(40, 2) + 1
    conv = GCNConv(2, 2)

    @torch.no_grad()
    def two_layers(fanout, step):
        draw = sampler.draw(np.arange(8), [fanout] * 2, (step,), labor=True)
        h = x[draw.nodes]
        for block in blocks_of(draw, CPU):
            h = conv(h, block) if kind == "gcn" else aggregate(block, h, kind)
        return h

    estimates = torch.stack([two_layers(3, step) for step in range(500)])
    errors = (estimates.mean(0) - two_layers(-1, 0)) / (estimates.std(0) / 500**0.5)
    assert errors.abs().max() < 4


def test_a_batch_reads_fewer_nodes_for_as_many_edges():
    csr = random_csr(2000, 200_000)
    sampler = CpuSampler(csr, csr, 1)
    plain, labor = (sampler.draw(np.arange(100), [5], (0,), labor=each) for each in (False, True))
    assert labor.hops[0].num_edges == plain.hops[0].num_edges
    assert len(labor.nodes) < 0.5 * len(plain.nodes)
