import os
from collections import OrderedDict
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from hubwarp.benchmarks.replay import DynamicCache, replay
from hubwarp.cache import policy
from hubwarp.cache.policy import POLICIES, Workload, choose_rows, ranking
from hubwarp.data.catalog import catalog
from hubwarp.data.stage import import_dataset
from hubwarp.graph.csr import Csr
from hubwarp.partition.parts import StoredPart, part_of
from hubwarp.store.store import GraphStore
from support import random_csr


def test_degree_is_counted_inside_the_part():
    # Rows 4 and 5 read (2, 3) and (3). Nodes 0 and 1 lie outside the part.
    csr = Csr(np.array([0, 0, 0, 0, 0, 2, 3]), np.array([2, 3, 3], np.int32))
    workload = Workload(StoredPart(np.array([4, 5]), np.array([2, 3, 4, 5]), csr), [1], 1)
    chosen = [choose_rows("degree", workload, rows).tolist() for rows in (0, 1, 2, 4, 5)]
    assert chosen == [[], [3], [2, 3], [2, 3, 4, 5], [0, 2, 3, 4, 5]]


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize("train", [0, 5])
def test_no_policy_spends_rows_outside_the_part(name, train):
    part = part_of(random_csr(300, 500), np.arange(100, 100 + train, dtype=np.int32), 2)
    order = ranking(name, Workload(part, [2, -1], 2))
    assert sorted(order) == list(range(300))
    assert sorted(order[: len(part.nodes)]) == part.nodes.tolist()
    for rows in (1, 7, len(part.nodes), 299):
        assert choose_rows(name, Workload(part, [2, -1], 2), rows).tolist() == sorted(order[:rows])


def test_vip_is_the_chance_of_being_read_on_a_tree(monkeypatch):
    monkeypatch.setattr(policy, "_EDGES_AT_ONCE", 3)
    # 0 reads 1 to 4, and 1 reads 5 and 6. Only a drawn 1 can draw those, at the second hop.
    csr = Csr(np.array([0, 4, 6, 6, 6, 6, 6, 6]), np.arange(1, 7, dtype=np.int32))
    workload = Workload(part_of(csr, np.array([0]), 2), [1, 1], 1)
    chances = [1, *[1 - 0.75**2] * 4, 0.125, 0.125]
    assert POLICIES["vip"](workload) == pytest.approx(chances)
    counts = np.bincount(np.concatenate(list(islice(workload.trace(0), 3000))))
    assert counts / 3000 == pytest.approx(chances, abs=0.03)


@pytest.mark.parametrize("renews", [False, True])
@pytest.mark.parametrize("rows", [0, 5, 30, 60])
def test_fifo_and_lru_equal_an_ordered_dict(renews, rows):
    rng, cache, plain = (
        np.random.default_rng(0),
        DynamicCache(60, rows, renews=renews),
        OrderedDict(),
    )
    for _ in range(200):
        batch = rng.permutation(np.unique((rng.random(12) ** 2 * 60).astype(np.int32)))
        assert cache.read(batch) == sum(v in plain for v in batch)
        for v in batch:
            plain[v] = True
            if renews:
                plain.move_to_end(v)
        while len(plain) > rows:
            plain.popitem(last=False)


# Degree, presample, vip and the optimum, from a separate simulation in plain NumPy.
SIMULATED = {
    "pubmed": (0.328, 0.354, 0.354, 0.367),
    "minesweeper": (0.088, 0.192, 0.187, 0.201),
}


@pytest.mark.mirror
@pytest.mark.parametrize("name", SIMULATED)
def test_hit_rates_on_real_graphs_agree_with_a_simulation(name, tmp_path):
    import_dataset(catalog.describe(name, Path(os.environ["HUBWARP_MIRROR"], name)), tmp_path / "s")
    csr = GraphStore(tmp_path / "s").csr
    tenth = csr.num_nodes // 10
    train = np.sort(np.random.default_rng(0).permutation(csr.num_nodes)[:tenth]).astype(np.int32)
    unpruned = StoredPart(train, np.arange(csr.num_nodes), csr)  # As the simulation has it.
    workload = Workload(unpruned, [10, 5], 128)
    rankings = {each: ranking(each, workload) for each in ("degree", "presample", "vip")}
    trace = islice(workload.trace(0), 20 * workload.batches_an_epoch)
    rates = replay(trace, workload.batches_an_epoch, csr.num_nodes, rankings, [tenth])
    found = [rates[each, tenth][0] for each in (*rankings, "optimal")]
    assert found == pytest.approx(SIMULATED[name], abs=0.02)
