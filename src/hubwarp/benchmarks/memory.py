"""This benchmark measures GPU memory: the probe's peak, the cache's size and training's peak."""

from typing import Any

import torch

from hubwarp.benchmarks.cases import Rows
from hubwarp.benchmarks.jobs import jobs_of
from hubwarp.config.benchmark import Benchmark
from hubwarp.runtime.job import Job
from hubwarp.runtime.world import World, join
from hubwarp.store.store import GraphStore
from hubwarp.training.probe import PROBE, plan_training, probe
from hubwarp.training.trainer import Trainer

_COLUMNS = (
    *("limit_bytes", "probe_peak_bytes", "cache_bytes", "peak_bytes", "min_peak_bytes"),
    *("repeats", "cache_rows", "cache_hit_rate", "note"),
)


def measure_memory(store: GraphStore, benchmark: Benchmark, device: str) -> Rows:
    for case, job in jobs_of(store, benchmark):
        with join(job.settings, distributed=False) as world:
            row: dict[str, Any] = dict.fromkeys(_COLUMNS)
            row["limit_bytes"] = world.limit or torch.cuda.mem_get_info()[1]
            try:
                row |= _train(job, world, store, benchmark.repeats)
            except torch.OutOfMemoryError:
                row["note"] = "out of memory"
        yield case | row


def _train(job: Job, world: World, store: GraphStore, epochs: int) -> dict[str, Any]:
    """Probes and trains, and measures the peak of each epoch together with its validation."""
    probed = probe(job, world, store, measure=True)
    PROBE.write(job.out, probed)
    rows, layout = plan_training(job.model_copy(update={"probe": job.out}), world, store)
    peaks = []
    torch.cuda.reset_peak_memory_stats()
    with Trainer(job, world, store, rows, layout) as trainer:
        validation = trainer.validation()
        for number in range(1, epochs + 1):
            epoch = trainer.run_epoch(number)
            trainer.validate(validation)
            peaks.append(torch.cuda.max_memory_reserved())
            torch.cuda.reset_peak_memory_stats()
    return {
        "probe_peak_bytes": probed.peak_bytes,
        "cache_bytes": rows * probed.row_bytes,
        "peak_bytes": max(peaks),
        "min_peak_bytes": min(peaks),
        "repeats": epochs,
        "cache_rows": rows,
        "cache_hit_rate": epoch.hits / epoch.inputs,
    }
