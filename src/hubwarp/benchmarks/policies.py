"""These benchmarks measure partitions, and cache policies' hit rates on training's batches."""

from itertools import islice

import numpy as np

from hubwarp.benchmarks.cases import Case
from hubwarp.benchmarks.measure import Row, Rows, spread, timed
from hubwarp.benchmarks.replay import REFERENCES, replay
from hubwarp.cache.policy import POLICIES, Workload, ranking
from hubwarp.cache.storage import dense_row_bytes
from hubwarp.config.sizes import cache_rows
from hubwarp.graph.csr import top_percent_share
from hubwarp.partition.assign import assign, resolve
from hubwarp.partition.parts import PartSizes, part_of, prune, statistics_of
from hubwarp.plugins import Plugin
from hubwarp.runtime.job import parts_needed
from hubwarp.store.examples import NodeExamples
from hubwarp.store.sparse_table import SparseTable


def compare_partitions(case: Case) -> Rows:
    shares, seconds, division = _divide(case, case.benchmark.repeats)
    yield {"parts": len(shares), "hops": len(case.settings.fanouts)} | division | spread(seconds)


def compare_policies(case: Case) -> Rows:
    """Yields each policy's hit rates, averaged over the parts, with the partition's statistics."""
    store, benchmark = case.store, case.benchmark
    storage = case.settings.train.storage
    row_bytes = dense_row_bytes(
        store.meta.width, store.meta.dtype if storage == "fp32" else storage
    )
    if isinstance(store.features, SparseTable):
        row_bytes = store.features.row_bytes
    sizes = {size: cache_rows(size, store.meta.nodes, row_bytes) or 0 for size in benchmark.sizes}
    shares, (seconds,), division = _divide(case, 1)
    division = {"partition_method": None, "assign_seconds": seconds} | division
    division["degree_skew"] = top_percent_share(store.csr.out_degree())
    rates = [
        _replay_part(case, index, own, list(sizes.values()))
        for index, own in enumerate(shares)
        if len(own)
    ]
    for policy in dict.fromkeys(name for name, _ in rates[0]):
        for size, rows in sizes.items():
            whole, *epochs = np.mean([each[policy, rows] for each in rates], axis=0)
            row = {"policy": policy, "size": size, "cache_rows": rows, "cache_hit_rate": whole}
            row |= {"min_hit_rate": min(epochs), "max_hit_rate": max(epochs)}
            yield row | {"repeats": benchmark.repeats} | division


def _divide(case: Case, times: int) -> tuple[list[np.ndarray], list[float], Row]:
    """Returns each part's training nodes, the seconds of each assignment, and the statistics."""
    csr = case.store.csr
    hops = len(case.settings.fanouts)
    parts = parts_needed(case.settings)
    train = NodeExamples.of(case.store).nodes_in("train")
    if case.benchmark.train_share is not None:
        order = np.random.default_rng(0).permutation(csr.num_nodes)
        train = order[: max(1, int(case.benchmark.train_share * len(order)))]
    method = resolve(case.settings.partition.method, csr, len(train), parts, hops)
    seconds = []
    for _ in range(times):
        took, shares = timed(assign, csr, train, parts, hops, method)
        seconds.append(took)
    sizes = []
    for own in shares:
        held, lengths = prune(csr, own, hops)
        sizes.append(PartSizes(train=len(own), nodes=len(held), edges=int(lengths.sum())))
    return shares, seconds, {"partition_method": method} | statistics_of(csr, sizes)


def _replay_part(
    case: Case, index: int, train: np.ndarray, sizes: list[int]
) -> dict[tuple[str, int], list[float]]:
    store, settings, benchmark, _ = case
    sampler = settings.sampler
    batch_size = len(train) if sampler.batch_size == "all" else sampler.batch_size
    if sampler.global_batch_size is not None:
        batch_size = sampler.global_batch_size // settings.train.ranks
    part = part_of(store.csr, train, len(settings.fanouts))
    workload = Workload(part, settings.fanouts, batch_size)
    wanted: list[str] = [*benchmark.policies] if benchmark.policies else [*REFERENCES, *POLICIES]
    wanted += filter(Plugin.named, [settings.cache.policy])
    rankings = {name: ranking(name, workload) for name in wanted if name not in REFERENCES}
    batches = workload.batches_an_epoch
    trace = islice(workload.trace(0, index), batches * (1 + benchmark.repeats))
    return replay(trace, batches, store.csr.num_nodes, rankings, sizes, wanted)
