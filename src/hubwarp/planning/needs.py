"""This module estimates the threads, memory, time and GPUs that each job asks of a cluster.

The estimates follow from the job's sizes, and each retry doubles the memory and the time. Nothing
here looks for a GPU, since the node that plans seldom has one.
"""

import json
import math
from pathlib import Path
from typing import NamedTuple

from hubwarp.config.benchmark import Benchmark
from hubwarp.config.cluster import Cluster
from hubwarp.config.dataset import Dataset
from hubwarp.config.section import flatten
from hubwarp.config.settings import Settings
from hubwarp.config.sources import SyntheticSource
from hubwarp.data.formats.layout import source_files
from hubwarp.planning.plan import GraphJob, PartitionJob
from hubwarp.planning.sizes import TIME_BYTES, Size
from hubwarp.runtime.gpus import JOBS_A_GPU
from hubwarp.runtime.host import MOST_PINNED
from hubwarp.runtime.small import can_share, is_small

_GIB = 2**30
_THREADS = 8
_THREADS_A_GPU = 4
_LEAST_MINUTES = 15
_MARGIN = 1 / MOST_PINNED
"""A run asks for this many times its estimated memory, so that its features can be pinned."""
_MATRICES_A_LAYER = 4
_LAYERS_ON_A_GPU = 6 * _GIB
"""Exact evaluation is taken to stay on a cluster's GPU if two layers' outputs take no more."""
_MOST_LAYERS_IN_RAM = 64 * _GIB
"""Larger outputs are left to spill to the disk."""
_COMPRESSED = {".parquet", ".duckdb", ".gz", ".bz2", ".xz", ".zst", ".zip"}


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
        factor = 2 ** (attempt - 1)
        spans = self.hosts > 1
        memory = factor * math.ceil(self.memory_bytes / 2**20)
        # Slurm's --gpus counts the GPUs of the whole job, and --gres counts the GPUs of each node.
        gres = ":".join(filter(None, ["gpu", cluster.gpu_type, str(self.gpus)]))
        asked: dict[str, int | str | None] = {
            "mem_mb": memory,
            "mem_mb_per_cpu": math.ceil(memory / self.threads) if by_core else None,
            "cpus_per_task": None,  # The executor then uses the job's threads.
            "runtime": factor * (_LEAST_MINUTES + math.ceil(self.seconds / 60)),
            "nodes": self.hosts,  # Slurm could otherwise spread the GPUs over several nodes.
            "gpu": 0 if spans else self.gpus,
            "gpu_model": (not spans and self.gpus and cluster.gpu_type) or None,
            "gres": gres if spans and self.gpus else None,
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


def to_import(job: GraphJob, *, has_gpu_runs: bool = False) -> Needs:
    """Returns the needs of an import.

    A text model gets a GPU only if the graph `has_gpu_runs`, since a cluster may have no GPU.
    """
    dataset = Dataset.parse(json.loads(job.dataset))
    source = dataset.source
    holds_edges = dataset.task == "links" or dataset.has_events
    if isinstance(source, SyntheticSource):
        nodes = sum(source.nodes_by_type.values()) if source.typed else source.nodes
        event_bytes = TIME_BYTES if dataset.has_events else 0
        size = Size(nodes, 2 * source.edges_drawn, source.features, 0, event_bytes)
        # The features are written a block at a time.
        memory = 1.3 * _GIB + 1.5 * size.edge_bytes + 192 * nodes
        memory += 80 * source.edges_drawn if holds_edges else 0
        return Needs(_THREADS, memory, size.store_bytes / 5e6)
    files = list(map(Path, job.downloads) if job.downloads else source_files(source).values())
    keys = flatten(source.model_dump(exclude_defaults=True))
    embeds = any(key.endswith(".text_model") for key in keys)
    unpacked = 0
    memory = (2.0 if source.format == "database" and not embeds else 4.0) * _GIB
    for file in filter(Path.exists, files):
        unpacked += 3 * file.stat().st_size
        memory += _held_for_a_byte(file, source.format, holds_edges) * file.stat().st_size
    return Needs(_THREADS, memory, unpacked / 5e6, gpus=1 if embeds and has_gpu_runs else 0)


def _held_for_a_byte(file: Path, form: str, holds_edges: bool) -> float:
    """Returns the bytes of memory that an import takes for each byte of one of its files."""
    suffixes = set(file.suffixes)
    if ".safetensors" in suffixes:
        return 2
    if form == "database":
        return 27 if suffixes & _COMPRESSED else 9
    if holds_edges:
        return 16
    # For most formats, a reader keeps only per-node data in memory and streams the rest in blocks.
    return 3 if form == "planetoid" or suffixes & {".json", ".mtx"} else 0.25


def to_reorder(size: Size) -> Needs:
    return Needs(_THREADS, _GIB + size.store_bytes + 2 * size.edge_bytes, size.store_bytes / 2e7)


def to_preaggregate(size: Size) -> Needs:
    seconds = 2e-9 * size.edges * min(size.values_a_row, 1024) + size.feature_bytes / 1e7
    return Needs(_THREADS, 2 * _GIB + size.store_bytes, seconds)


def to_partition(size: Size, job: PartitionJob) -> Needs:
    memory = (100 if job.method == "metis" else 16) * size.edges
    memory += (4 * job.parts + 64 * _THREADS) * size.nodes
    seconds = size.edges * (2e-6 + 5e-8 * job.parts)
    if job.method == "pagraph":
        seconds += 1e-11 * size.train * size.edges
    return Needs(_THREADS, 2 * _GIB + memory, seconds)


def to_evaluate(size: Size, settings: Settings) -> Needs:
    size = size.as_read(settings)
    ranks = settings.train.ranks // settings.train.hosts
    gpus = 0 if settings.wanted_device[0] == "cpu" else ranks
    threads = _THREADS_A_GPU * ranks if gpus else max(_THREADS, ranks)
    predicts_all = settings.evaluate.nodes == "all" and not size.event_bytes
    examples = size.nodes if predicts_all else size.train + size.held_out
    seconds = _seconds_to_infer(size, settings, examples) + 2e-5 * examples
    return Needs(threads, _memory_of_a_run(size, settings, examples, each_rank=0), seconds, gpus)


def _seconds_to_infer(size: Size, settings: Settings, examples: int) -> float:
    on_cpu = settings.wanted_device[0] == "cpu"
    fanouts = settings.event_fanouts if size.event_bytes else settings.evaluation_fanouts
    read: float = size.edges * len(settings.fanouts)
    if fanouts:
        has_two_ends = size.event_bytes or settings.task == "links"
        read = (2 if has_two_ends else 1) * examples * _tree(size, fanouts)
    return read * _widest(size, settings) * (2e-9 if on_cpu else 2e-10)


def _memory_of_a_run(size: Size, settings: Settings, examples: int, each_rank: float) -> float:
    """Returns the RAM to ask for, for a job that evaluates so many examples.

    A rank holds `each_rank` bytes beyond an evaluation's. The store's mapped files count once,
    since a host's ranks share them.
    """
    on_cpu = settings.wanted_device[0] == "cpu"
    ranks = settings.train.ranks // settings.train.hosts
    process = (0.7 if on_cpu else 1.5) * _GIB
    each_rank += process + 24 * size.nodes + 4 * size.nodes * settings.model.embedding_width
    if size.nonzeros is not None:  # Each row has an address and a length.
        each_rank += 32 * size.nodes
    shared: float = size.feature_bytes + size.edge_bytes + size.example_bytes + 24 * size.nodes
    if settings.task == "links":  # The links that are ranked have their nodes' outputs at hand.
        shared += size.edge_bytes + 4 * size.nodes * settings.model.width
    layers = 0.0
    if not (settings.evaluation_fanouts or size.event_bytes):
        # Exact evaluation holds two layers' outputs, for all nodes that the later layers read.
        for hops in range(1, len(settings.fanouts))[-2:]:
            rows = min(size.nodes, examples * _tree(size, [-1] * hops))
            layers += 4 * rows * settings.model.width
    if layers > _MOST_LAYERS_IN_RAM or (layers <= _LAYERS_ON_A_GPU and not on_cpu):
        layers = 0
    # The layers' outputs would spill if they took over half of the RAM.
    return max(_MARGIN * (shared + ranks * each_rank + layers), 2.1 * layers)


def _step_bytes(size: Size, settings: Settings) -> float:
    """Estimates the memory of a step on the CPU."""
    sampler = settings.sampler
    batch_size = size.train if sampler.batch_size == "all" else sampler.batch_size
    if sampler.global_batch_size:
        batch_size = sampler.global_batch_size // settings.train.ranks
    targets = batch_size * (2 + sampler.negatives if settings.task == "links" else 1)
    values = 0.0
    for hops in range(len(settings.fanouts)):
        reached = targets * _tree(size, settings.fanouts[:hops])
        rows = reached if size.event_bytes else min(reached, size.nodes)
        is_first_layer = hops == len(settings.fanouts) - 1
        values += rows * (_widest(size, settings) if is_first_layer else settings.model.width)
    return 4 * _MATRICES_A_LAYER * values


def to_train(size: Size, settings: Settings, *, probing: bool = False) -> Needs:
    """Returns the needs of a training job, or with `probing` those of a single epoch.

    A host's ranks share the memory-mapped features, and each rank has its own part of the graph and
    its own workers.
    """
    sampler = settings.sampler
    train = settings.train
    gpus = to_evaluate(size, settings).gpus
    originals = size.bytes_to_narrow(settings)
    size = size.as_read(settings)
    helpers = 2 * sampler.workers
    ranks = train.ranks // train.hosts
    threads = ranks * (_THREADS_A_GPU + helpers * (sampler.threads or 1))
    # A checkpoint holds the embeddings, their two moments and the best epoch's.
    each_rank = helpers * _GIB / 4 + 16 * size.nodes * settings.model.embedding_width
    if train.ranks > 1:
        each_rank += size.edge_bytes + (_GIB / 2 if gpus else 0)  # These are its part and NCCL.
    if not gpus:
        each_rank += size.feature_bytes + _step_bytes(size, settings)  # The cache lies in RAM.

    steps = 1.0
    if sampler.batch_size != "all":
        steps = size.train / (sampler.global_batch_size or sampler.batch_size * train.ranks)
    ends = 2 + sampler.negatives if settings.task == "links" else 1
    targets = size.train * ends / train.ranks
    if sampler.steps and sampler.steps < steps:
        targets = targets * sampler.steps / steps
        steps = sampler.steps
    drawn = targets * _tree(size, settings.fanouts)
    if not size.event_bytes:  # The examples of a batch share their neighbours.
        drawn = min(drawn, math.ceil(steps) * size.edges * len(settings.fanouts))
    on_host = not gpus or sampler.workers or sampler.device == "cpu"
    epoch = drawn * _widest(size, settings) * (3e-9 if on_host else 1e-10)
    epochs = 1 if probing else train.epochs
    validation = _seconds_to_infer(size, settings, size.held_out) / 4
    seconds = epochs * epoch + math.ceil(epochs / train.eval_every) * validation
    memory = _memory_of_a_run(size, settings, size.held_out, each_rank) + originals
    return Needs(threads, memory, seconds, gpus, train.hosts)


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
    memory = 0.0
    seconds = 0.0
    for size in sizes:
        labelled = min(size.nodes, 12 * size.train)
        edge_bytes = 24 + 2 * size.event_bytes
        tables = 32 * labelled * size.values_a_sum
        memory = max(memory, size.store_bytes + edge_bytes * size.edges + tables)
        seconds += 2e-3 * size.held_out if size.event_bytes else 0
        seconds += 600 + 1e-5 * size.edges + 1e-4 * min(size.nodes, size.train) * size.values_a_sum
    return Needs(1, 8 * _GIB + int(memory), seconds)


def to_benchmark(sizes: list[Size], benchmark: Benchmark) -> Needs:
    memory = 16 * _GIB + max(3 * size.store_bytes + 64 * size.edges for size in sizes)
    seconds = len(benchmark.points()) * sum(600 + 1e-5 * size.edges for size in sizes)
    gpus = 0 if benchmark.wanted_device == "cpu" else 1
    return Needs(_THREADS, memory, seconds, gpus)


def _tree(size: Size, fanouts: list[int]) -> float:
    """Returns the number of nodes that one target draws."""
    degree = size.edges / max(size.nodes, 1)
    return math.prod(1.0 + (degree if fanout < 0 else fanout) for fanout in fanouts)


def _widest(size: Size, settings: Settings) -> float:
    return max(size.values_a_row, settings.model.width)
