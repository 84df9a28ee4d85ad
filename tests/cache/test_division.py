import itertools

import numpy as np
import pytest

from hubwarp.cache.division import CachedArray, divide, edge_cache_in, shrunk
from hubwarp.sampling.device import EdgeCache, topology_bytes
from hubwarp.sampling.draws import CpuSampler
from hubwarp.store.store import GraphStore


def traffic(tables, counts):
    pairs = zip(tables, counts, strict=True)
    return sum((t.reads >= count).sum() * max(t.item_bytes, 128) for t, count in pairs)


@pytest.mark.parametrize("room", [0, 1024, 4096, 9216, 10**6])
def test_the_division_is_the_best_that_brute_force_finds(room):
    rng = np.random.default_rng(room)
    tables = [
        CachedArray(
            length, size, np.repeat(np.arange(length), -np.sort(-rng.integers(50, size=length)))
        )
        for length, size in ((12, 512), (10, 512), (8, 512))
    ]
    every = itertools.product(*(range(each.length + 1) for each in tables))
    best = min(traffic(tables, counts) for counts in every if 512 * sum(counts) <= room)
    counts = divide(room, tables)
    assert 512 * sum(counts) <= room and traffic(tables, counts) == best


def test_small_items_go_first_for_the_same_reads():
    reads = np.arange(1000)
    assert divide(4000 + 5120, [CachedArray(1000, 512, reads), CachedArray(1000, 4, reads)]) == [
        10,
        1000,
    ]


def test_the_edges_share_grows_with_the_room_and_can_shrink_again(store_dir):
    csr = GraphStore(store_dir).csr
    draws = [CpuSampler(csr, csr, 1, edge_ids=True).draw(np.arange(0, 1500, 9), [5, 5])]
    everything = topology_bytes(csr) + 1500 * 4096
    none, some, whole = (edge_cache_in(n, csr, 4096, draws) for n in (0, 60_000, everything))
    assert none == EdgeCache(offsets=0, edges=0) and 0 < some.bytes_in(csr) <= 60_000
    assert whole.bytes_in(csr) == topology_bytes(csr)
    assert shrunk(whole, 8 * 1501 + 40, csr) == EdgeCache(offsets=1501, edges=10)
    assert shrunk(whole, -5, csr) == none and shrunk(some, everything, csr) == some
