"""hubwarp's own partitioner takes linear time. kernels/cpu/stream.h describes it."""

import numpy as np

from hubwarp._native import partition as native
from hubwarp.graph.csr import Csr, as_ids
from hubwarp.progress import progress
from hubwarp.runtime.host import thread_budget

# Each pass sets a price for a part's whole share, in units of the mean cost. Groups form while the
# price is low, and even out as it rises.
_PRICES = np.geomspace(1, 50, 12)
_MOST_UNEVEN = 0.01
_FEWEST_EDGES = 32
_MOST_EDGES = 1024
_AFFORDABLE_EDGES = 2**25


def by_stream(csr: Csr, train: np.ndarray, parts: int, hops: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    share = len(train) / parts
    stream = _sketch(csr, train, parts, hops, rng)
    owners = np.full(len(train), -1, np.int32)
    with progress("partition", len(_PRICES), "passes") as advance:
        for price in _PRICES:
            stream.run(as_ids(rng.permutation(len(train))), owners, price / share)
            advance(1)
    # At a price above every cost, one pass leaves the parts within a node of each other.
    while np.ptp(np.bincount(owners, minlength=parts)) > max(1, _MOST_UNEVEN * share):
        price *= 3
        stream.run(as_ids(rng.permutation(len(train))), owners, price / share)
    return owners


def _sketch(
    csr: Csr, train: np.ndarray, parts: int, hops: int, rng: np.random.Generator
) -> native.Stream:
    new_id = as_ids(rng.permutation(csr.num_nodes))
    old_id = np.argsort(new_id)
    shuffled = csr.copied(csr.indptr[old_id], csr.in_degree()[old_id], new_id)
    distinct = shuffled.sort_rows()
    if distinct.sum() < csr.num_edges:
        shuffled = shuffled.copied(shuffled.indptr[:-1], distinct)
    # All sketches together are about as large as the graph.
    edges = max(csr.num_edges, _AFFORDABLE_EDGES) // (len(train) * hops)
    budget = min(max(edges, _FEWEST_EDGES), _MOST_EDGES)
    arrays = (shuffled.indptr, shuffled.indices, new_id[train])
    return native.Stream(*arrays, parts, hops, budget, thread_budget())
