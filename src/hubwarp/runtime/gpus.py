"""This module leases GPUs to the jobs that run side by side on a machine. It imports no torch."""

import fcntl
import itertools
import json
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from hubwarp._native import peers
from hubwarp.files import locked
from hubwarp.hashing import digest
from hubwarp.progress import log
from hubwarp.runtime.idle import idle_first

# The workflow passes the pool of GPUs to its jobs. They cannot count the GPUs themselves, since
# CUDA reads CUDA_VISIBLE_DEVICES only once.
_POOL = "HUBWARP_GPU_POOL"
_VISIBLE = "CUDA_VISIBLE_DEVICES"
_SECONDS_BETWEEN_TRIES = 0.2

JOBS_A_GPU = 4
"""At most this many small jobs share a GPU. Each job has a CUDA context of its own."""

_kept: tuple[str, ExitStack] | None = None
"""The GPU that this process keeps, and the open files that lock it."""


def visible_gpus() -> list[str]:
    """Returns the GPUs' names in CUDA_VISIBLE_DEVICES, up to the first that CUDA does not know."""
    count = peers.count_gpus()
    named = os.environ.get(_VISIBLE) or ",".join(map(str, range(count)))
    return [name.strip() for name in named.split(",")][:count]


def offer_gpus(gpus: list[str], locks: Path) -> None:
    """Has the jobs that this process starts take turns at these GPUs."""
    os.environ[_POOL] = json.dumps({"gpus": gpus, "locks": str(locks.resolve())})


@contextmanager
def leased_gpus(wanted: int) -> Iterator[None]:
    """Waits for `wanted` of the offered GPUs, or for all if there are fewer, and hides the rest.

    The lease must come before any use of CUDA. Without an offer nothing is awaited or hidden, and
    the idle GPUs only come first. A kill ends the lease.
    """
    pool = json.loads(os.environ.get(_POOL) or "{}")
    if not wanted:
        yield
        return
    if not pool.get("gpus"):
        with ExitStack() as claims:
            gpus = _allowed_gpus()
            if (ordered := idle_first(gpus, wanted, claims)) != gpus:
                _show_only(ordered)
            yield
        return
    gpus = pool["gpus"]
    held: set[str] = set()
    folder = Path(pool["locks"])
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as leases:
        files = {gpu: leases.enter_context((folder / digest(gpu)).open("a")) for gpu in gpus}
        # Jobs lease one at a time, since two that each held half of their GPUs would wait for ever.
        with locked(folder / "queue"):
            gpus = idle_first(gpus, wanted, leases)
            while len(held) < min(wanted, len(gpus)):
                free = (gpu for gpu in gpus if gpu not in held and _try_lock(files[gpu]))
                if gpu := next(free, None):
                    held.add(gpu)
                else:
                    time.sleep(_SECONDS_BETWEEN_TRIES)
        _show_only([gpu for gpu in gpus if gpu in held])
        yield


def keep_a_gpu(*, shared: bool) -> bool:
    """Leases one GPU until this process ends. If it is `shared`, other small jobs may use it too.

    A process keeps its CUDA context between jobs, so `leased_gpus` waits for the process to end.
    Without an offer, this function returns False and does nothing.
    """
    global _kept
    pool = json.loads(os.environ.get(_POOL) or "{}")
    if pool.get("gpus"):
        _kept = _kept or _lease_one(pool["gpus"], Path(pool["locks"]), shared=shared)
        _show_only([_kept[0]])
    return bool(pool.get("gpus"))


def gpus_are_awaited() -> bool:
    """Returns whether this process should end, since it keeps a GPU while a job awaits one."""
    if _kept is None:
        return False
    with Path(json.loads(os.environ[_POOL])["locks"], "queue").open("a+") as queue:
        return not _try_lock(queue, fcntl.LOCK_SH)


def _lease_one(gpus: list[str], folder: Path, *, shared: bool) -> tuple[str, ExitStack]:
    """Waits for a free slot, and returns its GPU and the open files that lock both."""
    folder.mkdir(parents=True, exist_ok=True)
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    with locked(folder / "queue"), ExitStack() as claims:
        gpus = idle_first(gpus, 1, claims)
        while True:
            for slot, gpu in itertools.product(range(JOBS_A_GPU), gpus):
                with ExitStack() as files:
                    gpu_file = files.enter_context((folder / digest(gpu)).open("a+"))
                    slot_file = files.enter_context((folder / digest([gpu, slot])).open("a"))
                    if _try_lock(gpu_file, kind) and _try_lock(slot_file):
                        files.enter_context(claims.pop_all())
                        return gpu, files.pop_all()
            time.sleep(_SECONDS_BETWEEN_TRIES)


def _allowed_gpus() -> list[str]:
    """Names the GPUs that CUDA would show, without starting CUDA, which would fix their order."""
    if _VISIBLE in os.environ:
        return [name.strip() for name in os.environ[_VISIBLE].split(",")]
    return [str(index) for index, _ in enumerate(Path("/dev").glob("nvidia[0-9]*"))]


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
