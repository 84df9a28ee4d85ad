"""This check compares the gradient of several ranks, sharing a cache or not, with one rank's."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import torch

from hubwarp.config.settings import Settings
from hubwarp.config.sources import Dataset
from hubwarp.data.stage import import_dataset
from hubwarp.doctor.finding import Finding
from hubwarp.errors import HubwarpError
from hubwarp.partition.stage import partition
from hubwarp.progress import log_to
from hubwarp.runtime.job import Job
from hubwarp.runtime.launch import launch
from hubwarp.runtime.memory import allowance
from hubwarp.runtime.processes import see_the_log
from hubwarp.runtime.world import World
from hubwarp.store.store import GraphStore
from hubwarp.training.probe import plan_layout
from hubwarp.training.trainer import Trainer

_NODES = 3000
_WIDTH = 24
_CACHED_ROWS = 300
_TOLERANCE = 1e-5
# A GPU replays the later steps from a capture. At this learning rate no parameter changes.
_STEPS = 4
_LEARNING_RATE = 1e-30


def compare_ranks(ranks: int) -> Iterator[Finding]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        log_to(folder / "log")
        source = {"format": "synthetic", "nodes": _NODES, "features": _WIDTH}
        import_dataset(Dataset.parse({"name": "check", "source": source}), folder / "store")
        try:
            together = {shared: _steps(folder, ranks, shared=shared) for shared in (False, True)}
            ((expected, *_),) = _steps(folder, 1, shared=False)
            for shared, saved in together.items():
                yield _judge(saved, expected, shared=shared)
        except HubwarpError as error:
            remedy = error.fix
            if remedy in ("", see_the_log()):  # The log is about to be deleted.
                remedy = (
                    "run again with NCCL_DEBUG=INFO, or with fewer GPUs in CUDA_VISIBLE_DEVICES"
                )
            yield Finding("problem", f"{ranks} ranks", error.cause, remedy)
        finally:
            log_to(None)


def _steps(folder: Path, ranks: int, *, shared: bool) -> list[tuple[torch.Tensor, str, bool]]:
    """Trains on batches of all the training nodes, and returns what each rank saved."""
    settings = {
        "model": {"name": "sage", "dropout": 0},
        "sampler": {"fanouts": [5, 5], "global_batch_size": _NODES},
        "cache": {"shared": shared},
        "train": {"ranks": ranks, "precision": "fp32", "lr": _LEARNING_RATE},
    }
    places = {"store": folder / "store", "partition": folder / "parts", "out": folder}
    partition(places["store"], places["partition"], ranks, 2, "auto")
    launch(__name__, Job.parse(places | {"settings": Settings.parse(settings)}))
    return [torch.load(folder / f"{rank}.pt", weights_only=True) for rank in range(ranks)]


def run_rank(job: Job, world: World) -> None:
    store = GraphStore(job.store)
    layout = plan_layout(job, world, store, 4 * _WIDTH, int(world.min(allowance(world))[0]))
    with Trainer(job, world, store, _CACHED_ROWS, layout) as trainer:
        *_, last = map(trainer.run_epoch, range(1, _STEPS + 1))
        gradient = trainer.step.gradient.to("cpu", copy=True)
    where = "the CPU"
    if world.gpus:
        where = f"{world.gpus} GPUs" if world.gpus > 1 else f"{world.gpus} GPU"
    about = f"on {where} over {world.backend}, hit rate {last.hits / last.inputs:.2f}"
    torch.save((gradient, about, trainer.shard_bytes > 0), job.out / f"{world.rank}.pt")


def _judge(
    saved: list[tuple[torch.Tensor, str, bool]], expected: torch.Tensor, *, shared: bool
) -> Finding:
    topic = f"{len(saved)} ranks, {'shared cache' if shared else 'own caches'}"
    errors = torch.stack([(gradient - expected).norm() for gradient, *_ in saved])
    error = (errors.max() / expected.norm()).item()
    found = f"{saved[0][1]}; the gradient differs from one rank's by {error:.1e}"
    if not error <= _TOLERANCE:
        remedy = "try NCCL_P2P_DISABLE=1 and no cache.shared; if that helps, have the links checked"
        return Finding("problem", topic, found, remedy)
    if shared and not saved[0][2]:
        remedy = "leave cache.shared off on these GPUs"
        return Finding("note", topic, f"{found}; but the ranks cannot reach each other", remedy)
    return Finding("ok", topic, found)
