"""This benchmark times the train stage's whole epochs beside its baselines', by the wall clock."""

import math
import statistics
import time
from collections.abc import Callable, Mapping
from functools import partial

import torch

from hubwarp.benchmarks.cases import Case, plan_cache
from hubwarp.benchmarks.measure import Row, Rows, cpu_seconds, spread, timed
from hubwarp.benchmarks.neighbor_loop import NeighborLoop
from hubwarp.benchmarks.outside import outside_peers
from hubwarp.benchmarks.own_loop import OwnLoop, has_own_loop
from hubwarp.benchmarks.peer_base import has_baselines
from hubwarp.benchmarks.peer_events import (
    PygEventTraining,
    StaticEventTraining,
    has_event_baselines,
)
from hubwarp.benchmarks.peer_full_batch import PygFullBatchTraining
from hubwarp.benchmarks.peer_static import StaticTraining
from hubwarp.benchmarks.peer_training import PygLinkTraining, PygTraining
from hubwarp.benchmarks.peer_typed import PygTypedTraining, has_typed_baseline
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.runtime.world import join
from hubwarp.store.store import GraphStore
from hubwarp.training.trainer import Epoch, Trainer

_TURNS = 2
_SECONDS_EACH = 1.5
_PCIE_COPY_BYTES = 256 * 2**20

EpochMethod = Callable[[], float | None]
"""A function that runs an epoch and returns its loss, or None if it only loads the batches."""


def compare_epochs(case: Case) -> Rows:
    store, settings = case.store, case.settings
    if store.meta.examples.multilabel:
        raise HubwarpError(f"the baselines take one label a node; leave {store.meta.name} out")
    job = case.job()
    epochs: list[Epoch] = []
    with join(settings, distributed=False) as world:
        cache_rows, layout = plan_cache(job, world, store)
        with Trainer(job, world, store, cache_rows, layout) as trainer:

            def ours() -> float:
                epochs.append(trainer.run_epoch(len(epochs) + 1))
                return epochs[-1].loss

            baselines = _baselines(store, settings, world.device, cache_rows)
            is_plain = not store.meta.events and has_own_loop(store, settings)
            with outside_peers(case.benchmark.peers if is_plain else {}) as peers:
                baselines |= {name: each.training(store, settings) for name, each in peers.items()}
                rows = time_epochs({"hubwarp": ours} | baselines, case.benchmark.repeats)
        for row in rows:
            if peer := peers.get(row["method"]):
                row["peer_version"] = peer.version
        own = rows[0]
        own["cache_hit_rate"] = sum(e.hits for e in epochs) / sum(e.inputs for e in epochs)
        own["captured"] = trainer.step.captures
        own["slow_steps"] = sum(epoch.slow_steps for epoch in epochs)
        if world.device.type == "cuda":
            missed = statistics.mean(epoch.pcie_bytes for epoch in epochs)
            rate = _pcie_rate(world.device)
            own.update(link_bytes=missed, link_gb_per_s=rate / 1e9, link_seconds=missed / rate)
    leading = {"model": settings.model.name, "precision": settings.train.precision}
    yield from (leading | {"cache_rows": cache_rows} | row for row in rows)


def _baselines(
    store: GraphStore, settings: Settings, device: torch.device, cache_rows: int
) -> dict[str, EpochMethod]:
    """Returns the function that runs an epoch, for each baseline that can run the settings."""
    model = settings.model
    if settings.full_batch and model.name in ("gcn", "sage"):
        has_peer = has_baselines(model) and not store.meta.events
        return {"PyG": PygFullBatchTraining(store, settings, device).run_epoch} if has_peer else {}
    if has_typed_baseline(store, settings):
        return {"PyG": PygTypedTraining(store, settings, device, cache_rows).run_epoch}
    on_gpu = device.type == "cuda"
    on_links = store.meta.examples.are_pairs
    found: dict[str, PygTraining | StaticTraining] = {}
    events = store.meta.events
    if has_baselines(model) and (not events or has_event_baselines(store, settings)):
        sampling = model.model_copy(update={"preaggregate": False})
        plain = settings.model_copy(update={"model": sampling})
        by_pyg = PygLinkTraining if on_links else PygTraining
        found["PyG"] = (PygEventTraining if events else by_pyg)(store, plain, device, cache_rows)
        is_mean_sage = (model.name, model.aggr) == ("sage", "mean")
        if is_mean_sage and on_gpu and cache_rows == len(store.features) and not on_links:
            static = StaticEventTraining if events else StaticTraining
            found["static PyTorch"] = static(store, plain, device)
            if model.preaggregate:
                found["static PyTorch, preaggregated"] = StaticTraining(store, settings, device)
    methods: dict[str, EpochMethod] = {name: each.run_epoch for name, each in found.items()}
    if not events and has_own_loop(store, settings):
        loop = partial(OwnLoop, store, settings, device, cache_rows)
        methods["own loop"] = loop(captured=False).run_epoch
        if on_gpu:
            methods["own loop, captured"] = loop(captured=True).run_epoch
        neighbors = NeighborLoop(store, settings, device, cache_rows)
        methods["NeighborLoader"] = neighbors.run_epoch
        methods["NeighborLoader alone"] = neighbors.load_epoch
    return methods


def time_epochs(methods: Mapping[str, EpochMethod], repeats: int) -> list[Row]:
    """Times each method's epochs. The loss of a method that trains must fall.

    A method's first epoch is not timed. The methods take turns, so that a drift in the machine's
    speed falls on all of them.
    """
    losses = {name: [method()] for name, method in methods.items()}
    seconds: dict[str, list[float]] = {name: [] for name in methods}
    busy: dict[str, list[float]] = {name: [] for name in methods}
    for turn in range(1, _TURNS + 1):
        for name, taken in seconds.items():
            deadline = time.perf_counter() + _SECONDS_EACH / _TURNS
            wanted = math.ceil(repeats * turn / _TURNS)
            while len(taken) < wanted and time.perf_counter() < deadline:
                before = cpu_seconds()
                took, loss = timed(methods[name])
                busy[name].append(cpu_seconds() - before)
                taken.append(took)
                losses[name].append(loss)
    rows = []
    for name, taken in seconds.items():
        first, *_, last = losses[name]
        if first is not None and last is not None and not last < first:  # NaN fails too.
            raise HubwarpError(
                f"{name} does not learn, so its time means nothing: its loss goes from {first:.3g} "
                f"to {last:.3g}; change train.lr, or raise repeats"
            )
        times = spread(taken) | {"cpu_seconds": statistics.median(busy[name])}
        rows.append({"method": name} | times | {"first_loss": first, "last_loss": last})
    return rows


def _pcie_rate(device: torch.device) -> float:
    """Returns the bytes a second of the fastest of several large copies from pinned memory."""
    host = torch.ones(_PCIE_COPY_BYTES, dtype=torch.uint8, pin_memory=True)
    on_gpu = host.to(device)
    return _PCIE_COPY_BYTES / min(timed(on_gpu.copy_, host)[0] for _ in range(8))
