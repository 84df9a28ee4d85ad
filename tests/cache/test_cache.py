import numpy as np
import pytest
import torch

from hubwarp.cache.features import CachedFeatures, HostFeatures
from hubwarp.cache.policy import by_degree
from hubwarp.graph.csr import Csr
from hubwarp.partition.parts import StoredPart


@pytest.mark.parametrize("size", [0, 1, 120, 300])
def test_rows_are_right_at_any_cache_size(device, size, monkeypatch):
    monkeypatch.setattr("hubwarp.graph.arrays.BLOCK_BYTES", 500)
    rng = np.random.default_rng(size)
    table, cached = rng.standard_normal((300, 7), np.float32), rng.permutation(300)[:size]
    features, original = (
        CachedFeatures(HostFeatures(table, torch.device(device)), cached),
        table.copy(),
    )
    table[cached] = np.nan  # A hit must not touch the host's copy.
    for rows in (rng.permutation(300)[:200], np.arange(0)):
        assert np.array_equal(features.fetch(rows).cpu(), original[rows])
        assert features.count_hits(rows) == len(set(rows) & set(cached))


def test_the_policy_ranks_by_out_degree_inside_the_part():
    # Rows 4 and 5 read (2, 3) and (3). Vertices 0 and 1 lie outside the part.
    csr = Csr(np.array([0, 0, 0, 0, 0, 2, 3]), np.array([2, 3, 3], np.int32))
    part = StoredPart(np.array([4, 5]), np.array([2, 3, 4, 5]), csr)
    chosen = [by_degree(part, rows).tolist() for rows in (0, 1, 2, 4, 5)]
    assert chosen == [[], [3], [2, 3], [2, 3, 4, 5], [0, 2, 3, 4, 5]]
