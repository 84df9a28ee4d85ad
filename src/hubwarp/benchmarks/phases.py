"""This benchmark times an epoch as it runs, and again with its phases in turn, to time each one."""

import statistics

from hubwarp.benchmarks.cases import Rows
from hubwarp.benchmarks.jobs import jobs_of, plan_cache
from hubwarp.benchmarks.measure import spread
from hubwarp.config.benchmark import Benchmark
from hubwarp.runtime.job import Job
from hubwarp.runtime.world import join
from hubwarp.store.store import GraphStore
from hubwarp.training.trainer import Trainer

_STEPS_TO_WARM = 24


def time_phases(store: GraphStore, benchmark: Benchmark, device: str) -> Rows:
    for case, job in jobs_of(store, benchmark):
        with join(job.settings, distributed=False) as world:
            cache_rows, layout = plan_cache(job, world, store)
            runs = []
            for each in (job, _with_phases(job)):
                with Trainer(each, world, store, cache_rows, layout) as trainer:
                    trainer.run_epoch(1, _STEPS_TO_WARM)
                    runs.append([trainer.run_epoch(2 + n) for n in range(benchmark.repeats)])
        overlapped, timed = runs
        row = {"cache_rows": cache_rows} | spread([epoch.seconds for epoch in overlapped])
        for phase in timed[0].phases:
            row[f"{phase}_seconds"] = statistics.median(epoch.phases[phase] for epoch in timed)
        yield case | row | {"cache_hit_rate": overlapped[-1].hits / overlapped[-1].inputs}


def _with_phases(job: Job) -> Job:
    train = job.settings.train.model_copy(update={"time_phases": True})
    return job.model_copy(update={"settings": job.settings.model_copy(update={"train": train})})
