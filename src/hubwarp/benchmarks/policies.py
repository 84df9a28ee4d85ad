"""These benchmarks measure partitions, and cache policies' hit rates on training's batches."""

import time
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from hubwarp.benchmarks.cases import Rows
from hubwarp.benchmarks.measure import spread
from hubwarp.benchmarks.replay import REFERENCES, replay
from hubwarp.cache.policy import POLICIES, Workload, ranking
from hubwarp.config.benchmark import Benchmark
from hubwarp.config.settings import Settings
from hubwarp.config.sizes import cache_rows
from hubwarp.graph.csr import top_percent_share
from hubwarp.partition.assign import assign, resolve
from hubwarp.partition.parts import PartSizes, part_of, prune, statistics_of
from hubwarp.plugins import Plugin
from hubwarp.reports.columns import cells
from hubwarp.runtime.job import parts_needed
from hubwarp.store.examples import NodeExamples
from hubwarp.store.sparse_table import SparseTable
from hubwarp.store.store import GraphStore


class _Division(NamedTuple):
    shares: list[np.ndarray]
    method: str
    seconds: list[float]
    statistics: dict[str, Any]


def compare_partitions(store: GraphStore, benchmark: Benchmark, device: str) -> Rows:
    for point in benchmark.points():
        made = _divide(store, point.settings, benchmark, benchmark.repeats)
        row: dict[str, Any] = {
            "parts": len(made.shares),
            "hops": len(point.settings.fanouts),
        }
        row |= {"partition_method": made.method} | made.statistics | spread(made.seconds)
        yield {"variant": point.variant} | cells(point.swept) | row


def compare_policies(store: GraphStore, benchmark: Benchmark, device: str) -> Rows:
    """Yields each policy's hit rates, averaged over the parts, with the partition's statistics."""
    nodes = store.csr.num_nodes
    skew = top_percent_share(store.csr.out_degree())
    for point in benchmark.points():
        settings = point.settings
        row_bytes = store.features.shape[1] * (
            4 if {settings.train.storage, store.meta.dtype} == {"fp32"} else 2
        )
        if isinstance(store.features, SparseTable):
            row_bytes = store.features.row_bytes
        sizes = {size: cache_rows(size, nodes, row_bytes) or 0 for size in benchmark.sizes}
        made = _divide(store, settings, benchmark, 1)
        division = {"partition_method": made.method, "assign_seconds": made.seconds[0]}
        division |= made.statistics | {"degree_skew": skew}
        rates = [
            _replay_part(store, settings, benchmark, index, own, list(sizes.values()))
            for index, own in enumerate(made.shares)
            if len(own)
        ]
        case = {"variant": point.variant} | cells(point.swept)
        for policy in dict.fromkeys(name for name, _ in rates[0]):
            for size, rows in sizes.items():
                whole, *epochs = np.mean([each[policy, rows] for each in rates], axis=0)
                found = {
                    "policy": policy,
                    "size": size,
                    "cache_rows": rows,
                    "cache_hit_rate": whole,
                }
                found |= {"min_hit_rate": min(epochs), "max_hit_rate": max(epochs)}
                yield case | found | {"repeats": benchmark.repeats} | division


def _divide(store: GraphStore, settings: Settings, benchmark: Benchmark, times: int) -> _Division:
    csr = store.csr
    hops = len(settings.fanouts)
    parts = parts_needed(settings)
    train = NodeExamples.of(store).nodes_in("train")
    seconds = []
    sizes = []
    if benchmark.train_share is not None:
        order = np.random.default_rng(0).permutation(csr.num_nodes)
        train = order[: max(1, int(benchmark.train_share * len(order)))]
    method = resolve(settings.partition.method, csr, len(train), parts, hops)
    for _ in range(times):
        began = time.perf_counter()
        shares = assign(csr, train, parts, hops, method)
        seconds.append(time.perf_counter() - began)
    for own in shares:
        held, lengths = prune(csr, own, hops)
        sizes.append(PartSizes(train=len(own), nodes=len(held), edges=int(lengths.sum())))
    return _Division(shares, method, seconds, statistics_of(csr, sizes))


def _replay_part(
    store: GraphStore,
    settings: Settings,
    benchmark: Benchmark,
    index: int,
    train: np.ndarray,
    sizes: list[int],
) -> dict[tuple[str, int], list[float]]:
    sampler = settings.sampler
    batch_size = len(train) if sampler.batch_size == "all" else sampler.batch_size
    if sampler.global_batch_size is not None:
        batch_size = sampler.global_batch_size // settings.train.ranks
    workload = Workload(
        part_of(store.csr, train, len(settings.fanouts)), settings.fanouts, batch_size
    )
    wanted: list[str] = [*benchmark.policies] if benchmark.policies else [*REFERENCES, *POLICIES]
    wanted += filter(Plugin.named, [settings.cache.policy])
    rankings = {name: ranking(name, workload) for name in wanted if name not in REFERENCES}
    batches = workload.batches_an_epoch
    trace = islice(workload.trace(0, index), batches * (1 + benchmark.repeats))
    return replay(trace, batches, store.csr.num_nodes, rankings, sizes, wanted)
