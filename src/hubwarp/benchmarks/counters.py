"""This module counts the ladder's launches and, with Nsight Compute (ncu), its memory traffic.

Counting comes after all timing, since a profiler slows every later launch of its process. Under
ncu, this module runs each method once, and launches a marker kernel after each.
"""

import csv
import shutil
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import product
from pathlib import Path

import torch

from hubwarp.benchmarks.ladder import RUNGS, Convolution, Ladder
from hubwarp.benchmarks.measure import Row
from hubwarp.config.benchmark import Benchmark
from hubwarp.progress import log
from hubwarp.store.store import GraphStore

_COUNTED = (*RUNGS, "hubwarp")
_MARKER = "spin_kernel"
_SECTOR_BYTES = 32
_METRICS = {
    "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum": "sectors",
    "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum": "requests",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_red.sum": "atomic",
    "l1tex__t_sectors_pipe_lsu_mem_global_op_atom.sum": "atomic",
}


def add_counts(tables: Sequence[list[Row]], stores: Sequence[Path], settings: Benchmark) -> None:
    """Adds the counts to the rows of the ablation benchmark, which has a table for each store."""
    counts: dict[tuple[int, str, int, str], Row] = {}
    for place, folder in enumerate(stores):
        ladder = Ladder(GraphStore(folder), settings.heads)
        for width in settings.widths:
            x, methods = ladder.features(width), ladder.methods("attention")
            for name in ("unfused GAT", "fused GAT", "hubwarp"):
                # The method's row already says that it ran out of memory.
                with suppress(torch.OutOfMemoryError):
                    launches = _launches(methods[name], x)
                    counts[place, "attention", width, name] = {"launches": launches}
        del ladder, x, methods
    torch.cuda.empty_cache()
    cases = product(range(len(stores)), ["mean"], settings.widths, _COUNTED)
    counts.update(zip(cases, _under_ncu(stores, settings.widths), strict=False))
    for place, rows in enumerate(tables):
        for row in rows:
            row |= dict.fromkeys(("launches", "atomic_bytes", "sectors_per_request"))
            row |= counts.get((place, row["operation"], row["width"], row["method"]), {})


def _launches(method: Convolution, x: torch.Tensor) -> int | None:
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CUDA], acc_events=True
    ) as profile:
        method(x)
        torch.cuda.synchronize()
    on_gpu = [e for e in profile.events() if e.device_type == torch.autograd.DeviceType.CUDA]
    return len(on_gpu) or None  # The count is unknown if the host allows no tracing.


def _under_ncu(stores: Sequence[Path], widths: Sequence[int]) -> list[dict[str, float]]:
    ncu = shutil.which("ncu")
    if not ncu:
        log.warning("ncu is not on the PATH, so atomic traffic and sectors are not counted")
        return []
    with tempfile.NamedTemporaryFile("r") as report:
        command = [ncu, "--csv", "--print-units", "base", "--log-file", report.name]
        command += ["--metrics", ",".join(_METRICS), "--profile-from-start", "off"]
        command += ["--clock-control", "none", sys.executable, "-P", "-m", __name__]
        command += [",".join(map(str, widths)), *map(str, stores)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        text = Path(report.name).read_text()
        found = read_report(text)
    if len(found) == len(stores) * len(widths) * len(_COUNTED):
        return found
    errors = [line for line in text.splitlines() if "ERROR" in line] or [done.stderr[-300:]]
    log.warning("ncu read no counters, so their columns stay empty: %s", errors[0])
    return []


def read_report(text: str) -> list[dict[str, float]]:
    """Parses ncu's CSV, and returns the traffic of the kernels before each marker."""
    found = []
    sums = defaultdict[str, float](float)
    marker = None
    for row in csv.DictReader(line for line in text.splitlines() if line.startswith('"')):
        if _MARKER not in row["Kernel Name"]:
            try:
                sums[_METRICS[row["Metric Name"]]] += float(row["Metric Value"].replace(",", ""))
            except ValueError:  # The GPU lacks the counter.
                return []
        elif marker != row["ID"]:
            per_request = sums["sectors"] / max(sums["requests"], 1)
            found.append(
                {"atomic_bytes": _SECTOR_BYTES * sums["atomic"], "sectors_per_request": per_request}
            )
            marker = row["ID"]
            sums.clear()
    return found


def _main(widths: str, *stores: str) -> None:
    for folder in stores:
        ladder = Ladder(GraphStore(Path(folder)), heads=1)
        methods = ladder.methods("mean")
        for x in map(ladder.features, map(int, widths.split(","))):
            # This first call keeps what hubwarp derives from the graph out of the counts.
            methods["hubwarp"](x)
            torch.cuda.synchronize()
            with torch.cuda.profiler.profile():
                for name in _COUNTED:
                    methods[name](x)
                    torch.cuda._sleep(1)  # noqa: SLF001
                torch.cuda.synchronize()


if __name__ == "__main__":
    _main(*sys.argv[1:])
