"""The train stage runs the epochs, validates, stops early and keeps the best model."""

import csv
import math
import os
import statistics
import time
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch

from hubwarp.cache.storage import write_scales
from hubwarp.config.settings import PHASE_COLUMNS
from hubwarp.errors import DIVERGED, HubwarpError
from hubwarp.files import new_file
from hubwarp.folders import empty_folder
from hubwarp.inference.inference import Inference
from hubwarp.installed import installed_code
from hubwarp.partition.parts import PARTITION
from hubwarp.plugins import Plugin
from hubwarp.progress import log
from hubwarp.result_versions import made_by
from hubwarp.runs.lineage import write_inherited
from hubwarp.runs.origin import made_for
from hubwarp.runs.records import (
    CHECKPOINT,
    OWN_MODEL,
    RUN,
    SCALES,
    TRAINED_ON,
    Results,
    RunData,
    RunRecord,
)
from hubwarp.runtime.job import Job
from hubwarp.runtime.provenance import provenance
from hubwarp.runtime.world import World
from hubwarp.store.store import GraphStore
from hubwarp.training.checkpoint import Checkpoint, EpochRow, save_whole
from hubwarp.training.inherited import inherited_examples
from hubwarp.training.misses import StepTimer
from hubwarp.training.probe import plan_training
from hubwarp.training.race import Race
from hubwarp.training.trainer import Epoch, Trainer
from hubwarp.training.warm_start import load_weights
from hubwarp.training.watching import Watcher


def run_rank(job: Job, world: World) -> None:
    began = time.perf_counter()
    store = GraphStore(job.store)
    cache_rows, layout = plan_training(job, world, store)
    on_gpu = world.device.type == "cuda"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()  # A probe may have run in this process.
    with Trainer(job, world, store, cache_rows, layout) as trainer:
        trainer.task.check_held_out()
        trainer.evaluator.check_disk(trainer.task, job.out)
        race = Race.against(job.rivals, trainer.task.metric, job.settings.train.epochs)
        state = Checkpoint(_agree(job, world), **made_by("train"))
        if earlier_run := job.settings.train.earlier_run:
            load_weights(trainer.model, earlier_run, job.settings, store)
        # The folder is touched only now, so a command that any rank refuses leaves it as it was.
        state = world.everyone.first(_open_run(job, store, state) if world.rank == 0 else state)
        began -= state.seconds
        _fit(job, world, trainer, state, race, began)

    (peak,) = world.max(torch.cuda.max_memory_reserved() + trainer.shard_bytes if on_gpu else 0)
    if world.rank == 0:
        events = store.meta.events
        results = Results(
            metric=trainer.task.metric.name,
            evaluation="sampled" if trainer.evaluator.samples else "exact",
            history=job.settings.evaluate.history if events and events.timed else None,
            **_totals(state),
            outpaced_by=race.rival if race and _is_outpaced(job, state, race) else None,
            total_seconds=time.perf_counter() - began,
            partition_method=PARTITION.read(job.partition).method,
            cache_rows=cache_rows,
            cache_shared=trainer.shard_bytes > 0,
            captured=trainer.step.captures,
            peak_gpu_bytes=int(peak) if on_gpu else None,
        )
        save_whole(state.best_model, job.out / "model.pt")
        if trainer.quantizer:
            with new_file(job.out / SCALES) as draft:
                write_scales(draft, trainer.quantizer.scales)
        _write_record(job, world, store, results, state)
        if store.meta.weighted and not job.settings.model.reads_weights:
            log.warning(
                "the edges of %s have weights, which %s ignores; gcn and lightgcn read them",
                *(store.meta.name, job.settings.model.name),
            )
        if state.thresholds:
            log.warning(
                "%s is scored by %s, and a probability of 0.5 separates its labels badly, so "
                "they are predicted from the one that validates best. For class weights in "
                "place of that, set train.class_weight to balanced",
                *(store.meta.name, results.metric),
            )


def _agree(job: Job, world: World) -> dict[str, str]:
    """Returns the hashes of the run's inputs, after checking that all hosts find the same."""
    own = made_for(job) | {"code": installed_code()} if world.host.rank == 0 else {}
    first, *others = world.everyone.gather(own)
    for rank, other in enumerate(others, 1):
        if differing := [key for key in other if other[key] != first[key]]:
            raise HubwarpError(
                f"host {rank // world.host.size} has other {' and '.join(differing)} than host 0; "
                "give all hosts the same store, partition and version of hubwarp"
            )
    del first["code"]
    return first


def _open_run(job: Job, store: GraphStore, state: Checkpoint) -> Checkpoint:
    """Clears the run's folder, except for a resumable checkpoint, and returns the first state."""
    earlier_run = job.settings.train.earlier_run
    inherited = inherited_examples(earlier_run, store) if earlier_run else None
    if not (job.out / RUN.file_name).exists():
        state = state.resumed(job.out, job, store.meta)
    kept_file = CHECKPOINT if state.epoch else None
    if job.resume_from and not state.epoch:
        state = state.resumed(job.resume_from, job, store.meta)
    empty_folder(job.out, RUN, keep=kept_file)
    if state.epoch and not kept_file:
        state.save(job.out)
    if own := Plugin.named(job.settings.model.name):
        own.copy_to(job.out / OWN_MODEL)
    if inherited:
        write_inherited(job.out, *inherited)
    _write_rows(job.out, state)
    return state


def _fit(
    job: Job, world: World, trainer: Trainer, state: Checkpoint, race: Race | None, began: float
) -> None:
    train = job.settings.train
    leads = world.rank == 0
    validation = trainer.validation()
    saved_at = time.perf_counter()
    if state.epoch:
        trainer.model.load_state_dict(state.model)
        trainer.step.restore(state.optimizer)
    watching = Watcher(job.out, train, trainer.task.metric.name, state.history) if leads else None
    timed_epoch = state.epoch + 2  # A process's first epoch also captures the step.
    with watching or nullcontext():
        while not (_is_done(job, state) or _is_outpaced(job, state, race)):
            state.epoch += 1
            number = state.epoch
            is_timed = number == timed_epoch and leads and world.device.type == "cuda"
            timer = StepTimer() if is_timed else None
            epoch = trainer.run_epoch(number, timer=timer)
            if timer and (line := trainer.advice_on_misses(epoch, timer)):
                log.warning("%s", line)
            valid = None
            if not math.isfinite(epoch.loss):
                raise HubwarpError(f"the loss is {epoch.loss} in epoch {number}", DIVERGED)
            if number % train.eval_every == 0:
                valid = _validate(trainer, validation, state)
            _add_epoch(state, epoch, valid)
            if watching:
                is_due = time.perf_counter() - saved_at >= train.checkpoint_seconds
                if is_due or _is_done(job, state) or _is_outpaced(job, state, race):
                    state.model = trainer.model_state()
                    state.optimizer = trainer.step.state()
                    state.seconds = time.perf_counter() - began
                    state.save(job.out)
                    saved_at = time.perf_counter()
                _report(job.out, state.history[-1])
                watching.add(state.history[-1])
    if race and _is_outpaced(job, state, race):
        log.info("stopping early: too slow to reach the %.4f of %s", race.score, race.rival)
    elif state.epoch < train.epochs:
        log.info("stopping early: the best score is from epoch %d", state.best_epoch)
    # This validation follows the last checkpoint, since a longer run would not validate this epoch.
    if state.history[-1].valid_score is None:
        valid = _validate(trainer, validation, state)
        state.history[-1] = state.history[-1]._replace(valid_score=valid)
        log.info("after the last epoch: valid %.4f", valid)
        if leads:
            _write_rows(job.out, state)


def _validate(trainer: Trainer, validation: Inference, state: Checkpoint) -> float:
    """Returns the validation score, and keeps the model if the score is the best so far."""
    began = time.perf_counter()
    score, reduced_outputs = trainer.validate(validation)
    state.validation_seconds.append(time.perf_counter() - began)
    if trainer.task.metric.improves(score, state.best_score):
        state.best_score = score
        state.best_epoch = state.epoch
        state.best_model = trainer.model_state()
        state.thresholds = trainer.task.fit_thresholds(reduced_outputs)
    return score


def _is_done(job: Job, state: Checkpoint) -> bool:
    train = job.settings.train
    validated = state.epoch > 0 and state.epoch % train.eval_every == 0
    if validated and train.patience and state.epoch - state.best_epoch >= train.patience:
        return True
    return state.epoch == train.epochs


def _is_outpaced(job: Job, state: Checkpoint, race: Race | None) -> bool:
    """Tells whether the race ends a run that would otherwise go on."""
    if race is None or _is_done(job, state):
        return False
    return race.is_lost([row.valid_score for row in state.history])


def _add_epoch(state: Checkpoint, epoch: Epoch, valid: float | None) -> None:
    row = EpochRow(
        epoch=state.epoch,
        loss=epoch.loss,
        valid_score=valid,
        seconds=epoch.seconds,
        cache_hit_rate=epoch.hits / epoch.inputs,
        targets=epoch.targets,
        link_bytes=epoch.pcie_bytes,
        slow_steps=epoch.slow_steps,
        **{f"{phase}_seconds": seconds for phase, seconds in epoch.phases.items()},
    )
    state.history.append(row)
    state.hits += epoch.hits
    state.inputs += epoch.inputs


def _report(out: Path, row: EpochRow) -> None:
    with (out / "epochs.csv").open("a", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(row)
    scored = "" if row.valid_score is None else f", valid {row.valid_score:.4f}"
    summary = f"loss {row.loss:.4f}{scored}, hit rate {row.cache_hit_rate:.3f}"
    log.info("epoch %d: %s, %.3f s", row.epoch, summary, row.seconds)


def _write_rows(out: Path, state: Checkpoint) -> None:
    with new_file(out / "epochs.csv") as draft, draft.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([EpochRow._fields, *state.history])


def _totals(state: Checkpoint) -> dict[str, Any]:
    rows = state.history
    timed = [name for name in PHASE_COLUMNS if getattr(rows[0], name) is not None]
    return {
        "valid_score": state.best_score,
        "best_epoch": state.best_epoch,
        "thresholds": state.thresholds,
        "epochs": state.epoch,
        "epoch_seconds": statistics.median(row.seconds for row in rows),
        "validation_seconds": statistics.median(state.validation_seconds),
        "cache_hit_rate": state.hits / state.inputs,
        "link_bytes": round(statistics.mean(row.link_bytes for row in rows)),
    } | {name: statistics.median(getattr(row, name) for row in rows) for name in timed}


def _write_record(
    job: Job, world: World, store: GraphStore, results: Results, state: Checkpoint
) -> None:
    record = RunRecord(
        store=store.id,
        store_dir=os.path.relpath(store.folder.resolve(), job.out.resolve()),
        seed=job.seed,
        settings=job.settings.model_dump(mode="json"),
        data=RunData.model_validate(dict(store.meta) | {"fold": store.meta.examples.fold}),
        results=results,
        **provenance(world),
        code=state.code,
        result_versions=state.result_versions,
        # `source_hashes` fails if a source file has changed during the run.
        own_code=job.settings.source_hashes(),
        made_for=state.made_for,
    )
    TRAINED_ON.write(job.out, store.meta)
    RUN.write(job.out, record)
