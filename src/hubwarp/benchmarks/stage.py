"""The benchmark stage measures graph stores, and writes one tidy table."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from hubwarp.benchmarks import counters
from hubwarp.benchmarks.ablation import compare_ablation, compare_assignments
from hubwarp.benchmarks.cases import Rows
from hubwarp.benchmarks.commands import compare_commands
from hubwarp.benchmarks.convergence import follow_convergence
from hubwarp.benchmarks.epochs import compare_epochs
from hubwarp.benchmarks.libraries import compare_aggregation, compare_attention
from hubwarp.benchmarks.memory import measure_memory
from hubwarp.benchmarks.phases import time_phases
from hubwarp.benchmarks.policies import compare_partitions, compare_policies
from hubwarp.config.benchmark import BENCHMARK_VERSION, KERNELS, Benchmark
from hubwarp.errors import HubwarpError
from hubwarp.progress import log, progress
from hubwarp.runtime.devices import count_gpus
from hubwarp.runtime.host import thread_budget
from hubwarp.runtime.provenance import commit, cpu_name, versions
from hubwarp.spreadsheet import write_table
from hubwarp.store.store import GraphStore

_KINDS: dict[str, Callable[[GraphStore, Benchmark, str], Rows]] = {
    "aggregation": compare_aggregation,
    "attention": compare_attention,
    "ablation": compare_ablation,
    "assignment": compare_assignments,
    "epoch": compare_epochs,
    "phases": time_phases,
    "memory": measure_memory,
    "convergence": follow_convergence,
    "command": compare_commands,
    "cache": compare_policies,
    "partition": compare_partitions,
}
_COUNTED = ("launches", "atomic_bytes", "sectors_per_request")


def benchmark(stores: Sequence[Path], settings: Benchmark, out: Path) -> None:
    wanted = settings.wanted_device
    device = "cuda" if count_gpus(wanted, f"the {settings.kind} benchmark's device") else "cpu"
    torch.set_num_threads(thread_budget())
    measured = [_measure(GraphStore(folder), settings, device) for folder in stores]
    if settings.kind == "ablation":
        counts = counters.count(stores, settings.widths, settings.heads)
        for place, rows in enumerate(measured):
            for row in rows:
                key = (place, row["operation"], row["width"], row["method"])
                row |= dict.fromkeys(_COUNTED) | counts.get(key, {})

    name = torch.cuda.get_device_name() if device == "cuda" else f"CPU, {thread_budget()} threads"
    setting = {"kind": settings.kind, "device": name, "cpu": cpu_name(), "threads": thread_budget()}
    table = pd.DataFrame([row for rows in measured for row in rows])
    table = table.assign(**setting, **versions(), commit=commit(), version=BENCHMARK_VERSION)
    for column in table.columns:
        if column.endswith("_bytes") or column in (
            "repeats",
            "slow_steps",
            "launches",
            "cache_rows",
        ):
            table[column] = table[column].astype(float).round().astype("Int64")
    write_table(table, out, "%.4g")
    log.info("wrote %s: %d rows, from %s", out, len(table), name)


def _measure(store: GraphStore, settings: Benchmark, device: str) -> list[dict[str, Any]]:
    name = store.meta.name
    rows = []
    graph = {"dataset": name} | store.meta.model_dump(include={"synthetic", "nodes", "edges"})
    torch.manual_seed(0)
    with progress(f"{settings.kind} on {name}", None, "rows") as advance:
        try:
            for row in _KINDS[settings.kind](store, settings, device):
                rows.append(graph | row)
                log.info("%s", rows[-1])  # If a later case fails, the log still has this row.
                advance(1)
        except torch.OutOfMemoryError:
            if settings.kind not in KERNELS:
                raise HubwarpError(
                    f"training on {name} ran out of GPU memory; lower the benchmark's cache.size, "
                    "sampler.batch_size or model.hidden"
                ) from None
            raise HubwarpError(
                f"{name} and its float64 reference do not fit on the GPU; lower the benchmark's "
                "widths, or leave the data set out"
            ) from None
    return rows
