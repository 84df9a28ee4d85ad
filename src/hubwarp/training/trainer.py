"""One rank's training state. The probe, the train stage and the benchmark all drive it."""

import time
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.cache.policy import Workload, choose_rows
from hubwarp.cache.storage import features_file, stored_features
from hubwarp.graph.store import GraphStore
from hubwarp.loading.feed import DirectFeed, Exact, load_exact
from hubwarp.loading.pipeline import Pipeline
from hubwarp.loading.request import HostSampler, InProcess, Request, Requests
from hubwarp.loading.slot import Shape
from hubwarp.loading.stopwatch import Stopwatch
from hubwarp.loading.worker import Brief
from hubwarp.loading.workers import Workers
from hubwarp.progress import progress
from hubwarp.sampling.device import DeviceSampler
from hubwarp.sampling.draws import Drawer, keys_of
from hubwarp.threads import usable_cores
from hubwarp.training.inference import Inference
from hubwarp.training.job import Job
from hubwarp.training.layout import Layout
from hubwarp.training.memory import chunk_bytes
from hubwarp.training.model import Network
from hubwarp.training.share import Share
from hubwarp.training.step import Step, pack_extra
from hubwarp.training.world import World

# Dropout's streams lie past those of any hop.
_FIRST_RANK_STREAM = 2**32


class Epoch(NamedTuple):
    """Over all ranks."""

    loss: float
    seconds: float
    targets: int
    inputs: int
    """Distinct input vertices, counted once a batch."""
    hits: int
    link_bytes: int
    """Of the missed rows."""
    slow_steps: int
    """Batches that passed the capacity."""
    phases: dict[str, float]
    """The mean of the ranks' seconds, if they are timed."""


class Trainer(ExitStack):
    def __init__(
        self, job: Job, world: World, store: GraphStore, cache_rows: int, layout: Layout | None
    ) -> None:
        super().__init__()
        self._job, self._world, self._store, self._layout = job, world, store, layout
        settings, device = job.settings, world.device
        self._share = share = Share(job, world, store)
        self._clock = Stopwatch(device, on=settings.train.time_phases)

        workload = Workload(share.part, settings.sampler.fanouts, share.batch_size)
        cached = choose_rows(settings.cache.policy, workload, cache_rows)
        table = stored_features(store, settings.train.storage)
        host = HostFeatures(table, device, pin=cache_rows < len(table))
        staging = (layout.capacity[-1], layout.turns) if layout else ()
        self.features = FeatureStore(host, cached, *staging)

        torch.manual_seed(job.seed)
        self.model = Network(settings, table.shape[1], len(store.classes)).to(device)
        balanced = settings.train.class_weight == "balanced"
        weight = _balanced_weights(store).to(device) if balanced else None
        tight = layout is not None and layout.tight
        self._step = Step(self.model, settings.train, world, weight, self._clock, tight=tight)
        self.callback(self._step.close)
        with ExitStack() as workers:
            self._sampler = self._host_sampler(cached, workers)
            self._feed = self._new_feed()
            self.enter_context(workers.pop_all())

    def _host_sampler(self, cached: np.ndarray, stack: ExitStack) -> HostSampler:
        job, store, sampler = self._job, self._store, self._job.settings.sampler
        usual = 1 if sampler.workers else torch.get_num_threads()
        threads = min(sampler.threads or usual, usable_cores())
        if not sampler.workers:
            return InProcess(Drawer(self._share.part.csr, store.csr, threads), sampler.fanouts)
        uncached = np.ones(store.csr.num_nodes, bool)
        uncached[cached] = False
        part = (job.store, job.partition, self._share.part_index)
        table = features_file(store, job.settings.train.storage)
        brief = Brief(*part, table, sampler.fanouts, threads, uncached)
        workers = Workers(brief, sampler.workers, self._world.device)
        stack.callback(workers.close)
        return workers

    def _new_feed(self) -> DirectFeed | Pipeline:
        if self._layout is None:
            return DirectFeed(self._sampler, self.features, self._clock)
        model, sampler, whole = (
            self._job.settings.model,
            self._job.settings.sampler,
            self._store.csr,
        )
        on_device = None
        if sampler.device != "cpu" and not sampler.workers:
            in_weight = whole.in_weight() if model.name == "gcn" else None
            on_device = DeviceSampler(
                self._share.part.csr, in_weight, self._world.device, resident=self._layout.resident
            )
        shape = Shape(
            tuple(self._layout.capacity),
            sampler.fanouts,
            weighted=whole.weights is not None,
            transposed=len(sampler.fanouts) - (model.name != "gat"),
            extra=1 + self.model.num_keys + self._share.batch_size,
        )
        return Pipeline(shape, self.features, self._sampler, on_device, self._clock)

    def validation(self) -> Inference:
        nodes = self._store.nodes_in("valid")
        return Inference(self._store, self.model, nodes, chunk_bytes(self._world))

    def make_room(self) -> None:
        """To be called before a validation."""
        self._step.make_room()

    def run_epoch(self, epoch: int, most_steps: int | None = None) -> Epoch:
        """Every rank must call this. Its randomness follows from the seed and `epoch` alone."""
        began, world = time.perf_counter(), self._world
        requests = self._requests(epoch, most_steps)
        self.model.train()
        inputs = missed = slow = 0
        with progress(f"epoch {epoch}", len(requests), "steps", quiet=world.rank > 0) as advance:
            for batch in self._feed.batches(requests):
                self._step.run(batch)
                inputs, missed = inputs + batch.counts[0], missed + batch.counts[1]
                slow += self._layout is not None and isinstance(batch, Exact)
                advance(1)
        self._share.steps(epoch + 1)  # Shuffled while a GPU is still at its last steps.
        loss, phases = self._step.take_loss(), self._clock.take()
        targets = self._share.all_targets(len(requests))
        inputs, missed, slow = map(int, world.sum(inputs, missed, slow))
        means = [each / world.size for each in world.sum(*phases.values())] if phases else []
        return Epoch(
            *(loss / targets, time.perf_counter() - began, targets, inputs, inputs - missed),
            *(missed * self.features.host.row_bytes, slow, dict(zip(phases, means, strict=True))),
        )

    def rehearse_slow_path(self) -> None:
        """Every rank must call this. It trains one batch as if it had passed the capacity."""
        requests = self._requests(1, most_steps=1)
        for prepared in self._sampler.prepare(requests):
            self._step.run(load_exact(requests[0], prepared, self.features))

    def _requests(self, epoch: int, most_steps: int | None) -> Requests:
        steps = self._share.steps(epoch)[:most_steps]

        def request(step: int) -> Request:
            (targets, total), counters = steps[step], (self._job.seed, epoch, step)
            keys = keys_of((*counters, _FIRST_RANK_STREAM + self._world.rank), self.model.num_keys)
            extra = pack_extra(total, keys, self._store.labels[targets], self._share.batch_size)
            return Request(targets, counters, extra)

        return Requests(len(steps), request)


def _balanced_weights(store: GraphStore) -> Tensor:
    """Equal in total for each class that is trained, and 1 on average over the training nodes."""
    counts = np.bincount(store.labels[store.nodes_in("train")], minlength=len(store.classes))
    return torch.from_numpy(counts.sum() / np.count_nonzero(counts) / counts.clip(min=1)).float()
