"""This benchmark records loss and validation score by epoch. A setting's seeds share one launch."""

import json

from hubwarp.benchmarks.cases import Rows
from hubwarp.benchmarks.jobs import jobs_of, plan_cache
from hubwarp.config.benchmark import Benchmark
from hubwarp.runtime.job import Job
from hubwarp.runtime.launch import launch
from hubwarp.runtime.world import World
from hubwarp.store.store import GraphStore
from hubwarp.training.trainer import Trainer

_CURVES = "curves.json"


def follow_convergence(store: GraphStore, benchmark: Benchmark, device: str) -> Rows:
    for case, job in jobs_of(store, benchmark):
        launch(__name__, job.model_copy(update={"seed": benchmark.repeats - 1}))
        for row in json.loads((job.out / _CURVES).read_text()):
            yield case | row | {"repeats": benchmark.repeats}


def run_rank(job: Job, world: World) -> None:
    """Trains once with each seed from 0 up to and including the job's seed."""
    store = GraphStore(job.store)
    rows = []
    planned = plan_cache(job, world, store)
    hardware = {"ranks": world.size, "cards": world.gpus}
    for seed in range(job.seed + 1):
        with Trainer(job.model_copy(update={"seed": seed}), world, store, *planned) as trainer:
            validation = trainer.validation()
            for number in range(1, job.settings.train.epochs + 1):
                row = {"seed": seed, "epoch": number, "loss": trainer.run_epoch(number).loss}
                valid = trainer.validate(validation)[0]
                metric = trainer.task.metric.name
                rows.append(row | {"valid_score": valid, "metric": metric} | hardware)
    if world.rank == 0:
        (job.out / _CURVES).write_text(json.dumps(rows))
