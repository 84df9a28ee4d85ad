"""This benchmark times an epoch on several ranks, or projects it where GPUs are lacking."""

import json

import torch

from hubwarp.benchmarks.cases import Case, plan_cache
from hubwarp.benchmarks.measure import Row, Rows, spread
from hubwarp.benchmarks.projection import project
from hubwarp.benchmarks.training import timed_epochs
from hubwarp.config.settings import Settings
from hubwarp.hashing import digest
from hubwarp.runtime.devices import count_gpus
from hubwarp.runtime.job import Job
from hubwarp.runtime.launch import start_ranks
from hubwarp.runtime.world import World, join
from hubwarp.store.store import GraphStore
from hubwarp.training.trainer import Trainer


def compare_ranks(case: Case) -> Rows:
    """Yields the case's epoch time and hit rate, and its speed-up over one rank."""
    alone = _measured(case._replace(settings=_on_one_rank(case.settings)))
    ranks = case.settings.train.ranks
    is_projected = 0 < count_gpus(*case.settings.wanted_device) < ranks
    if ranks == 1:
        row = alone
    elif is_projected:
        row = project(case)
    else:
        row = _measured(case)
    speedup = alone["seconds"] / row["seconds"]
    yield {"ranks": ranks, "projected": is_projected, "speedup": speedup} | row


def _on_one_rank(settings: Settings) -> Settings:
    """Returns the settings without those that concern only several ranks."""
    changed = settings.changed()
    changed.pop("partition", None)
    for section, key in (("train", "ranks"), ("sampler", "shuffle"), ("cache", "shared")):
        changed.get(section, {}).pop(key, None)
    return Settings.parse(changed)


def _measured(case: Case) -> Row:
    """Trains on the case's ranks, unless an earlier case has measured the same settings."""
    train = case.settings.train.model_copy(update={"epochs": case.benchmark.repeats})
    settings = case.settings.model_copy(update={"train": train})
    result = case.scratch / f"{digest(settings.changed())}.json"
    if not result.exists():
        job = case.job().model_copy(update={"settings": settings, "out": result})
        if train.ranks > 1:
            start_ranks(__name__, job)
        else:
            with join(settings, distributed=False) as world:
                run_rank(job, world)
            torch.cuda.empty_cache()
    return json.loads(result.read_text())


def run_rank(job: Job, world: World) -> None:
    """Times `train.epochs` epochs, and writes their row to the file `job.out`."""
    store = GraphStore(job.store)
    cache_rows, layout = plan_cache(job, world, store)
    with Trainer(job, world, store, cache_rows, layout) as trainer:
        epochs = timed_epochs(trainer, job.settings.train.epochs)
    last = epochs[-1]
    row = spread([epoch.seconds for epoch in epochs])
    row |= {"cache_rows": cache_rows, "cache_hit_rate": last.hits / last.inputs}
    row |= {"link_bytes": last.pcie_bytes, "slow_steps": last.slow_steps}
    if world.rank == 0:
        job.out.write_text(json.dumps(row))
