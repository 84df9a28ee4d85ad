"""This module holds the benchmarks' ways to time, and writes their rows."""

import math
import statistics
import subprocess
import sys
import time
import timeit
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import psutil
import torch
from torch import Tensor

from hubwarp.errors import HubwarpError
from hubwarp.runtime.provenance import commit, versions
from hubwarp.spreadsheet import write_table

T = TypeVar("T")
Row = dict[str, Any]
Rows = Iterator[Row]
Method = Callable[[], Sequence[Tensor]]

_TOLERANCE = 1e-5
_TURNS = 3
_MILLISECONDS_EACH = 1500
_MILLISECONDS_TO_WARM = 25
_FLUSH_BYTES = 256 * 2**20


def write_rows(rows: list[Row], out: Path, setting: Row, version: int | None = None) -> None:
    """Writes a table whose rows end with `setting`, the software, and any version of the format."""
    table = pd.DataFrame(rows).assign(**setting, **versions(), commit=commit())
    if version:
        table["version"] = version
    whole = table.filter(regex="_bytes$|^(repeats|slow_steps|launches|cache_rows)$")
    write_table(table.assign(**whole.astype(float).round().astype("Int64")), out, "%.4g")


def timed(function: Callable[..., T], *arguments: Any, **keywords: Any) -> tuple[float, T]:
    """Calls the function, and returns its seconds by the wall clock and its result."""
    began = time.perf_counter()
    result = function(*arguments, **keywords)
    return time.perf_counter() - began, result


def cpu_seconds() -> float:
    """Returns the CPU time that this process and its running children have taken so far."""
    total = time.process_time()
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            times = child.cpu_times()
            total += times.user + times.system
    return total


def timed_module(arguments: list[str], folder: Path) -> tuple[float, str]:
    """Runs `python -m` with these arguments in the folder, and returns its seconds and output."""
    command = [sys.executable, "-P", "-m", *arguments]
    seconds, done = timed(subprocess.run, command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise HubwarpError(f"{arguments[0]} failed in the benchmark:\n{done.stderr[-2000:]}")
    return seconds, done.stdout


@contextmanager
def poisoned_memory() -> Iterator[None]:
    """Fills new tensors with NaN, so that an unwritten output cannot pass as an earlier result."""
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        torch.use_deterministic_algorithms(False)


def compare(methods: Mapping[str, Method], expected: Sequence[Tensor], repeats: int) -> list[Row]:
    """Returns a row for each method, whose results must match the float64 `expected` to be timed.

    The methods take turns, so that a drift in the machine's speed falls on all of them.
    """
    device = expected[0].device
    rows = {name: _check(name, method, expected) for name, method in methods.items()}
    times: dict[str, list[float]] = {name: [] for name in methods if "note" not in rows[name]}
    flush_bytes = _FLUSH_BYTES if device.type == "cuda" else 0
    flush = torch.empty(flush_bytes, dtype=torch.uint8, device=device)
    estimates = {name: max(_burst(methods[name], 1, flush)[0], 0.25) for name in times}
    for _ in range(_TURNS):
        for name, taken in times.items():
            warm = int(_MILLISECONDS_TO_WARM / estimates[name])
            calls = math.ceil(min(repeats, _MILLISECONDS_EACH / estimates[name]) / _TURNS)
            taken += _burst(methods[name], warm + calls, flush)[warm:]
    for name, taken in times.items():
        rows[name] |= spread(taken, "ms")
    return [{"method": name} | row for name, row in rows.items()]


def spread(times: Sequence[float], unit: str = "seconds") -> Row:
    """Returns the median, the least and the greatest of the times, and their number, as cells."""
    ends = {f"min_{unit}": min(times), f"max_{unit}": max(times)}
    return {unit: statistics.median(times)} | ends | {"repeats": len(times)}


def _check(name: str, method: Method, expected: Sequence[Tensor]) -> Row:
    on_gpu = expected[0].is_cuda
    row: Row = {}
    try:
        row["relative_error"] = _worst_error(_checked_call(method), expected)
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
            before = torch.cuda.memory_allocated()
            method()
            row["added_bytes"] = torch.cuda.max_memory_allocated() - before
    except torch.OutOfMemoryError:
        return {"note": "out of memory"}
    if not row["relative_error"] <= _TOLERANCE:  # NaN fails too.
        raise HubwarpError(f"{name} is off by {row['relative_error']:.1e}, so it is not timed")
    return row


def _checked_call(method: Method) -> Sequence[Tensor]:
    """Calls the method with poisoned memory, or without if the memory then runs out.

    Poisoning also turns on torch's deterministic scatters, which need more memory than PyG's own.
    """
    with suppress(torch.OutOfMemoryError), poisoned_memory():
        return method()
    torch.cuda.empty_cache()
    return method()


def _worst_error(results: Sequence[Tensor], expected: Sequence[Tensor]) -> float:
    errors = [
        (result.detach() - reference).norm() / reference.norm().clamp(min=1e-30)
        for result, reference in zip(results, expected, strict=True)
    ]
    return torch.stack(errors).max().item()


def _burst(method: Method, calls: int, flush: Tensor) -> list[float]:
    """Returns each call's milliseconds. As in training, no call waits for the GPU to finish."""
    if not flush.is_cuda:
        return [1000 * seconds for seconds in timeit.repeat(method, repeat=calls, number=1)]
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(calls)]
    for start, end in events:
        flush.zero_()  # Nothing of the last call stays in the L2 cache.
        start.record()
        method()
        end.record()
    torch.cuda.synchronize()
    return [start.elapsed_time(end) for start, end in events]
