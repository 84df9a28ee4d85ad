"""When missed rows hold up an epoch, this module probes which setting would spare most of them."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

from hubwarp.cache.policy import choose_rows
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
        return self.whole / max(self.steps, share_of_bytes * self.whole)


class CachedRows(NamedTuple):
    """The rows that a rank finds in its cache, of a matrix of dense features."""

    rows: int
    width: int
    row_bytes: int


def shares_left(settings: Settings, batches: RankBatches, cached: CachedRows) -> dict[str, float]:
    """Returns each setting that could help, and the share of the missed bytes that it would leave.

    The shares are those of a few trial batches, under the cache that the setting would lead to.
    """
    csr = batches.part.csr
    sampler = CpuSampler(csr, csr, thread_budget())
    trials = [batches.trial_batch(trial) for trial in range(_TRIAL_BATCHES)]
    workload = batches.workload(settings.fanouts)

    def missed_bytes(row_bytes: int, *, labor: bool) -> int:
        # A size that names a share of the nodes holds no more rows if they are smaller.
        asked = cache_rows(settings.cache.size, csr.num_nodes, row_bytes)
        asked_now = cache_rows(settings.cache.size, csr.num_nodes, cached.row_bytes)
        growth = asked / asked_now if asked and asked_now else cached.row_bytes / row_bytes
        rows = min(round(cached.rows * growth), csr.num_nodes)
        is_missed = np.ones(csr.num_nodes, bool)
        is_missed[choose_rows(settings.cache.policy, workload, rows)] = False
        draws = (each._replace(labor=labor).drawn_by(sampler, settings.fanouts) for each in trials)
        return row_bytes * sum(int(is_missed[np.unique(draw.nodes)].sum()) for draw in draws)

    labor = settings.sampler.labor
    now = max(1, missed_bytes(cached.row_bytes, labor=labor))
    storage = "fp16" if settings.model.preaggregate else "int8"
    narrow = dense_row_bytes(cached.width, storage)
    shares = {}
    if narrow < cached.row_bytes:
        shares[f"`train.storage: {storage}`"] = missed_bytes(narrow, labor=labor) / now
    if not (labor or csr.events) and max(settings.fanouts) > 0:
        shares["`sampler.strategy: labor`"] = missed_bytes(cached.row_bytes, labor=True) / now
    if len(shares) == 2:
        shares["both"] = missed_bytes(narrow, labor=True) / now
    return shares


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
