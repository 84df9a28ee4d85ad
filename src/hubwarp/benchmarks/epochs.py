"""This benchmark times the train stage's whole epochs beside its baselines', by the wall clock."""

import math
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from hubwarp.benchmarks.cases import Rows
from hubwarp.benchmarks.jobs import jobs_of, plan_cache
from hubwarp.benchmarks.measure import spread
from hubwarp.benchmarks.own_loop import OwnLoop, has_own_loop
from hubwarp.benchmarks.peer_training import (
    PygLinkTraining,
    PygTraining,
    StaticTraining,
    has_baselines,
)
from hubwarp.config.benchmark import Benchmark
from hubwarp.errors import HubwarpError
from hubwarp.runtime.job import Job
from hubwarp.runtime.world import World, join
from hubwarp.store.store import GraphStore
from hubwarp.training.trainer import Epoch, Trainer

_TURNS = 2
_SECONDS_EACH = 1.5
_PCIE_COPY_BYTES = 256 * 2**20


def compare_epochs(store: GraphStore, benchmark: Benchmark, device: str) -> Rows:
    if store.meta.examples.multilabel:
        raise HubwarpError(f"the baselines take one label a node; leave {store.meta.name} out")
    for case, job in jobs_of(store, benchmark):
        case |= {"model": job.settings.model.name, "precision": job.settings.train.precision}
        with join(job.settings, distributed=False) as world:
            yield from (case | row for row in _compare(job, world, store, benchmark.repeats))


def _compare(job: Job, world: World, store: GraphStore, repeats: int) -> list[dict[str, Any]]:
    settings = job.settings
    device = world.device
    cache_rows, layout = plan_cache(job, world, store)
    epochs: list[Epoch] = []
    with Trainer(job, world, store, cache_rows, layout) as trainer:

        def ours() -> float:
            epochs.append(trainer.run_epoch(len(epochs) + 1))
            return epochs[-1].loss

        methods: dict[str, Callable[[], float]] = {"hubwarp": ours}
        sampling = settings.model.model_copy(update={"preaggregate": False})
        plain = settings.model_copy(update={"model": sampling})
        if has_baselines(settings.model):
            by_pyg = PygLinkTraining if store.meta.examples.are_pairs else PygTraining
            methods["PyG"] = by_pyg(store, plain, device, cache_rows).run_epoch
        is_mean_sage = (settings.model.name, settings.model.aggr) == ("sage", "mean")
        if (
            is_mean_sage
            and not store.meta.examples.are_pairs
            and "PyG" in methods
            and device.type == "cuda"
            and cache_rows == len(store.features)
        ):
            methods["static PyTorch"] = StaticTraining(store, plain, device).run_epoch
            if settings.model.preaggregate:
                peer = StaticTraining(store, settings, device)
                methods["static PyTorch, preaggregated"] = peer.run_epoch
        if has_own_loop(store, settings):
            loop = partial(OwnLoop, store, settings, device, cache_rows)
            methods["own loop"] = loop(captured=False).run_epoch
            if device.type == "cuda":
                methods["own loop, captured"] = loop(captured=True).run_epoch
        rows = time_epochs(methods, repeats)

    rows[0]["cache_hit_rate"] = sum(e.hits for e in epochs) / sum(e.inputs for e in epochs)
    rows[0]["captured"] = trainer.captures
    rows[0]["slow_steps"] = sum(epoch.slow_steps for epoch in epochs)
    if device.type == "cuda":
        missed = statistics.mean(epoch.pcie_bytes for epoch in epochs)
        rate = _pcie_rate(device)
        link = {"link_bytes": missed, "link_gb_per_s": rate / 1e9, "link_seconds": missed / rate}
        rows[0] |= link
    return [{"cache_rows": cache_rows} | row for row in rows]


def time_epochs(methods: dict[str, Callable[[], float]], repeats: int) -> list[dict[str, Any]]:
    """Times methods that each train an epoch and return its loss, which must fall.

    A method's first epoch is not timed. The methods take turns, so that a drift in the machine's
    speed falls on all of them.
    """
    losses = {name: [method()] for name, method in methods.items()}
    seconds: dict[str, list[float]] = {name: [] for name in methods}
    for turn in range(1, _TURNS + 1):
        for name, taken in seconds.items():
            deadline = time.perf_counter() + _SECONDS_EACH / _TURNS
            while (
                len(taken) < math.ceil(repeats * turn / _TURNS) and time.perf_counter() < deadline
            ):
                began = time.perf_counter()
                losses[name].append(methods[name]())
                taken.append(time.perf_counter() - began)
    rows = []
    for name, taken in seconds.items():
        first, *_, last = losses[name]
        if not last < first:  # NaN fails too.
            raise HubwarpError(
                f"{name} does not learn, so its time means nothing: its loss goes from {first:.3g} "
                f"to {last:.3g}; change train.lr, or raise repeats"
            )
        rows.append({"method": name} | spread(taken) | {"first_loss": first, "last_loss": last})
    return rows


def _pcie_rate(device: torch.device) -> float:
    """Returns the bytes a second of the fastest of several large copies from pinned memory."""
    host = torch.ones(_PCIE_COPY_BYTES, dtype=torch.uint8, pin_memory=True)
    on_gpu = host.to(device)
    fastest = math.inf
    for _ in range(8):
        began = time.perf_counter()
        on_gpu.copy_(host)
        fastest = min(fastest, time.perf_counter() - began)
    return _PCIE_COPY_BYTES / fastest
