"""How large a batch's buffers are."""

from collections.abc import Sequence

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.sampling.draws import CpuSampler, Sizes

_TRIALS, _DEVIATIONS, _MULTIPLE = 16, 5, 64


def find_capacity(
    sampler: CpuSampler, train: np.ndarray, batch_size: int, fanouts: Sequence[int]
) -> Sizes:
    """Well above the sizes of some seeded batches, and never above what a batch can be.

    Capacities decide how a captured step rounds, so they follow from these arguments alone.
    """
    rng, count = np.random.default_rng(0), min(batch_size, len(train))
    batches = (rng.choice(train, count, replace=False) for _ in range(_TRIALS))
    seen = np.array([sampler.draw(b, fanouts, (i,)).sizes for i, b in enumerate(batches)])
    likely = np.maximum(seen.max(axis=0), seen.mean(axis=0) + _DEVIATIONS * seen.std(axis=0))
    capacity = [batch_size]
    for fanout, (edges, sources) in zip(fanouts, likely[1:].reshape(-1, 2), strict=True):
        targets = capacity[-1]
        most = sampler.csr.num_edges if fanout < 0 else min(sampler.csr.num_edges, targets * fanout)
        edges = max(1, min(_rounded_up(edges), most))
        sources = min(_rounded_up(sources), targets + edges, sampler.csr.num_nodes)
        capacity += [edges, max(targets, sources)]
    if max(capacity[1::2]) + capacity[-1] >= 2**31 - 1:
        raise HubwarpError(
            f"a batch draws up to {max(capacity[1::2]):,} edges at one hop, and a GPU's batch "
            "holds 2 billion; lower the batch size or the fan-outs"
        )
    return tuple(capacity)


def fits(sizes: Sequence[int], capacity: Sizes) -> bool:
    return all(size <= most for size, most in zip(sizes, capacity, strict=True))


def _rounded_up(count: float) -> int:
    return (int(count) // _MULTIPLE + 1) * _MULTIPLE
