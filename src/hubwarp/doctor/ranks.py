"""This check trains on several ranks as a real run does, and compares them with one rank."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hubwarp.config.dataset import Dataset
from hubwarp.config.settings import Settings
from hubwarp.data.stage import import_dataset
from hubwarp.doctor.finding import Finding
from hubwarp.errors import HubwarpError
from hubwarp.inference.chunked import ChunkedInference
from hubwarp.inference.inference import Readout
from hubwarp.partition.stage import partition
from hubwarp.progress import log_to
from hubwarp.runtime.devices import find_obstacle
from hubwarp.runtime.job import Job, parts_needed
from hubwarp.runtime.launch import launch
from hubwarp.runtime.processes import see_the_log
from hubwarp.runtime.watchdog import LIMIT_VARIABLE
from hubwarp.runtime.world import World
from hubwarp.store.store import GraphStore
from hubwarp.training.probe import plan_training
from hubwarp.training.trainer import Trainer


class _Scale(NamedTuple):
    """The sizes of the synthetic graph and of GraphSAGE."""

    nodes: int
    width: int
    hidden: int
    fanouts: list[int]
    batch_size: int


_ON_GPUS = _Scale(500_000, 128, 256, [15, 10, 5], 1024)
_ON_THE_CPU = _Scale(6000, 24, 32, [5, 5], 64)
_TOLERANCE = 1e-4
_SECONDS_TO_STALL = "90"
# An epoch of a comparison is one step, and a GPU has captured all its graphs before the last.
_EPOCHS = 4
# At this learning rate no parameter changes, so the rounding of earlier steps does not grow.
_LEARNING_RATE = 1e-30
_SPEED = "speed"
_CASES = ("own caches", "shared cache", "embeddings", _SPEED)


class _Outcome(NamedTuple):
    """What one rank has found in one case."""

    tensors: dict[str, Tensor]
    about: str
    gpus: int
    shares_cache: bool
    seconds: float


def compare_ranks(ranks: int) -> Iterator[Finding]:
    os.environ.setdefault(LIMIT_VARIABLE, _SECONDS_TO_STALL)
    scale = _ON_THE_CPU if find_obstacle() else _ON_GPUS
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        log_to(folder / "log")
        source = {"format": "synthetic", "nodes": scale.nodes, "features": scale.width}
        import_dataset(Dataset.parse({"name": "check", "source": source}), folder / "store")
        try:
            together = _outcomes(folder, scale, ranks, ranks)
            alone = _outcomes(folder, scale, 1, ranks)
            for case in _CASES:
                judge = _judge_speed if case == _SPEED else _judge
                yield judge(case, together[case], alone[case][0])
        except HubwarpError as error:
            remedy = error.fix
            if remedy in ("", see_the_log()):  # The log is about to be deleted.
                remedy = (
                    "run again with NCCL_DEBUG=INFO, or with fewer GPUs in CUDA_VISIBLE_DEVICES"
                )
            yield Finding("problem", f"{ranks} ranks", error.cause, remedy)
        finally:
            log_to(None)


def _settings(case: str, scale: _Scale, ranks: int, batches: int) -> Settings:
    """In a comparison, a step has the same `batches` of examples on any number of ranks."""
    # A smooth activation keeps a difference in rounding as small as it began.
    model = {"name": "sage", "hidden": scale.hidden, "dropout": 0, "activation": "gelu"}
    sampler: dict[str, Any] = {"fanouts": scale.fanouts, "batch_size": scale.batch_size}
    train: dict[str, Any] = {"ranks": ranks}
    if case != _SPEED:
        sampler = {"fanouts": scale.fanouts, "global_batch_size": batches * scale.batch_size}
        sampler |= {"shuffle": "global", "steps": 1}
        train |= {"precision": "fp32", "lr": _LEARNING_RATE}
    if case == "embeddings":
        model["embedding"] = 16
        train["embedding_penalty"] = 0
    cache = {"size": "20%", "shared": case == "shared cache"}
    return Settings.parse({"model": model, "sampler": sampler, "cache": cache, "train": train})


def _outcomes(folder: Path, scale: _Scale, ranks: int, batches: int) -> dict[str, list[_Outcome]]:
    """Runs all cases in one start of the ranks, and returns each rank's outcome by case."""
    jobs = []
    for case in _CASES:
        settings = _settings(case, scale, ranks, batches)
        parts = folder / f"parts-{parts_needed(settings)}"
        if not parts.exists():
            partition(folder / "store", parts, parts_needed(settings), len(scale.fanouts), "hash")
        out = folder / f"{case} on {ranks}"
        out.mkdir()
        jobs.append(Job(store=folder / "store", partition=parts, out=out, settings=settings))
    launch(__name__, jobs[0].model_copy(update={"following": jobs[1:]}))
    return {
        case: [_Outcome(*torch.load(job.out / f"{n}.pt", weights_only=True)) for n in range(ranks)]
        for case, job in zip(_CASES, jobs, strict=True)
    }


def run_rank(job: Job, world: World) -> None:
    store = GraphStore(job.store)
    torch.backends.cuda.matmul.allow_tf32 = job.settings.train.precision != "fp32"
    cache_rows, layout = plan_training(job, world, store)
    with Trainer(job, world, store, cache_rows, layout) as trainer:
        _, *epochs = map(trainer.run_epoch, range(1, _EPOCHS + 1))
        tensors = _results(job, world, store, trainer) if job.settings.sampler.steps else {}
    where = "the CPU"
    if world.gpus:
        where = f"{world.gpus} GPUs" if world.gpus > 1 else f"{world.gpus} GPU"
    about = f"on {where} over {world.backend}, hit rate {epochs[-1].hits / epochs[-1].inputs:.2f}"
    seconds = min(epoch.seconds for epoch in epochs)
    outcome = _Outcome(tensors, about, world.gpus, trainer.shard_bytes > 0, seconds)
    torch.save(tuple(outcome), job.out / f"{world.rank}.pt")


def _results(job: Job, world: World, store: GraphStore, trainer: Trainer) -> dict[str, Tensor]:
    """Returns the tensors that must not depend on the number of ranks."""
    tensors = {"gradient": trainer.step.gradient.to("cpu", copy=True)}
    if moments := trainer.step.state().get("rows"):
        tensors["embeddings' gradient"] = moments[0]
    nodes = trainer.task.scored_rows("valid")[: 4 * job.settings.model.hidden]
    table_bytes = 4 * store.meta.nodes * job.settings.model.hidden
    # The ranks exchange a layer's output between their GPUs if it fits a chunk, else on the host.
    for chunk_bytes in (table_bytes, table_bytes // 8):
        inference = ChunkedInference(store.csr, Readout(trainer.model), nodes, world, chunk_bytes)
        outputs = inference.run(trainer.features, job.out).outputs
        tensors[f"evaluation in chunks of {chunk_bytes:,} bytes"] = torch.tensor(outputs)
    return tensors


def _judge(case: str, outcomes: list[_Outcome], alone: _Outcome) -> Finding:
    topic = f"{len(outcomes)} ranks, {case}"
    first = outcomes[0]
    worst = 0.0
    for name, expected in alone.tensors.items():
        errors = torch.stack([(each.tensors[name] - expected).norm() for each in outcomes])
        error = (errors.max() / expected.norm()).item()
        if not error <= _TOLERANCE:
            found = f"{first.about}; the {name} differs from one rank's by {error:.1e}"
            remedy = (
                "try NCCL_P2P_DISABLE=1 and no cache.shared; if that helps, have the links checked"
            )
            return Finding("problem", topic, found, remedy)
        worst = max(worst, error)
    found = f"{first.about}; gradients and evaluation are within {worst:.1e} of one rank's"
    if case == "shared cache" and not first.shares_cache:
        remedy = "leave cache.shared off on these GPUs"
        return Finding("note", topic, f"{found}; but the ranks cannot reach each other", remedy)
    return Finding("ok", topic, found)


def _judge_speed(case: str, outcomes: list[_Outcome], alone: _Outcome) -> Finding:
    ranks = len(outcomes)
    topic = f"{ranks} ranks, {case}"
    first = outcomes[0]
    speedup = alone.seconds / first.seconds
    found = (
        f"{first.about}; an epoch on a synthetic graph takes {first.seconds:.3f} s, and on one "
        f"rank {alone.seconds:.3f} s: a speed-up of {speedup:.1f}"
    )
    if 0 < first.gpus < ranks:
        remedy = "ranks that share a GPU take turns, so train on no more ranks than GPUs"
        return Finding("note", topic, found, remedy)
    if first.gpus and speedup < ranks / 2:
        remedy = (
            "see in nvidia-smi whether others use these GPUs, and in nvidia-smi topo -m whether "
            "they share a PCIe link; if they do, try cache.shared or train.storage"
        )
        return Finding("note", topic, found, remedy)
    return Finding("ok", topic, found)
