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
from hubwarp.partition.parts import PARTITION
from hubwarp.progress import log, progress
from hubwarp.training.inference import Inference
from hubwarp.training.job import PROBE, RUN, Job
from hubwarp.training.memory import allowance
from hubwarp.training.metrics import metric_of, score
from hubwarp.training.probe import choose_cache_rows, measure
from hubwarp.training.provenance import provenance
from hubwarp.training.trainer import Epoch, Trainer
from hubwarp.training.world import World

_COLUMNS = ("epoch", "loss", "valid_score", "seconds", "cache_hit_rate", "targets")


def run_rank(job: Job, world: World) -> None:
    began, train, leads = time.perf_counter(), job.settings.train, world.rank == 0
    store = GraphStore(job.store)
    cache_rows = _size_cache(job, world, store)
    trainer = Trainer(job, world, store, cache_rows)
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

    on_gpu = world.device.type == "cuda"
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
        "peak_gpu_bytes": int(reserved) if on_gpu else None,
    }
    if leads:
        _write_record(job, world, store, results)


def _size_cache(job: Job, world: World, store: GraphStore) -> int:
    probed = PROBE.read(job.probe) if job.probe else {}
    if world.max((probed.get("store"), probed.get("device")) != (store.id, world.device_name))[0]:
        log.info("no probe was made of this store on this device, so one is made now")
        probed = measure(job, world, store)
        torch.cuda.empty_cache()
    allowed = int(world.min(allowance(world))[0])
    rows = choose_cache_rows(job.settings, probed, allowed, len(store.features))
    log.info("each rank caches %s of %s rows", f"{rows:,}", f"{len(store.features):,}")
    return rows


def _validate(job: Job, store: GraphStore, trainer: Trainer, validation: Inference) -> float:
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
    _append(out, (number, epoch.loss, valid, epoch.seconds, hit_rate, epoch.targets))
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
