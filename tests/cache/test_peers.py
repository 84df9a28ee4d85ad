import numpy as np
import pytest
import torch

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.cache.peers import Peers, claims, divide


def shards_of(rankings, useful, rows):
    ranks = len(rankings)
    each = [claims(rankings[rank], useful[rank], rank, ranks) for rank in range(ranks)]
    return divide(np.min(each, axis=0), ranks, rows)


def test_shards_are_disjoint_and_full_and_hold_what_each_rank_would_alone():
    rng = np.random.default_rng(0)
    for _ in range(300):
        nodes, ranks = rng.integers(2, 40), rng.integers(2, 6)
        rows, useful = rng.integers(1, nodes), rng.integers(0, nodes + 1, ranks)
        alike = rng.random(nodes) * rng.choice([0, 3, 1000])
        rankings = [np.argsort(alike + rng.random(nodes)) for _ in range(ranks)]
        shards = shards_of(rankings, useful, rows)
        held = np.concatenate(shards).tolist()
        assert len(held) == len(set(held)) == min(nodes, ranks * rows)
        assert max(map(len, shards)) <= rows
        for ranking, count in zip(rankings, useful, strict=True):
            assert set(ranking[: min(rows, count)]) <= set(held)


def test_a_row_lies_with_the_rank_that_reads_it_most():
    rankings = [np.arange(8), np.arange(8)[::-1]]
    assert [each.tolist() for each in shards_of(rankings, [8, 8], 3)] == [[0, 1, 2], [7, 6, 5]]
    alike = shards_of([np.arange(8)] * 2, [8, 8], 2)
    assert [each.tolist() for each in alike] == [[0, 2], [1, 3]]


@pytest.mark.usefixtures("poison")
def test_rows_come_from_our_shard_then_from_peers_and_then_from_the_host(device):
    table = torch.zeros(30, 5)
    own, others = np.array([7, 3]), [np.array([4, 3, 9]), np.array([20])]
    memory = [torch.arange(3.0, device=device)[:, None].repeat(1, 5) + n for n in (0, 10, 20)]
    peers = Peers(memory[0], others, [each.data_ptr() for each in memory[1:]])
    table[own] = -1
    store = FeatureStore(HostFeatures(table, memory[0].device), own, 9, peers=peers)
    rows, missed_ids, _ = store.read(np.array([9, 3, 0, 20, 4, 7, 29]))
    missed = len(missed_ids)
    assert rows.collect()[:, 4].tolist() == [12, -1, 0, 20, 10, -1, 0]
    assert missed == 2
    assert np.flatnonzero(~store.uncached()).tolist() == [3, 4, 7, 9, 20]
