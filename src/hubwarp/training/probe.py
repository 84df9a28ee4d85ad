"""The probe stage: measure what training needs, and size the cache from what is left."""

from typing import Any

import torch

from hubwarp.config.settings import Settings
from hubwarp.config.sizes import cache_rows, format_bytes
from hubwarp.errors import HubwarpError
from hubwarp.fingerprint import fingerprint
from hubwarp.graph.store import GraphStore
from hubwarp.progress import log
from hubwarp.training.job import PROBE, Job
from hubwarp.training.memory import allowance, peak_during, rows_that_fit
from hubwarp.training.trainer import Trainer
from hubwarp.training.world import World

_STEPS = 8


def run_rank(job: Job, world: World) -> None:
    measured = measure(job, world, GraphStore(job.store))
    if world.rank == 0:
        PROBE.write(job.out, measured | {"code": fingerprint(__name__)})


def measure(job: Job, world: World, store: GraphStore) -> dict[str, Any]:
    """Runs real steps and validation's heaviest chunks with no cache, so every row is staged."""
    trainer = Trainer(job, world, store, cache_rows=0)

    def work() -> None:
        # Twice, so that even an epoch of one step is seen with the optimizer's state in place.
        trainer.run_epoch(1, most_steps=1)
        trainer.run_epoch(2, most_steps=_STEPS)
        if world.rank == 0:
            trainer.validation().rehearse(trainer.features)

    peak = int(world.max(peak_during(work, world.device))[0])
    torch.cuda.empty_cache()
    allowed = int(world.min(allowance(world))[0])
    nodes, row_bytes = len(store.features), store.features[0].nbytes
    rows = rows_that_fit(allowed, peak, row_bytes, nodes)
    log.info(
        "a rank peaks at %s of the %s that it may use, which leaves room for %s of %s rows",
        *(format_bytes(peak), format_bytes(allowed), f"{rows:,}", f"{nodes:,}"),
    )
    return {
        "store": store.id,
        "device": world.device_name,
        "peak_bytes": peak,
        "allowed_bytes": allowed,
        "row_bytes": row_bytes,
        "cache_rows": rows,
    }


def choose_cache_rows(settings: Settings, probed: dict[str, Any], allowed: int, nodes: int) -> int:
    """The rows that each rank caches, given a probe and the bytes that a rank may use now."""
    if settings.cache.policy == "none":
        return 0
    peak, row_bytes = probed["peak_bytes"], probed["row_bytes"]
    fitting = rows_that_fit(allowed, peak, row_bytes, nodes)
    asked = cache_rows(settings.cache.size, nodes, row_bytes)
    if asked is None:
        return min(probed["cache_rows"], fitting)
    if asked * row_bytes > max(0, allowed - peak):
        raise HubwarpError(
            f"cache.size {settings.cache.size} is {asked:,} rows in "
            f"{format_bytes(asked * row_bytes)}, but a step takes {format_bytes(peak)} of the "
            f"{format_bytes(allowed)} that a rank may use, which leaves room for {fitting:,}; "
            "lower cache.size, set it to auto, or raise train.memory_limit if that is set"
        )
    return asked
