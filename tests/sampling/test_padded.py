"""The sampler of fixed capacity, against the plain one. `make sanitize` runs this file."""

import numpy as np
import pytest
import torch

from hubwarp.graph.csr import Csr
from hubwarp.graph.native_call import Workspace
from hubwarp.ops import aggregate
from hubwarp.sampling.blocks import PaddedBatch, blocks_of
from hubwarp.sampling.device import DeviceSampler
from hubwarp.sampling.draws import NOTHING_HIDDEN, CpuSampler, Hidden, Sizes, keys_of
from support import hub_csr, relative_error


class Rig:
    def __init__(self, csr, fanouts, capacity, device, resident=True, labor=False):
        self.labor = labor
        device, self.fanouts = torch.empty(0, device=device).device, fanouts
        sizes = torch.zeros(len(capacity), dtype=torch.int64, device=device)
        weighted = csr.weights is not None
        self.batch = PaddedBatch(
            Sizes(capacity), fanouts, sizes, weighted=weighted, transposed=9, edge_ids=True
        )
        self.on_device = DeviceSampler(csr, csr.in_weight(), device, resident=resident, labor=labor)
        self.sampler, self.workspace = (
            CpuSampler(csr, csr, 1, edge_ids=True),
            Workspace(max(capacity), device, sorts=True),
        )

    def draw(self, targets, counters, hidden=NOTHING_HIDDEN):
        """Returns the plain sampler's draw."""
        batch, keys = self.batch, keys_of(counters, len(self.fanouts))
        batch.sizes[0], batch.nodes[: len(targets)] = len(targets), torch.tensor(targets)
        keys = torch.tensor(keys, device=batch.sizes.device)
        arrays = tuple(torch.tensor(each, device=keys.device) for each in hidden)
        self.on_device.draw(batch, keys, self.workspace, arrays if len(hidden.edges) else None)
        batch.arrange(self.workspace)
        return self.sampler.draw(targets, self.fanouts, counters, hidden, labor=self.labor)

    def check(self, draw):
        batch = self.batch
        assert tuple(batch.sizes.tolist()) == draw.sizes
        assert batch.nodes[: len(draw.nodes)].tolist() == draw.nodes.tolist()
        plain = blocks_of(draw, batch.sizes.device)
        for cut, padded, expected in zip(
            batch.blocks(draw.sizes), batch.blocks(), plain, strict=True
        ):
            for side in (lambda b: b.incoming, lambda b: b.outgoing()):
                for name in ("indptr", "indices", "edge_ids"):
                    assert same(getattr(side(cut), name), getattr(side(expected), name)), name
            for name in ("whole_degree", "whole_in_weight", "edge_weight", "edge_ids"):
                assert same(getattr(cut, name), getattr(expected, name)), name
            sources = self.sampler.csr.indices[expected.edge_ids.cpu().numpy()]
            assert sources.tolist() == draw.nodes[expected.edge_index[0].cpu().numpy()].tolist()
            counts = [expected.num_targets, expected.num_edges, expected.num_sources]
            assert padded.live_counts.tolist() == counts
            for block in (cut, padded):
                sums_agree(block, expected)


def test_copied_blocks_outlast_the_next_batch(device):
    csr, fanouts = hub_csr(weighted=True), [-1, 3]
    rig = Rig(csr, fanouts, (9, csr.num_edges, csr.num_nodes, csr.num_edges, csr.num_nodes), device)
    draw = rig.draw(np.arange(9, dtype=np.int32), (1,))
    copies = rig.batch.blocks(draw.sizes, copied=True)
    rig.draw(np.arange(20, 25, dtype=np.int32), (2,))
    for block, expected in zip(copies, blocks_of(draw, rig.batch.sizes.device), strict=True):
        assert block.outgoing().schedule.tasks.data_ptr() % 16 == 0
        for name in ("edge_index", "whole_degree", "whole_in_weight", "edge_weight", "edge_ids"):
            assert same(getattr(block, name), getattr(expected, name)), name
        assert same(block.inverse_degree(), expected.inverse_degree())
        sums_agree(block, expected)


def same(a, b):
    return a is b is None or torch.equal(a, b)


def sums_agree(block, expected):
    x = torch.randn(block.num_sources, 4, device=block.device, requires_grad=True)
    ours, theirs = aggregate(block, x), aggregate(expected, x[: expected.num_sources])
    assert relative_error(ours[: len(theirs)], theirs) < 1e-5
    assert not ours[len(theirs) :].any()
    grads = [torch.autograd.grad(out.square().sum(), x)[0] for out in (ours, theirs)]
    assert relative_error(*grads) < 1e-5


@pytest.mark.usefixtures("poison")
@pytest.mark.parametrize(("weighted", "labor"), [(False, False), (True, False), (False, True)])
@pytest.mark.parametrize("fanouts", [[3, 2, 4], [-1, 5], [1], [200, -1], [0, 0]])
def test_it_draws_what_the_cpu_draws(device, fanouts, weighted, labor):
    capacity, rng = (64, *(8000, 900) * len(fanouts)), np.random.default_rng(0)
    rig = Rig(hub_csr(weighted=weighted), fanouts, capacity, device, resident=weighted, labor=labor)
    for step, count in enumerate((64, 1, 0, 30)):
        targets = np.r_[1, 899, 2 + rng.permutation(897)][:count]
        rig.check(rig.draw(targets, (5, step)))


@pytest.mark.usefixtures("poison")
@pytest.mark.parametrize("fanouts", [[3, 2, 4], [-1, 5], [200, -1]])
@pytest.mark.parametrize("labor", [False, True])
def test_both_samplers_draw_as_if_the_hidden_edges_were_gone(device, fanouts, labor):
    csr, rng = hub_csr(), np.random.default_rng(0)
    rig = Rig(csr, fanouts, (64, *(8000, 900) * len(fanouts)), device, labor=labor)
    rows = np.repeat(np.arange(900), csr.in_degree())
    for step, share in enumerate((0.01, 0.5, 1)):
        targets = np.r_[1, 899, 2 + rng.permutation(897)][:50]
        gone = np.isin(rows, targets) & (rng.random(len(rows)) < share)
        lost = np.bincount(rows[gone], minlength=900)
        edges = np.r_[np.flatnonzero(gone), [2**63 - 1] * 3]
        draw = rig.draw(targets, (step,), Hidden(edges, np.pad(lost[targets], (0, 14)).astype("f")))
        rig.check(draw)

        without = Csr(np.r_[0, (csr.in_degree() - lost).cumsum()], csr.indices[~gone])
        expected = CpuSampler(without, without, 1).draw(targets, fanouts, (step,), labor=labor)
        for name in ("nodes", "degree", "in_weight"):
            assert np.array_equal(getattr(draw, name), getattr(expected, name))
        for hop, other in zip(draw.hops, expected.hops, strict=True):
            assert np.array_equal(hop.indptr, other.indptr)
            assert np.array_equal(hop.indices, other.indices)


def test_it_agrees_where_most_draws_collide(device):
    degrees = np.arange(400) % 9 + 12
    indices = np.concatenate([np.arange(degree, dtype=np.int32) for degree in degrees])
    rig = Rig(Csr(np.r_[0, degrees.cumsum()], indices), [12], (400, 4800, 400), device)
    rig.check(rig.draw(np.arange(400), (1,)))


@pytest.mark.parametrize("fanout", [1, 5, 32, 33, 70])
def test_labor_agrees_on_rows_of_any_length(device, fanout):
    rng = np.random.default_rng(0)
    degrees = np.zeros(6000, int)
    degrees[:20] = [0, 1, 5, 6, 31, 32, 33, 34, 71, 127, 128, 129, 2048, 2049, 5999] + [3000] * 5
    rows = [np.sort(rng.choice(6000, degree, replace=False)) for degree in degrees[:20]]
    csr = Csr(np.r_[0, degrees.cumsum()], np.concatenate(rows).astype(np.int32))
    rig = Rig(csr, [fanout], (20, 20 * fanout, 2000), device, labor=True)
    rig.check(rig.draw(np.arange(20), (1,)))


@pytest.mark.usefixtures("poison")
@pytest.mark.parametrize("short", [1, 2, 3, 4])
@pytest.mark.parametrize("labor", [False, True])
def test_a_batch_above_capacity_is_reported_and_harms_no_later_one(device, short, labor):
    csr, many, fanouts = hub_csr(), np.arange(1, 41), [-1, 3]
    capacity = list(CpuSampler(csr, csr, 1).draw(many, fanouts, (0,), labor=labor).sizes)
    exact = Rig(csr, fanouts, tuple(capacity), device, labor=labor)
    exact.check(exact.draw(many, (0,)))
    capacity[short] = capacity[short] // 2
    capacity[2] = min(capacity[2], capacity[4])
    rig = Rig(csr, fanouts, tuple(capacity), device, labor=labor)
    rig.draw(many, (0,))
    assert not Sizes(rig.batch.sizes.tolist()).fit(capacity)
    rig.check(rig.draw(np.array([800, 700, 600]), (1,)))


def test_a_draw_from_the_cpu_is_loaded_over_a_larger_one(device):
    rig = Rig(hub_csr(weighted=True), [-1, 3], (64, 3000, 900, 3000, 900), device)
    for targets in (np.arange(64), np.array([500, 3])):
        draw = rig.sampler.draw(targets, rig.fanouts, (0,))
        rig.batch.load(draw)
        rig.batch.sizes.copy_(torch.tensor(draw.sizes))
        rig.batch.arrange(rig.workspace)
        rig.check(draw)
