"""The train stage: epochs, validation, early stopping and the best model."""

import csv
import math
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hubwarp.errors import HubwarpError
from hubwarp.files import empty_folder, new_file
from hubwarp.fingerprint import fingerprint
from hubwarp.graph.store import GraphStore
from hubwarp.loading.stopwatch import PHASES
from hubwarp.partition.parts import PARTITION
from hubwarp.progress import log, progress
from hubwarp.training.inference import Inference
from hubwarp.training.job import RUN, Job
from hubwarp.training.metrics import metric_of, score
from hubwarp.training.probe import plan_training
from hubwarp.training.provenance import provenance
from hubwarp.training.trainer import Epoch, Trainer
from hubwarp.training.world import World

_COLUMNS = (
    *("epoch", "loss", "valid_score", "seconds", "cache_hit_rate", "targets", "link_bytes"),
    *("slow_steps", *(f"{phase}_seconds" for phase in PHASES)),
)


def run_rank(job: Job, world: World) -> None:
    began, store = time.perf_counter(), GraphStore(job.store)
    cache_rows, layout = plan_training(job, world, store)
    on_gpu = world.device.type == "cuda"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()  # A probe may have run in this process.
    with Trainer(job, world, store, cache_rows, layout) as trainer:
        epochs, best_score, best_epoch = _fit(job, world, store, trainer)

    (reserved,) = world.max(torch.cuda.max_memory_reserved() if on_gpu else 0)
    results = {
        "metric": metric_of(job.settings, store),
        "valid_score": best_score,
        "best_epoch": best_epoch,
        "epochs": len(epochs),
        "epoch_seconds": statistics.median(epoch.seconds for epoch in epochs),
        "total_seconds": time.perf_counter() - began,
        "partition_method": PARTITION.read(job.partition)["method"],
        "cache_rows": cache_rows,
        "cache_hit_rate": sum(e.hits for e in epochs) / sum(e.inputs for e in epochs),
        "link_bytes": round(statistics.mean(epoch.link_bytes for epoch in epochs)),
        "peak_gpu_bytes": int(reserved) if on_gpu else None,
    }
    for phase in epochs[0].phases:
        results[f"{phase}_seconds"] = statistics.median(epoch.phases[phase] for epoch in epochs)
    if world.rank == 0:
        _write_record(job, world, store, results)


def _fit(
    job: Job, world: World, store: GraphStore, trainer: Trainer
) -> tuple[list[Epoch], float, int]:
    """Returns the epochs, and the best validation score with its epoch."""
    train, leads = job.settings.train, world.rank == 0
    validation = trainer.validation() if leads else None
    if leads:
        empty_folder(job.out, RUN)
        _append(job.out, _COLUMNS)

    epochs: list[Epoch] = []
    best_score, best_epoch = -math.inf, 0
    with progress(job.out.name, train.epochs, "epochs", quiet=not leads) as advance:
        for number in range(1, train.epochs + 1):
            epochs.append(epoch := trainer.run_epoch(number))
            if not math.isfinite(epoch.loss):
                raise HubwarpError(
                    f"the loss is {epoch.loss} in epoch {number}; lower train.lr, or set the data "
                    "set's `normalize`"
                )
            valid = None
            if number % train.eval_every == 0 or number == train.epochs:
                own = _validate(job, store, trainer, validation) if validation else 0
                (valid,) = world.sum(own)
                if valid > best_score:
                    best_score, best_epoch = valid, number
                    if leads:
                        _save_model(trainer, job.out)
            if leads:
                _report(job.out, number, epoch, valid)
            advance(1)
            if valid is not None and train.patience and number - best_epoch >= train.patience:
                log.info("stopping early: the best score is from epoch %d", best_epoch)
                break
    return epochs, best_score, best_epoch


def _validate(job: Job, store: GraphStore, trainer: Trainer, validation: Inference) -> float:
    trainer.make_room()
    logits = np.concatenate([each for _, each in validation.logits(trainer.features, job.out)])
    return score(metric_of(job.settings, store), store.labels[validation.nodes], logits)


def _save_model(trainer: Trainer, out: Path) -> None:
    with new_file(out / "model.pt") as draft, draft.open("wb") as file:
        torch.save({name: value.cpu() for name, value in trainer.model.state_dict().items()}, file)


def _append(out: Path, row: tuple[Any, ...]) -> None:
    with (out / "epochs.csv").open("a", newline="") as file:
        csv.writer(file, lineterminator="\n").writerow(row)


def _report(out: Path, number: int, epoch: Epoch, valid: float | None) -> None:
    hit_rate = epoch.hits / epoch.inputs
    counts = (epoch.targets, epoch.link_bytes, epoch.slow_steps)
    phases = map(epoch.phases.get, PHASES)
    _append(out, (number, epoch.loss, valid, epoch.seconds, hit_rate, *counts, *phases))
    scored = "" if valid is None else f", valid {valid:.4f}"
    log.info(
        "epoch %d: loss %.4f%s, hit rate %.3f, %.3f s",
        *(number, epoch.loss, scored, hit_rate, epoch.seconds),
    )


def _write_record(job: Job, world: World, store: GraphStore, results: dict[str, Any]) -> None:
    record = {
        "store": store.id,
        "seed": job.seed,
        "settings": job.settings.model_dump(mode="json"),
        "data": {key: store.meta[key] for key in ("name", "synthetic", "nodes", "edges", "hashes")},
        "results": results,
        **provenance(world),
        "code": fingerprint(__name__),
    }
    RUN.write(job.out, record)
