"""A `Case` is one of the settings that a benchmark's `training` unfolds into, on one store."""

from pathlib import Path
from typing import NamedTuple

from hubwarp.cache.preaggregate import training_features
from hubwarp.cache.storage import host_features
from hubwarp.config import sizes
from hubwarp.config.benchmark import Benchmark
from hubwarp.config.settings import Settings
from hubwarp.hashing import digest
from hubwarp.loading.builder import MemoryLayout
from hubwarp.partition.stage import partition
from hubwarp.runtime.job import Job, parts_needed
from hubwarp.runtime.memory import allowance
from hubwarp.runtime.world import World
from hubwarp.store.store import GraphStore
from hubwarp.training.probe import plan_layout, plan_training


class Case(NamedTuple):
    """A store and the settings to measure on it."""

    store: GraphStore
    settings: Settings
    benchmark: Benchmark
    scratch: Path
    """A temporary folder, which the cases of one store share."""

    def job(self) -> Job:
        """Returns the job that trains this case, after making its partition if need be."""
        settings = self.settings
        division = (parts_needed(settings), len(settings.fanouts), settings.partition.method)
        parts = self.scratch / digest(division)
        if not parts.exists():
            partition(self.store.folder, parts, *division)
        return Job(store=self.store.folder, partition=parts, out=self.scratch, settings=settings)


def plan_cache(job: Job, world: World, store: GraphStore) -> tuple[int, MemoryLayout | None]:
    """Plans the cache's rows and the memory layout.

    Only the size `auto` runs a probe, since a probe takes longer than a timing.
    """
    table = training_features(store, job.settings)
    row_bytes = host_features(table, job.settings.train.storage, world.device).row_bytes
    rows = fixed_cache_rows(job.settings, store.meta.nodes, row_bytes)
    if rows is None:
        return plan_training(job, world, store)
    return rows, plan_layout(job, world, store, row_bytes, int(world.min(allowance(world))[0]))


def fixed_cache_rows(settings: Settings, nodes: int, row_bytes: int) -> int | None:
    """Returns the number of rows that the settings cache, or None if a probe must decide."""
    if settings.cache.policy == "none":
        return 0
    return sizes.cache_rows(settings.cache.size, nodes, row_bytes)
