"""Giving the jobs that run side by side on one machine their GPUs. It imports no torch."""

import fcntl
import itertools
import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import IO

from hubwarp._native import peers
from hubwarp.files import digest, locked
from hubwarp.progress import log

# From the workflow to its jobs. They cannot count the GPUs themselves: CUDA reads its variable
# only once.
_POOL, _VISIBLE = "HUBWARP_GPU_POOL", "CUDA_VISIBLE_DEVICES"
_SECONDS_BETWEEN_TRIES = 0.2

JOBS_A_GPU = 4
"""The most small jobs that share a GPU. Each has a CUDA context of its own."""


def visible_gpus() -> list[str]:
    """As CUDA_VISIBLE_DEVICES names them. CUDA stops at the first name that it does not know."""
    count = peers.count_gpus()
    named = os.environ.get(_VISIBLE) or ",".join(map(str, range(count)))
    return [name.strip() for name in named.split(",")][:count]


def offer_gpus(gpus: list[str], locks: Path) -> None:
    """Has the jobs that this process starts take turns at these GPUs."""
    os.environ[_POOL] = json.dumps({"gpus": gpus, "locks": str(locks.resolve())})


@contextmanager
def leased_gpus(wanted: int) -> Iterator[None]:
    """Waits for that many of the offered GPUs, or all if there are fewer, and hides the rest.

    It must come before any use of CUDA. Without an offer it does nothing. A kill ends the lease.
    """
    pool = json.loads(os.environ.get(_POOL) or "{}")
    if not wanted or not pool.get("gpus"):
        yield
        return
    gpus, held = pool["gpus"], set[str]()
    (folder := Path(pool["locks"])).mkdir(parents=True, exist_ok=True)
    with ExitStack() as leases:
        files = {gpu: leases.enter_context((folder / digest(gpu)).open("a")) for gpu in gpus}
        with locked(folder / "queue"):  # Two jobs with half of their GPUs would wait for ever.
            while len(held) < min(wanted, len(gpus)):
                free = (gpu for gpu in gpus if gpu not in held and _try_lock(files[gpu]))
                if gpu := next(free, None):
                    held.add(gpu)
                else:
                    time.sleep(_SECONDS_BETWEEN_TRIES)
        _show_only([gpu for gpu in gpus if gpu in held])
        yield


def share_a_gpu() -> None:
    """As `leased_gpus(1)`, but beside other small jobs, and until this process ends.

    A process keeps its CUDA context between jobs, so `leased_gpus` waits for its end.
    """
    pool = json.loads(os.environ.get(_POOL) or "{}")
    if pool.get("gpus"):
        gpu, _ = _shared_lease(tuple(pool["gpus"]), Path(pool["locks"]))
        _show_only([gpu])


def gpus_are_awaited() -> bool:
    """Whether this process shares a GPU while a job waits for some. It should then end."""
    if not _shared_lease.cache_info().currsize:
        return False
    with Path(json.loads(os.environ[_POOL])["locks"], "queue").open("a+") as queue:
        return not _try_lock(queue, fcntl.LOCK_SH)


@cache
def _shared_lease(gpus: tuple[str, ...], folder: Path) -> tuple[str, ExitStack]:
    """The GPU with the first free slot, and the open files that hold the two."""
    folder.mkdir(parents=True, exist_ok=True)
    with locked(folder / "queue"):
        while True:
            for slot, gpu in itertools.product(range(JOBS_A_GPU), gpus):
                with ExitStack() as files:
                    whole = files.enter_context((folder / digest(gpu)).open("a+"))
                    own = files.enter_context((folder / digest([gpu, slot])).open("a"))
                    if _try_lock(whole, fcntl.LOCK_SH) and _try_lock(own):
                        return gpu, files.pop_all()
            time.sleep(_SECONDS_BETWEEN_TRIES)


def _show_only(gpus: list[str]) -> None:
    os.environ[_VISIBLE] = ",".join(gpus)
    log.info("this job's %s is %s", _VISIBLE, os.environ[_VISIBLE])


def _try_lock(file: IO[str], kind: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        log.warning(
            "%s is on a disk without file locks, so jobs may land on the same GPU; allow only as "
            "many GPUs in %s as a run has ranks",
            *(Path(file.name).parent, _VISIBLE),
        )
    return True
