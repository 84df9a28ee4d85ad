"""Every cache policy's hit rate, replayed on the batches that training would read."""

import statistics
from collections.abc import Iterator
from itertools import islice
from typing import Any

from hubwarp.cache.policy import POLICIES, Workload, ranking
from hubwarp.cache.replay import replay
from hubwarp.config.benchmark import Benchmark
from hubwarp.config.sizes import cache_rows
from hubwarp.graph.store import GraphStore
from hubwarp.partition.assign import assign, resolve
from hubwarp.partition.parts import part_of
from hubwarp.studies.columns import cell
from hubwarp.training.job import parts_needed


def compare_policies(store: GraphStore, benchmark: Benchmark) -> Iterator[dict[str, Any]]:
    """With several parts, a rate is the mean of theirs."""
    csr, nodes = store.csr, store.csr.num_nodes
    for point in benchmark.points():
        settings, sampler = point.settings, point.settings.sampler
        row_bytes = store.features.shape[1] * (4 if settings.train.storage == "fp32" else 2)
        sizes = {size: cache_rows(size, nodes, row_bytes) or 0 for size in benchmark.sizes}
        batch_size = sampler.batch_size
        if sampler.global_batch_size is not None:
            batch_size = sampler.global_batch_size // settings.train.ranks
        hops, method = len(sampler.fanouts), resolve(settings.partition.method)
        shares = assign(csr, store.nodes_in("train"), parts_needed(settings), hops, method)

        rates = []
        for index, train in enumerate(shares):
            if len(train):
                workload = Workload(part_of(csr, train, hops), sampler.fanouts, batch_size)
                rankings = {policy: ranking(policy, workload) for policy in POLICIES}
                warm_up = workload.batches_an_epoch
                trace = islice(workload.trace(0, index), warm_up * (1 + benchmark.repeats))
                rates.append(replay(trace, warm_up, nodes, rankings, list(sizes.values())))

        case = {"variant": point.variant} | {key: cell(v) for key, v in point.swept.items()}
        for policy in dict.fromkeys(name for name, _ in rates[0]):
            for size, rows in sizes.items():
                rate = statistics.mean(each[policy, rows] for each in rates)
                found = {"policy": policy, "size": size, "cache_rows": rows, "cache_hit_rate": rate}
                yield case | found | {"repeats": benchmark.repeats}
