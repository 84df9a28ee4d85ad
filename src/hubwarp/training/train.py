"""The train stage: epochs, validation, early stopping and the best model."""

import csv
import math
import os
import statistics
import time
from pathlib import Path
from typing import Any

import torch

from hubwarp.config.settings import PHASE_COLUMNS, PHASES
from hubwarp.errors import HubwarpError
from hubwarp.evaluation.inference import Inference
from hubwarp.evaluation.records import (
    CHECKPOINT,
    OWN_MODEL,
    RUN,
    TRAINED_ON,
    Results,
    RunData,
    RunRecord,
)
from hubwarp.files import digest, empty_folder
from hubwarp.fingerprint import fingerprint
from hubwarp.graph.store import GraphStore
from hubwarp.partition.parts import PARTITION
from hubwarp.plugins import Plugin
from hubwarp.progress import log, progress
from hubwarp.runtime.job import Job
from hubwarp.runtime.provenance import provenance
from hubwarp.runtime.world import World
from hubwarp.tasks.metrics import metric_of, score_nodes
from hubwarp.tasks.thresholds import fit_thresholds
from hubwarp.training.checkpoint import Checkpoint, save_whole
from hubwarp.training.probe import plan_training
from hubwarp.training.trainer import Epoch, Trainer

_COLUMNS = (
    *("epoch", "loss", "valid_score", "seconds", "cache_hit_rate", "targets", "link_bytes"),
    *("slow_steps", *PHASE_COLUMNS),
)


def run_rank(job: Job, world: World) -> None:
    began, store = time.perf_counter(), GraphStore(job.store)
    cache_rows, layout = plan_training(job, world, store)
    on_gpu = world.device.type == "cuda"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()  # A probe may have run in this process.
    with Trainer(job, world, store, cache_rows, layout) as trainer:
        # Only now, so that a command which any rank refuses leaves the folder as it was.
        state = Checkpoint(_agree(job, world, store))
        state = world.everyone.first(_open_run(job, state) if world.rank == 0 else state)
        began -= state.seconds
        _fit(job, world, store, trainer, state, began)

    (peak,) = world.max(torch.cuda.max_memory_reserved() + trainer.shard_bytes if on_gpu else 0)
    if world.rank == 0:
        results = Results(
            metric=metric_of(job.settings, store),
            **_totals(state),
            total_seconds=time.perf_counter() - began,
            partition_method=PARTITION.read(job.partition).method,
            cache_rows=cache_rows,
            cache_shared=trainer.shard_bytes > 0,
            captured=trainer.captures,
            peak_gpu_bytes=int(peak) if on_gpu else None,
        )
        save_whole(state.best_model, job.out / "model.pt")
        _write_record(job, world, store, results)
        if state.thresholds:
            log.warning(
                "%s has a rare label, so it is scored by %s, and predicted from the probability "
                "at which its validation F1 is best, not from 0.5. For class weights in place of "
                "that, set train.class_weight to balanced",
                *(store.meta.name, results.metric),
            )


def _agree(job: Job, world: World, store: GraphStore) -> dict[str, str]:
    """What the run is made from, once all ranks are here and their hosts find the same."""
    first, *others = world.everyone.gather(_made_for(job, store) if world.host.rank == 0 else {})
    for rank, other in enumerate(others, 1):
        if differing := [key for key in other if other[key] != first[key]]:
            raise HubwarpError(
                f"host {rank // world.host.size} has other {' and '.join(differing)} than host 0; "
                "give all hosts the same store, partition and version of hubwarp"
            )
    return first


def _made_for(job: Job, store: GraphStore) -> dict[str, str]:
    parts = PARTITION.read(job.partition).model_dump(exclude={"seconds"})
    return {
        "settings": digest([job.settings.changed(), job.seed]),
        "data": digest([store.id, parts]),
        "code": digest([fingerprint(__name__), job.settings.source_hashes()]),
    }


def _open_run(job: Job, state: Checkpoint) -> Checkpoint:
    """Clears the run's folder, but for the epochs of an unfinished run that can go on."""
    if not (job.out / RUN.file_name).exists():
        state = state.resumed(job.out)
    empty_folder(job.out, RUN, keep=CHECKPOINT if state.epoch else None)
    if own := Plugin.named(job.settings.model.name):
        own.copy_to(job.out / OWN_MODEL)
    (job.out / "epochs.csv").write_text(f"{','.join(_COLUMNS)}\n{state.epochs}")
    return state


def _fit(
    job: Job, world: World, store: GraphStore, trainer: Trainer, state: Checkpoint, began: float
) -> None:
    train, leads = job.settings.train, world.rank == 0
    validation = trainer.validation()
    if state.epoch:
        trainer.restore(state.model, state.optimizer)
    with progress(job.out.name, train.epochs, "epochs", quiet=not leads) as advance:
        advance(state.epoch)
        while not _is_done(job, state):
            number = state.epoch = state.epoch + 1
            epoch, valid = trainer.run_epoch(number), None
            if not math.isfinite(epoch.loss):
                raise HubwarpError(
                    f"the loss is {epoch.loss} in epoch {number}; lower train.lr, or set the data "
                    "set's `normalize`"
                )
            state.model, state.optimizer = trainer.state()
            if number % train.eval_every == 0 or number == train.epochs:
                valid = _validate(job, world, store, trainer, validation, state)
            if leads:
                state.seconds = time.perf_counter() - began
                _record_epoch(job.out, state, epoch, valid)
            advance(1)


def _is_done(job: Job, state: Checkpoint) -> bool:
    train = job.settings.train
    validated = state.epoch > 0 and state.epoch % train.eval_every == 0
    if validated and train.patience and state.epoch - state.best_epoch >= train.patience:
        log.info("stopping early: the best score is from epoch %d", state.best_epoch)
        return True
    return state.epoch == train.epochs


def _validate(
    job: Job, world: World, store: GraphStore, trainer: Trainer, on: Inference, state: Checkpoint
) -> float:
    """Returns the score, and keeps the model if that is the best so far."""
    trainer.make_room()
    logits = on.logits(trainer.features, job.out)
    metric = metric_of(job.settings, store)
    valid = world.everyone.first(score_nodes(metric, store, on.nodes, logits))
    if valid > state.best_score:
        state.best_score, state.best_epoch, state.best_model = valid, state.epoch, state.model
        state.thresholds = fit_thresholds(job.settings, store, on.nodes, logits)
    return valid


def _record_epoch(out: Path, state: Checkpoint, epoch: Epoch, valid: float | None) -> None:
    """The checkpoint comes first, so an epoch that is listed is never trained again."""
    hit_rate = epoch.hits / epoch.inputs
    counts = (epoch.targets, epoch.link_bytes, epoch.slow_steps)
    phases = map(epoch.phases.get, PHASES)
    cells = (state.epoch, epoch.loss, valid, epoch.seconds, hit_rate, *counts, *phases)
    row = ",".join("" if cell is None else str(cell) for cell in cells) + "\n"
    state.epochs += row
    state.hits, state.inputs = state.hits + epoch.hits, state.inputs + epoch.inputs
    state.save(out)
    with (out / "epochs.csv").open("a") as file:
        file.write(row)
    scored = "" if valid is None else f", valid {valid:.4f}"
    log.info(
        "epoch %d: loss %.4f%s, hit rate %.3f, %.3f s",
        *(state.epoch, epoch.loss, scored, hit_rate, epoch.seconds),
    )


def _totals(state: Checkpoint) -> dict[str, Any]:
    rows = list(csv.DictReader(state.epochs.splitlines(), _COLUMNS))

    def column(name: str) -> list[float]:
        return [float(row[name]) for row in rows]

    return {
        "valid_score": state.best_score,
        "best_epoch": state.best_epoch,
        "thresholds": state.thresholds,
        "epochs": state.epoch,
        "epoch_seconds": statistics.median(column("seconds")),
        "cache_hit_rate": state.hits / state.inputs,
        "link_bytes": round(statistics.mean(column("link_bytes"))),
    } | {name: statistics.median(column(name)) for name in PHASE_COLUMNS if rows[0][name]}


def _write_record(job: Job, world: World, store: GraphStore, results: Results) -> None:
    record = RunRecord(
        store=store.id,
        store_dir=os.path.relpath(store.folder.resolve(), job.out.resolve()),
        seed=job.seed,
        settings=job.settings.model_dump(mode="json"),
        data=RunData.model_validate(store.meta, from_attributes=True),
        results=results,
        **provenance(world),
        code=fingerprint(__name__),
        own_code=job.settings.source_hashes(),
    )
    TRAINED_ON.write(job.out, store.meta)
    RUN.write(job.out, record)
