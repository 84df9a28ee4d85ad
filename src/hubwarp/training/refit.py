"""A refit trains a finished run's setting anew, on a store in which nothing is held out."""

import math
import os

from hubwarp.cache.storage import write_scales
from hubwarp.errors import DIVERGED, HubwarpError
from hubwarp.folders import new_folder
from hubwarp.progress import log
from hubwarp.result_versions import made_by
from hubwarp.runs.origin import made_for
from hubwarp.runs.records import RUN, SCALES, TRAINED_ON, RunRecord
from hubwarp.runtime.job import Job
from hubwarp.runtime.provenance import provenance
from hubwarp.runtime.world import World
from hubwarp.store.store import GraphStore
from hubwarp.training.checkpoint import save_whole
from hubwarp.training.probe import plan_training
from hubwarp.training.trainer import Trainer
from hubwarp.training.warm_start import load_weights


def run_rank(job: Job, world: World) -> None:
    """Trains up to the best epoch of the run whose folder holds `job.out`.

    Nothing is left to validate on, so the refit keeps that run's results and thresholds.
    """
    scored = RUN.read(job.out.parent)
    store = GraphStore(job.store)
    with Trainer(job, world, store, *plan_training(job, world, store)) as trainer:
        if earlier_run := job.settings.train.earlier_run:
            load_weights(trainer.model, earlier_run, job.settings, store)
        for number in range(1, scored.results.best_epoch + 1):
            epoch = trainer.run_epoch(number)
            if not math.isfinite(epoch.loss):
                raise HubwarpError(f"the refit's loss is {epoch.loss} in epoch {number}", DIVERGED)
            log.info("epoch %d: loss %.4f, %.3f s", number, epoch.loss, epoch.seconds)
        weights = trainer.model_state()
    if world.rank > 0:
        return
    own = {
        "store": store.id,
        "store_dir": os.path.relpath(store.folder.resolve(), job.out.resolve()),
        "made_for": made_for(job),
        **provenance(world),
        **made_by("train"),
    }
    with new_folder(job.out, RUN) as folder:
        save_whole(weights, folder / "model.pt")
        if trainer.quantizer:
            write_scales(folder / SCALES, trainer.quantizer.scales)
        TRAINED_ON.write(folder, store.meta)
        RUN.write(folder, RunRecord.model_validate(dict(scored) | own))
