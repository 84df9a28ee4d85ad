"""This module tunes a job's process, logs its time and memory, and describes its failure."""

import atexit
import gc
import os
import re
import resource
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from hubwarp.errors import HubwarpError, killed_by
from hubwarp.progress import log, log_file
from hubwarp.runtime.host import thread_budget
from hubwarp.runtime.warm.client import end_with_parent

_TOOK = "the job took {} s"
_PEAK = "peaked at {} MiB, with mapped files"


def spare_the_collector() -> None:
    """Makes full garbage collections rare, and skips the one at exit.

    Importing torch makes a million lasting objects, and scanning them takes a sixth of a short job.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def wait_passively() -> None:
    """Has OpenMP's idle threads sleep after a brief spin. Call this before OpenMP is loaded.

    By default they spin for milliseconds. Beside other busy processes they then take the core of
    the thread that they wait for, and training runs ten times slower.
    """
    settings = {"OMP_WAIT_POLICY": "PASSIVE", "GOMP_SPINCOUNT": "1000"}
    if os.environ.keys().isdisjoint(settings):
        os.environ.update(settings)


def in_forks(calls: Sequence[Callable[[], None]]) -> None:
    """Makes calls that hold the GIL on all of a job's cores. The calls must not use torch."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import get_context

    workers = min(len(calls), thread_budget())
    if workers < 2:
        for call in calls:
            call()
        return
    with ProcessPoolExecutor(workers, get_context("fork"), end_with_parent, (os.getpid(),)) as pool:
        with warnings.catch_warnings(action="ignore"):  # Arrow's thread is safe to fork.
            started = [pool.submit(call) for call in calls]
        for each in started:
            each.result()


def ending(name: str, status: int) -> HubwarpError:
    """Returns the error for a child process that has failed without saying why."""
    how = f"was {killed_by(-status)}" if status < 0 else f"exited with status {status}"
    return HubwarpError(f"{name} {how}", see_the_log())


def see_the_log() -> str:
    return f"see {log_file() or 'the output above'}"


@contextmanager
def logging_usage() -> Iterator[None]:
    """Ends a workflow job's log with the time and the memory that the job took."""
    began = time.perf_counter()
    yield
    seconds = round(time.perf_counter() - began, 1)
    log_peak(f"{_TOOK.format(seconds)}, and its process")


def log_peak(who: str) -> None:
    """Logs the peak resident size. Linux includes what the process held before its `exec`."""
    log.info("%s %s", who, _PEAK.format(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024))


def logged_usage(log_path: Path) -> dict[str, float] | None:
    """Reads a finished job's seconds from its log, and the peak of its process or first rank."""
    text = log_path.read_text()
    took = re.search(_TOOK.format(r"([\d.]+)"), text)
    peaks = re.findall(_PEAK.format(r"(\d+)"), text)
    if not took:
        return None
    return {"seconds": float(took[1]), "peak_bytes": max(map(int, peaks)) * 2**20}
