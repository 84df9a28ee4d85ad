"""This module unfolds a benchmark's settings into training jobs."""

import gc
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from hubwarp.cache.preaggregate import input_features
from hubwarp.cache.storage import host_features
from hubwarp.config import sizes
from hubwarp.config.benchmark import Benchmark
from hubwarp.files import digest
from hubwarp.loading.builder import MemoryLayout
from hubwarp.partition.stage import partition
from hubwarp.reports.columns import cells
from hubwarp.runtime.job import Job, parts_needed
from hubwarp.runtime.memory import allowance
from hubwarp.runtime.world import World
from hubwarp.store.store import GraphStore
from hubwarp.training.probe import plan_layout, plan_training


def jobs_of(store: GraphStore, benchmark: Benchmark) -> Iterator[tuple[dict[str, Any], Job]]:
    """Yields, for each case, the cells that lead its rows and its job."""
    with tempfile.TemporaryDirectory() as scratch:
        for point in benchmark.points():
            settings = point.settings
            hops = len(settings.fanouts)
            division = (parts_needed(settings), hops, settings.partition.method)
            parts = Path(scratch, digest(division))
            if not parts.exists():
                partition(store.folder, parts, *division)
            job = Job(store=store.folder, partition=parts, out=Path(scratch), settings=settings)
            yield {"variant": point.variant} | cells(point.swept), job
            gc.collect()
            torch.cuda.empty_cache()


def plan_cache(job: Job, world: World, store: GraphStore) -> tuple[int, MemoryLayout | None]:
    """Plans the cache's rows and the memory layout.

    Only the size `auto` runs a probe, since a probe takes longer than a timing.
    """
    cache = job.settings.cache
    table = input_features(store, job.settings.model.first_sum)
    row_bytes = host_features(table, job.settings.train.storage, world.device).row_bytes
    rows = sizes.cache_rows(cache.size, store.meta.nodes, row_bytes)
    if rows is None and cache.policy != "none":
        return plan_training(job, world, store)
    layout = plan_layout(job, world, store, row_bytes, int(world.min(allowance(world))[0]))
    return 0 if rows is None or cache.policy == "none" else rows, layout
