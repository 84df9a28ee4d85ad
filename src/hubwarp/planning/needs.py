"""This module estimates the threads, memory, time and GPUs that each job asks of a cluster.

The estimates are generous guesses from the job's sizes, and each retry doubles the memory and the
time. Nothing here looks for a GPU, since the node that plans seldom has one.
"""

import json
import math
from pathlib import Path
from typing import NamedTuple

from hubwarp.config.benchmark import Benchmark
from hubwarp.config.cluster import Cluster
from hubwarp.config.settings import Settings
from hubwarp.config.sources import Dataset, SyntheticSource
from hubwarp.data.formats.layout import source_files
from hubwarp.planning.plan import GraphJob, PartitionJob
from hubwarp.runtime.gpus import JOBS_A_GPU
from hubwarp.runtime.host import MOST_PINNED
from hubwarp.runtime.small import can_share, is_small
from hubwarp.store.record import STORE

_GIB = 2**30
_THREADS = 8
_THREADS_A_GPU = 4
_LEAST_MINUTES = 15
_TIME_BYTES = 10
"""An event's time takes 8 bytes, and its relation and its split one each."""


class Size(NamedTuple):
    """The dimensions of a store."""

    nodes: int = 0
    edges: int = 0
    width: int = 0
    train: int = 0
    event_bytes: int = 0
    """On a graph of events, the bytes of each stored edge's time and values."""
    held_out: int = 0
    """On a graph of events, the examples that evaluation samples a past for."""

    @property
    def feature_bytes(self) -> int:
        return 4 * self.nodes * self.width

    @property
    def store_bytes(self) -> int:
        examples = (self.train + self.held_out) * (24 + self.event_bytes) if self.event_bytes else 0
        return self.feature_bytes + self.edge_bytes + 64 * self.nodes + examples

    @property
    def edge_bytes(self) -> int:
        return (8 + self.event_bytes) * self.edges


def size_of(store: Path) -> Size:
    """Returns the store's dimensions, or zeros if the store is not yet made, as in a dry run."""
    if not (store / STORE.file_name).exists():
        return Size()
    meta = STORE.read(store)
    counts = meta.examples.counts
    size = Size(meta.nodes, meta.edges, meta.width, counts.train)
    if meta.events is None:
        return size
    event_bytes = _TIME_BYTES + 4 * meta.events.width
    return size._replace(event_bytes=event_bytes, held_out=counts.valid + counts.test)


class Needs(NamedTuple):
    """The resources that a job asks of each of its hosts."""

    threads: int
    memory_bytes: float
    seconds: float
    gpus: int = 0
    hosts: int = 1

    def resources(
        self, cluster: Cluster, attempt: int, *, by_core: bool = False
    ) -> dict[str, int | str | None]:
        """Returns the needs under the resource names of Snakemake's Slurm executor.

        A value of None drops a profile's default. `by_core` is for a site whose jobs ask for memory
        per core.
        """
        more = 2 ** (attempt - 1)
        spans = self.hosts > 1
        memory = more * math.ceil(self.memory_bytes / 2**20)
        # Slurm's --gpus counts the GPUs of the whole job, and --gres counts the GPUs of each node.
        each = ":".join(filter(None, ["gpu", cluster.gpu_type, str(self.gpus)]))
        asked: dict[str, int | str | None] = {
            "mem_mb": memory,
            "mem_mb_per_cpu": math.ceil(memory / self.threads) if by_core else None,
            "cpus_per_task": None,  # The executor then uses the job's threads.
            "runtime": more * (_LEAST_MINUTES + math.ceil(self.seconds / 60)),
            "nodes": self.hosts,  # Slurm could otherwise spread the GPUs over several nodes.
            "gpu": 0 if spans else self.gpus,
            "gpu_model": (not spans and self.gpus and cluster.gpu_type) or None,
            "gres": each if spans and self.gpus else None,
            # With `mpi` the executor leaves srun to the job.
            "mpi": "srun" if spans else None,
            "tasks": self.hosts if spans else None,
            "tasks_per_gpu": 0 if spans else None,
        }
        if cluster.queue or cluster.gpu_queue:
            asked["slurm_partition"] = (self.gpus and cluster.gpu_queue) or cluster.queue or None
        if cluster.account:
            asked["slurm_account"] = cluster.account
        return asked


def to_import(job: GraphJob) -> Needs:
    dataset = Dataset.parse(json.loads(job.dataset))
    source = dataset.source
    holds_edges = dataset.task == "links" or dataset.has_events
    if isinstance(source, SyntheticSource):
        event_bytes = _TIME_BYTES if dataset.has_events else 0
        size = Size(
            source.nodes, 2 * source.edges_drawn, source.features, 0, event_bytes
        ).store_bytes
        edge_bytes = 80 * source.edges_drawn if holds_edges else 0
        return Needs(_THREADS, 4 * _GIB + size + edge_bytes, size / 5e6)
    files = list(map(Path, job.downloads) if job.downloads else source_files(source).values())
    # For most formats, a reader keeps only per-node data in memory and streams the rest in blocks.
    unpacked = 0
    memory = 4.0 * _GIB
    for file in filter(Path.exists, files):
        whole = source.format == "planetoid" or {".json", ".mtx"} & set(file.suffixes)
        unpacked += 3 * file.stat().st_size
        memory += (16 if holds_edges else 3 if whole else 0.25) * file.stat().st_size
    return Needs(_THREADS, memory, unpacked / 5e6)


def to_reorder(size: Size) -> Needs:
    return Needs(_THREADS, _GIB + size.store_bytes + size.edge_bytes, size.store_bytes / 2e7)


def to_preaggregate(size: Size) -> Needs:
    seconds = 2e-9 * size.edges * min(size.width, 1024) + size.feature_bytes / 1e7
    return Needs(_THREADS, 2 * _GIB + size.store_bytes, seconds)


def to_partition(size: Size, job: PartitionJob) -> Needs:
    memory = (100 if job.method == "metis" else 16) * size.edges
    memory += (4 * job.parts + 64 * _THREADS) * size.nodes
    seconds = size.edges * (2e-6 + 5e-8 * job.parts)
    if job.method == "pagraph":
        seconds += 1e-11 * size.train * size.edges
    return Needs(_THREADS, 2 * _GIB + memory, seconds)


def to_evaluate(size: Size, settings: Settings) -> Needs:
    if settings.model.preaggregate:
        size = size._replace(width=2 * size.width)
    ranks = settings.train.ranks // settings.train.hosts
    gpus = 0 if settings.wanted_device[0] == "cpu" else ranks
    seconds = 2e-9 * size.edges * _widest(size, settings) * len(settings.fanouts)
    if size.event_bytes:  # Each end of each example has a tree of its own.
        drawn = 2 * size.held_out * _tree(size, settings)
        seconds = drawn * _widest(size, settings) * (1e-10 if gpus else 1e-9)
    threads = _THREADS_A_GPU * ranks if gpus else max(_THREADS, ranks)
    memory = (4 + 2 * ranks) * _GIB + size.store_bytes
    if gpus:  # Pinned features may take only a share of the job's memory.
        memory += math.ceil(size.feature_bytes * (1 / MOST_PINNED - 1))
    return Needs(threads, memory, seconds, gpus)


def to_train(size: Size, settings: Settings, *, probing: bool = False) -> Needs:
    """Returns the needs of a training job, or with `probing` those of a single epoch.

    A host's ranks share the memory-mapped features, and each rank has its own part of the graph and
    its own workers.
    """
    sampler = settings.sampler
    train = settings.train
    once = to_evaluate(size, settings)
    helpers = 2 * sampler.workers
    ranks = train.ranks // train.hosts
    threads = ranks * (_THREADS_A_GPU + helpers * (sampler.threads or 1))
    each = (4 + helpers / 2) * _GIB + size.edge_bytes
    if not once.gpus:
        each += size.feature_bytes  # On the CPU, the cache is in host memory.

    steps = 1.0
    if sampler.batch_size != "all":
        steps = size.train / (sampler.global_batch_size or sampler.batch_size * train.ranks)
    ends = 2 + sampler.negatives if settings.task == "links" else 1
    targets = size.train * ends / train.ranks
    if sampler.steps and sampler.steps < steps:
        targets = targets * sampler.steps / steps
        steps = sampler.steps
    drawn = targets * _tree(size, settings)
    if not size.event_bytes:  # The examples of a batch share their neighbours.
        drawn = min(drawn, math.ceil(steps) * size.edges * len(settings.fanouts))
    on_host = not once.gpus or sampler.workers or sampler.device == "cpu"
    epoch = drawn * _widest(size, settings) * (3e-9 if on_host else 1e-10)
    epochs = 1 if probing else train.epochs
    seconds = epochs * epoch + math.ceil(epochs / train.eval_every) * once.seconds / 4
    return Needs(threads, once.memory_bytes + ranks * each, seconds, once.gpus, train.hosts)


def local_threads(settings: Settings, cores: int, gpus: int, store: Path | None = None) -> int:
    """Returns the number of cores that a job reserves when the workflow runs on one machine.

    A job's share of the cores equals its share of the GPUs. A job that times its phases or works on
    the CPU takes all cores, and so runs alone. A job that is small on its `store` may take less: a
    core for each rank on the CPU, or a part of one GPU's share.
    """
    sampler = settings.sampler
    train = settings.train
    if gpus and settings.wanted_device[0] != "cpu":
        if store and can_share(store, settings):
            return math.ceil(cores / (gpus * JOBS_A_GPU))
    elif store and is_small(store, settings):
        return cores if sampler.workers or sampler.threads or train.time_phases else train.ranks
    on_cpu = settings.wanted_device[0] == "cpu" or sampler.device == "cpu" or sampler.workers
    if not gpus or on_cpu or train.time_phases:
        return cores
    return max(1, cores // max(1, gpus // train.ranks))


def to_score_baselines(sizes: list[Size]) -> Needs:
    """Returns the needs of the job that scores the baselines.

    The baselines hold the labelled nodes' features in memory, and fit their trees on all training
    nodes. On a graph of events they also hold a copy of the events that validation may read.
    """
    memory = seconds = 0.0
    for size in sizes:
        labelled = min(size.nodes, 12 * size.train)
        edge_bytes = 24 + 2 * size.event_bytes
        tables = 32 * labelled * size.width
        memory = max(memory, size.store_bytes + edge_bytes * size.edges + tables)
        seconds += 2e-3 * size.held_out
        seconds += 600 + 1e-5 * size.edges + 1e-4 * min(size.nodes, size.train) * size.width
    return Needs(1, 8 * _GIB + int(memory), seconds)


def to_benchmark(sizes: list[Size], benchmark: Benchmark) -> Needs:
    memory = 16 * _GIB + max(3 * size.store_bytes + 64 * size.edges for size in sizes)
    seconds = len(benchmark.points()) * sum(600 + 1e-5 * size.edges for size in sizes)
    gpus = 0 if benchmark.wanted_device == "cpu" else 1
    return Needs(_THREADS, memory, seconds, gpus)


def _tree(size: Size, settings: Settings) -> float:
    """Returns the number of nodes that one target draws."""
    degree = size.edges / max(size.nodes, 1)
    return math.prod(1.0 + (degree if fanout < 0 else fanout) for fanout in settings.fanouts)


def _widest(size: Size, settings: Settings) -> int:
    return max(size.width, settings.model.width)
