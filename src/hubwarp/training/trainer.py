"""A `Trainer` is one rank's training state. The probe, the train stage and benchmarks drive it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from typing import NamedTuple

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from hubwarp.cache.features import FeatureStore
from hubwarp.cache.host import HostFeatures
from hubwarp.cache.peers import Peers, share_cache
from hubwarp.cache.policy import choose_rows, ranking
from hubwarp.cache.preaggregate import training_features
from hubwarp.cache.storage import feature_store, features_file, host_features
from hubwarp.inference.evaluator import Evaluator
from hubwarp.inference.inference import Inference
from hubwarp.loading.batches import RankBatches
from hubwarp.loading.builder import MemoryLayout, build_feed
from hubwarp.loading.feed import Feed, FixedFeed, load_exact
from hubwarp.loading.slot import BatchFormat
from hubwarp.loading.stopwatch import Stopwatch
from hubwarp.loading.worker import WorkerConfig
from hubwarp.loading.workers import Workers
from hubwarp.models.build import model_for
from hubwarp.nn import BatchNorm
from hubwarp.ops import assignment
from hubwarp.progress import progress
from hubwarp.runtime.allocator import reusing_freed_memory
from hubwarp.runtime.host import usable_cores
from hubwarp.runtime.job import Job
from hubwarp.runtime.world import World
from hubwarp.sampling.capacity import entry_capacity
from hubwarp.sampling.draws import CpuSampler, keys_of
from hubwarp.sampling.requests import InProcess, Request, Requests, Sampler
from hubwarp.store.examples import NodeExamples
from hubwarp.store.sparse_table import SparseTable
from hubwarp.store.store import GraphStore
from hubwarp.tasks import new_task
from hubwarp.training.misses import EpochTimes, StepTimer, advice, shares_left
from hubwarp.training.optimizer import learning_rate
from hubwarp.training.step import Step

# Each rank's random stream, which dropout uses, is numbered past the stream of any hop.
_FIRST_RANK_STREAM = 2**32


class Epoch(NamedTuple):
    """Sums up one epoch over all ranks."""

    loss: float
    seconds: float
    targets: int
    inputs: int
    """This is the sum over the batches of each batch's distinct input nodes."""
    hits: int
    pcie_bytes: int
    """These are the bytes of the rows that missed the cache."""
    slow_steps: int
    """This counts the batches that exceeded the capacity."""
    phases: dict[str, float]
    """Each phase has the mean of the ranks' seconds, if phases are timed."""


class Trainer(ExitStack):
    """Holds a rank's model, task, cache and feed, and trains the model an epoch at a time.

    Every rank must make the same calls. Leaving the trainer's `with` block ends its workers.
    """

    def __init__(
        self,
        job: Job,
        world: World,
        store: GraphStore,
        cache_rows: int,
        layout: MemoryLayout | None,
    ) -> None:
        super().__init__()
        self._table = training_features(store, job.settings)
        self.quantizer = self._table.quantizer
        self._job = job
        self._world = world
        self._store = store
        self._layout = layout
        settings = job.settings
        device = world.device
        self._clock = Stopwatch(device, on=settings.train.time_phases)
        torch.manual_seed(job.seed)
        task = new_task(settings, store, device)
        self.task = task
        self._batches = RankBatches(job, world, store, task.training_examples())
        model = model_for(settings, store.meta, task.output.decoder)
        if store.meta.events:
            model.restrict_vectors(NodeExamples.of(store).nodes_in("train"), job.seed)
        if model.counts:
            model.counts.fit(task.training_degrees())
        self.model = model.to(device)
        self.evaluator = Evaluator(settings, store, self._table, self.model, world)
        self.shard_bytes = 0
        """This is the size of this rank's shard of a shared cache, unseen by torch's allocator."""
        self.features = self._feature_store(cache_rows)

        low_memory = layout is not None and layout.low_memory
        self.step = Step(
            self.model,
            self.task,
            settings.train,
            world,
            self._clock,
            low_memory=low_memory,
            repeats=bool(store.meta.events),
        )
        self.callback(self.step.close)
        with ExitStack() as held:
            held.enter_context(assignment(settings.kernel.assignment))
            self._background = held.enter_context(ThreadPoolExecutor(1)) if layout else None
            """This thread does the host's work that would otherwise keep a GPU waiting."""
            self._sampler = self._host_sampler(held)
            self._feed = self._new_feed()
            self.enter_context(held.pop_all())

    def run_epoch(
        self, epoch: int, most_steps: int | None = None, *, timer: StepTimer | None = None
    ) -> Epoch:
        """Trains an epoch, counted from 1. Its randomness depends only on the seed and `epoch`."""
        began = time.perf_counter()
        world = self._world
        train = self._job.settings.train
        requests = self._requests(epoch, most_steps)
        steps_an_epoch = len(self._batches)
        shuffling = None
        self.model.train()
        inputs = missed = slow = 0
        stream = (self._job.seed, epoch, _FIRST_RANK_STREAM + world.rank)
        first_seed = int(keys_of(stream, 1).view(np.uint64)[0]) >> 1
        with (
            reusing_freed_memory() if world.device.type == "cpu" else nullcontext(),
            progress(f"epoch {epoch}", len(requests), "steps", quiet=world.rank > 0) as advance,
        ):
            for step, batch in enumerate(self._feed.batches(requests)):
                rate = learning_rate(train, (epoch - 1) * steps_an_epoch + step, steps_an_epoch)
                with timer.timing(step) if timer else nullcontext():
                    self.step.run(batch, seed=first_seed + step, rate=rate)
                inputs += batch.num_inputs
                missed += batch.num_missed
                if self._layout is not None and not batch.replayable:
                    slow += 1
                if self._background and step == len(requests) // 2:
                    shuffling = self._background.submit(self._batches.steps, epoch + 1)
                advance(1)
        if shuffling:
            shuffling.result()
        taken = self._batches.taken(len(requests))
        if world.size > 1:
            self._agree_on_buffers(taken[world.rank] / taken.sum())
        loss = self.step.take_loss()
        phases = self._clock.take()
        inputs, missed, slow = map(int, world.sum(inputs, missed, slow))
        means = [each / world.size for each in world.sum(*phases.values())] if phases else []
        return Epoch(
            loss=loss / int(taken.sum()),
            seconds=time.perf_counter() - began,
            targets=int(taken.sum()),
            inputs=inputs,
            hits=inputs - missed,
            pcie_bytes=missed * self.features.host.row_bytes,
            slow_steps=slow,
            phases=dict(zip(phases, means, strict=True)),
        )

    def advice_on_misses(self, epoch: Epoch, timer: StepTimer) -> str | None:
        """Returns a line on what would help, if missed rows took most of a GPU's timed epoch."""
        staging = self.features.staging[0]
        if staging is None or epoch.hits == epoch.inputs:
            return None
        missed = (epoch.inputs - epoch.hits) / self._world.size
        times = EpochTimes(
            whole=epoch.seconds,
            steps=timer.seconds_a_step() * len(self._batches),
            pcie=missed * self.features.host.seconds_a_row(staging),
        )
        if not times.misses_dominate:
            return None
        settings = self._job.settings
        # LABOR reads all edges of a batch's nodes, which is cheap only where a GPU holds them.
        suits_labor = settings.samples_on_device and bool(self._layout and self._layout.resident)
        shares = shares_left(settings, self._batches, self.features, suits_labor=suits_labor)
        return advice(times, shares, settings.cache.size)

    def validation(self) -> Inference:
        return self.evaluator.of_task(self.task, self.task.scored_rows("valid"))

    def validate(self, validation: Inference) -> tuple[float, np.ndarray]:
        """Returns the validation score, and the reduced outputs from which it was computed."""
        self.step.make_room()
        outputs = validation.run(self.features, self._job.out).outputs
        return self._world.everyone.first(self.task.score("valid", outputs)), outputs

    def rehearse_slow_path(self) -> None:
        """Trains one batch as if it had exceeded the capacity."""
        requests = self._requests(1, most_steps=1)
        for prepared in self._sampler.prepare(requests):
            self.step.run(load_exact(requests[0], prepared, self.features), seed=0, rate=0)
        self.step.take_loss()

    def model_state(self) -> dict[str, Tensor]:
        """Returns a copy of the model's state, on the CPU."""
        return {name: each.to("cpu", copy=True) for name, each in self.model.state_dict().items()}

    def _requests(self, epoch: int, most_steps: int | None) -> Requests:
        examples = self._batches.examples
        steps = self._batches.steps(epoch)[:most_steps]

        def request(step: int) -> Request:
            numbers, total = steps[step]
            counters = (self._job.seed, epoch, step)
            own = (*counters, _FIRST_RANK_STREAM + self._world.rank)
            batch = examples.batch(numbers, self._batches.batch_size, own)
            keys = keys_of(own, self.model.needs.keys)
            share = 1 / np.array([total], np.float32)
            fields = {"share": share, "keys": keys, **batch.fields}
            labor = self._job.settings.sampler.labor
            return Request(batch.targets, counters, fields, batch.hidden, batch.past, labor)

        requests = Requests(len(steps), request)
        # The host takes about as long to find the nodes of such examples as a GPU takes to train.
        if self._background and not examples.are_nodes:
            return requests.made_ahead(self._background)
        return requests

    def _agree_on_buffers(self, share: float) -> None:
        """Averages the batch norms' statistics over the ranks, and gives other buffers rank 0's.

        `share` is this rank's share of the epoch's examples, and its weight in the average.
        """
        for module in self.model.modules():
            for buffer in module.buffers(recurse=False):
                if isinstance(module, BatchNorm) and buffer.is_floating_point():
                    own = buffer.cpu().double().numpy() * share
                    buffer.copy_(
                        torch.from_numpy(self._world.everyone.reduced(own, dist.ReduceOp.SUM))
                    )
                else:
                    self._world.broadcast(buffer, 0)

    def _cached_rows(self, host: HostFeatures, rows: int) -> tuple[np.ndarray, Peers | None]:
        """Returns the nodes that this rank caches, and its peers if the cache is shared."""
        group = self._world.host
        settings = self._job.settings
        workload = self._batches.workload(settings.fanouts)
        if settings.cache.shared and group.size > 1 and 0 < rows < len(self._table.rows):
            order = ranking(settings.cache.policy, workload)
            useful = len(self._batches.part.nodes)
            return self.enter_context(share_cache(group, host, order, useful, rows))
        return choose_rows(settings.cache.policy, workload, rows), None

    def _feature_store(self, rows: int) -> FeatureStore:
        world = self._world
        partial = rows < len(self._table.rows)
        storage = self._job.settings.train.storage
        host = host_features(self._table, storage, world.device, pin=partial)
        cached, peers = self._cached_rows(host, rows)
        layout = self._layout
        batch_rows = layout.batch_rows if layout else 0
        staging_buffers = layout.staging_buffers if layout else 1
        repeats = self._store.meta.events is not None
        features = feature_store(host, cached, batch_rows, staging_buffers, peers, repeats=repeats)
        if layout and repeats and isinstance(self._table.rows, SparseTable):
            csr = self._batches.part.csr
            sampler = CpuSampler(csr, csr, threads=1)
            fanouts = self._job.settings.fanouts
            features.entry_capacity = entry_capacity(
                sampler, self._batches.trial_batch, fanouts, self._table.rows.lengths
            )
        if peers:
            self.shard_bytes = peers.rows.nbytes
            world.set_aside(self.shard_bytes)
            torch.get_device_module(world.device).synchronize(world.device)
            world.host.wait()
        return features

    def _host_sampler(self, stack: ExitStack) -> Sampler:
        job = self._job
        store = self._store
        settings = self._job.settings
        count = 0 if settings.full_batch else settings.sampler.workers
        usual = 1 if count else torch.get_num_threads()
        threads = min(settings.sampler.threads or usual, usable_cores())
        if not count:
            return InProcess(
                CpuSampler(self._batches.part.csr, store.csr, threads), settings.fanouts
            )
        config = WorkerConfig(
            store=job.store,
            partition=job.partition,
            part=self._batches.part_index,
            features=features_file(self._table, settings.train.storage),
            fanouts=settings.fanouts,
            threads=threads,
            uncached=self.features.uncached(),
        )
        workers = Workers(config, count, self._world.device)
        stack.callback(workers.close)
        return workers

    def _new_feed(self) -> Feed:
        settings = self._job.settings
        if settings.full_batch:
            return FixedFeed(self._sampler, self.features, self._clock)
        form = BatchFormat(
            self._store.csr,
            settings.fanouts,
            transposed=self.model.needs.transposed_hops,
            in_weight=self.model.needs.in_weight,
            part=self._batches.part.csr,
            example=self._requests(1, most_steps=1)[0],
            on_device=settings.samples_on_device,
        )
        return build_feed(form, self.features, self._layout, self._sampler, self._clock)
