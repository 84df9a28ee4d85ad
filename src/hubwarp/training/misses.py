"""When missed rows hold up an epoch, this module probes which setting would spare most of them."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.storage import dense_row_bytes
from hubwarp.config.settings import Settings
from hubwarp.config.sizes import cache_rows
from hubwarp.loading.batches import RankBatches
from hubwarp.runtime.host import thread_budget
from hubwarp.sampling.draws import CpuSampler

_TRIAL_BATCHES = 4
_STEPS_BETWEEN_TIMINGS = 16
# A smaller gain is not worth a setting that changes the results.
_LEAST_GAIN = 1.2


class StepTimer:
    """Times a few of a GPU's steps, without their wait for rows, and without holding them up."""

    def __init__(self) -> None:
        self._events: list[tuple[torch.cuda.Event, torch.cuda.Event]] = []

    @contextmanager
    def timing(self, step: int) -> Iterator[None]:
        if step % _STEPS_BETWEEN_TIMINGS:
            yield
            return
        began = torch.cuda.Event(enable_timing=True)
        ended = torch.cuda.Event(enable_timing=True)
        began.record()
        yield
        ended.record()
        self._events.append((began, ended))

    def seconds_a_step(self) -> float:
        """Returns the median. The GPU must have finished the steps."""
        return statistics.median(began.elapsed_time(ended) for began, ended in self._events) / 1000


class EpochTimes(NamedTuple):
    """The seconds of a rank's epoch, and of two parts of the epoch that overlap."""

    whole: float
    steps: float
    pcie: float

    @property
    def misses_dominate(self) -> bool:
        return 2 * self.pcie > self.whole > _LEAST_GAIN * self.steps

    def gain(self, share_of_bytes: float) -> float:
        """Returns the speed-up that is expected if only this share of the missed bytes is left."""
        other_work = self.whole - self.pcie  # Such as a CPU's sampling.
        return self.whole / max(self.steps, other_work, share_of_bytes * self.whole)


def shares_left(
    settings: Settings, batches: RankBatches, features: FeatureStore, *, suits_labor: bool
) -> dict[str, float]:
    """Returns each setting that could help, and the share of the missed bytes that it would leave.

    The shares are those of a few trial batches, under the cache that the setting would lead to.
    """
    csr = batches.part.csr
    sampler = CpuSampler(csr, csr, thread_budget())
    trials = [batches.trial_batch(trial) for trial in range(_TRIAL_BATCHES)]

    def nodes_read(*, labor: bool) -> np.ndarray:
        draws = (each._replace(labor=labor).drawn_by(sampler, settings.fanouts) for each in trials)
        return np.concatenate([np.unique(draw.nodes) for draw in draws])

    read = nodes_read(labor=settings.sampler.labor)
    could_draw = not (settings.sampler.labor or csr.events) and max(settings.fanouts) > 0
    read_by_labor = nodes_read(labor=True) if suits_labor and could_draw else None
    # A node's cost is the bytes that a batch must fetch to read it.
    costs = features.host.row_bytes * features.uncached()
    storage = "fp16" if settings.model.preaggregate else "int8"
    narrow_costs = _costs_if_narrowed(storage, settings.cache.size, features)
    cases = {
        f"`train.storage: {storage}`": (narrow_costs, read),
        "`sampler.strategy: labor`": (costs, read_by_labor),
        "both": (narrow_costs, read_by_labor),
    }
    now = max(1, costs[read].sum())
    return {
        setting: float(cost[nodes].sum() / now)
        for setting, (cost, nodes) in cases.items()
        if cost is not None and nodes is not None
    }


def _costs_if_narrowed(storage: str, cache_size: str, features: FeatureStore) -> np.ndarray | None:
    """Returns the bytes fetched for each node in this type, or None if it is no narrower."""
    wide = features.host.row_bytes
    narrow = dense_row_bytes(features.host.width, storage)
    if narrow >= wide:
        return None
    uncached = features.uncached()
    # A size that names a share of the nodes holds no more rows if they are smaller.
    asked = cache_rows(cache_size, len(uncached), narrow)
    asked_now = cache_rows(cache_size, len(uncached), wide)
    growth = asked / asked_now if asked and asked_now else wide / narrow
    gained = round(np.count_nonzero(~uncached) * (growth - 1))
    costs = narrow * uncached
    # A store's ids go by degree, and the policy's own ranking can take longer than an epoch.
    costs[np.flatnonzero(uncached)[:gained]] = 0
    return costs


def advice(times: EpochTimes, shares: dict[str, float], cache_size: str) -> str | None:
    """Returns the line for the terminal, or None if no setting would gain much."""
    gains = {setting: times.gain(share) for setting, share in shares.items()}
    if "both" in gains and gains["both"] < _LEAST_GAIN * sorted(gains.values())[-2]:
        del gains["both"]
    helpful = [
        f"{gain:.1f} times as fast with {setting}"
        for setting, gain in gains.items()
        if gain >= _LEAST_GAIN
    ]
    if not helpful:
        return None
    line = (
        f"the rows that the cache lacks take {min(1, times.pcie / times.whole):.0%} of an epoch to "
        f"reach the GPU; a probe expects an epoch {', '.join(helpful)}"
    )
    return line if cache_size == "auto" else f"{line}; a larger cache.size would help too"
