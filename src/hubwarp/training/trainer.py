"""One rank's training state. The probe, the train stage and the benchmark all drive it."""

import time
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.cache.peers import share_cache
from hubwarp.cache.policy import Workload, choose_rows, ranking
from hubwarp.cache.storage import features_file, stored_features
from hubwarp.evaluation.inference import Inference
from hubwarp.graph.store import GraphStore
from hubwarp.loading.feed import DirectFeed, Exact, load_exact
from hubwarp.loading.pipeline import Pipeline
from hubwarp.loading.request import HostSampler, InProcess, Request, Requests
from hubwarp.loading.slot import Shape
from hubwarp.loading.stopwatch import Stopwatch
from hubwarp.loading.worker import WorkerConfig
from hubwarp.loading.workers import Workers
from hubwarp.models.network import new_model
from hubwarp.ops import assignment
from hubwarp.progress import progress
from hubwarp.runtime.host import usable_cores
from hubwarp.runtime.job import Job
from hubwarp.runtime.memory import chunk_bytes
from hubwarp.runtime.world import World
from hubwarp.sampling.device import DeviceSampler
from hubwarp.sampling.draws import CpuSampler, keys_of
from hubwarp.tasks.classification import Objective
from hubwarp.training.batches import RankBatches
from hubwarp.training.layout import MemoryLayout
from hubwarp.training.step import Step, pack_extra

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
        self,
        job: Job,
        world: World,
        store: GraphStore,
        cache_rows: int,
        layout: MemoryLayout | None,
    ) -> None:
        super().__init__()
        self._job, self._world, self._store, self._layout = job, world, store, layout
        settings, device = job.settings, world.device
        self.enter_context(assignment(settings.kernel.assignment))
        self._share = RankBatches(job, world, store)
        self._clock = Stopwatch(device, on=settings.train.time_phases)

        balanced = settings.train.class_weight == "balanced"
        self._objective = Objective(store, self._share.batch_size, device, balanced=balanced)
        self.shard_bytes = 0
        """Of this rank's part of a shared cache, which torch's allocator does not see."""
        self.features = self._feature_store(cache_rows)

        torch.manual_seed(job.seed)
        self.model = new_model(settings, store.features.shape[1], len(store.classes)).to(device)
        tight = layout is not None and layout.tight
        self._step = Step(
            self.model, settings.train, world, self._objective, self._clock, tight=tight
        )
        self.callback(self._step.close)
        with ExitStack() as workers:
            self._sampler = self._host_sampler(workers)
            self._feed = self._new_feed()
            self.enter_context(workers.pop_all())

    def _feature_store(self, rows: int) -> FeatureStore:
        world, settings, part = self._world, self._job.settings, self._share.part
        table = stored_features(self._store, settings.train.storage)
        workload = Workload(part, settings.sampler.fanouts, self._share.batch_size)
        host, peers = HostFeatures(table, world.device, pin=rows < len(table)), None
        if settings.cache.shared and world.host.size > 1 and 0 < rows < len(table):
            order = ranking(settings.cache.policy, workload)
            shared = share_cache(world.host, host, order, len(part.nodes), rows)
            cached, peers = self.enter_context(shared)
        else:
            cached = choose_rows(settings.cache.policy, workload, rows)
        layout = self._layout
        batch_rows, turns = (layout.capacity[-1], layout.turns) if layout else (0, 1)
        features = FeatureStore(host, cached, batch_rows, turns, peers)
        if peers:
            self.shard_bytes = peers.rows.nbytes
            world.set_aside(self.shard_bytes)
            torch.get_device_module(world.device).synchronize(world.device)
            world.host.wait()
        return features

    def _host_sampler(self, stack: ExitStack) -> HostSampler:
        job, store, sampler = self._job, self._store, self._job.settings.sampler
        usual = 1 if sampler.workers else torch.get_num_threads()
        threads = min(sampler.threads or usual, usable_cores())
        if not sampler.workers:
            return InProcess(CpuSampler(self._share.part.csr, store.csr, threads), sampler.fanouts)
        part = (job.store, job.partition, self._share.part_index)
        table = features_file(store, job.settings.train.storage)
        brief = WorkerConfig(*part, table, sampler.fanouts, threads, self.features.uncached())
        workers = Workers(brief, sampler.workers, self._world.device)
        stack.callback(workers.close)
        return workers

    def _new_feed(self) -> DirectFeed | Pipeline:
        if self._layout is None:
            return DirectFeed(self._sampler, self.features, self._clock)
        sampler, whole = self._job.settings.sampler, self._store.csr
        on_device = None
        if sampler.device != "cpu" and not sampler.workers:
            in_weight = whole.in_weight() if self.model.reads_in_weight else None
            on_device = DeviceSampler(
                self._share.part.csr, in_weight, self._world.device, resident=self._layout.resident
            )
        shape = Shape(
            tuple(self._layout.capacity),
            sampler.fanouts,
            weighted=whole.weights is not None,
            transposed=len(sampler.fanouts) - self.model.collects_first,
            extra=1 + self.model.num_keys + self._objective.length,
        )
        return Pipeline(shape, self.features, self._sampler, on_device, self._clock)

    def validation(self) -> Inference:
        nodes = self._store.nodes_in("valid")
        return Inference(self._store, self.model, nodes, self._world, chunk_bytes(self._world))

    @property
    def captures(self) -> bool:
        return self._step.captures

    def gradient(self) -> Tensor:
        """Of the last step, over all ranks."""
        return self._step.gradient.clone()

    def state(self) -> tuple[dict[str, Tensor], dict[str, list[Tensor]]]:
        """Copies of the model's and the optimizer's, on the CPU."""
        model = {name: each.to("cpu", copy=True) for name, each in self.model.state_dict().items()}
        moments = self._step.optimizer.state.items()
        return model, {name: [t.to("cpu", copy=True) for t in each] for name, each in moments}

    def restore(self, model: dict[str, Tensor], optimizer: dict[str, list[Tensor]]) -> None:
        self.model.load_state_dict(model)
        for name, tensors in self._step.optimizer.state.items():
            for tensor, saved in zip(tensors, optimizer[name], strict=True):
                tensor.copy_(saved)

    def make_room(self) -> None:
        """To be called before a validation."""
        self._step.make_room()

    def run_epoch(self, epoch: int, most_steps: int | None = None) -> Epoch:
        """Every rank must call this. Its randomness follows from the seed and `epoch` alone."""
        began, world = time.perf_counter(), self._world
        requests = self._requests(epoch, most_steps)
        self.model.train()
        inputs = missed = slow = 0
        first_seed = keys_of((self._job.seed, epoch, _FIRST_RANK_STREAM + world.rank), 1)[0] >> 1
        with progress(f"epoch {epoch}", len(requests), "steps", quiet=world.rank > 0) as advance:
            for step, batch in enumerate(self._feed.batches(requests)):
                self._step.run(batch, first_seed + step)
                inputs, missed = inputs + batch.counts[0], missed + batch.counts[1]
                slow += self._layout is not None and isinstance(batch, Exact)
                advance(1)
        self._share.steps(epoch + 1)  # Shuffled while a GPU is still at its last steps.
        for buffer in self.model.buffers():  # Such as a user's running means.
            world.broadcast(buffer, 0)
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
            self._step.run(load_exact(requests[0], prepared, self.features), seed=0)

    def _requests(self, epoch: int, most_steps: int | None) -> Requests:
        steps = self._share.steps(epoch)[:most_steps]

        def request(step: int) -> Request:
            (targets, total), counters = steps[step], (self._job.seed, epoch, step)
            keys = keys_of((*counters, _FIRST_RANK_STREAM + self._world.rank), self.model.num_keys)
            extra = pack_extra(total, keys, self._objective.packed(targets))
            return Request(targets, counters, extra)

        return Requests(len(steps), request)
