"""This module tunes and forks a job's process, and describes a child's failure."""

import atexit
import gc
import os
import warnings
from collections.abc import Callable, Sequence

from hubwarp.errors import HubwarpError, killed_by
from hubwarp.progress import log_file
from hubwarp.runtime.host import thread_budget
from hubwarp.runtime.warm.client import end_with_parent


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
