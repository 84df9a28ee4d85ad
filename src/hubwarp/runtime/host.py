"""This module finds the cores and RAM that a stage may use in its container or batch job."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

MOST_PINNED = 0.75
"""Pinned features may take at most this share of the RAM."""


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def thread_budget() -> int:
    """Returns OMP_NUM_THREADS, which Snakemake sets for each job, capped at the usable cores."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(asked), usable_cores())) if asked.isdigit() else usable_cores()


def ranks_here() -> int:
    """Returns the number of this job's ranks on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", "1"))


def free_ram() -> int:
    return min([psutil.virtual_memory().available, *_limits()])


def total_ram() -> int:
    return min([psutil.virtual_memory().total, *_limits()])


def new_descriptor(folder: Path | None = None) -> int:
    """Opens an empty file in RAM or in `folder`. It has no name, so no kill leaves it behind."""
    if folder is None and hasattr(os, "memfd_create"):  # conda's Python lacks memfd_create.
        return os.memfd_create("hubwarp")
    with tempfile.TemporaryFile(dir=folder) as file:
        return os.dup(file.fileno())


@contextmanager
def private_file() -> Iterator[Path]:
    """Yields the path of an empty file in RAM, which only this user can open, on this host."""
    with os.fdopen(new_descriptor(), "rb") as file:
        yield Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")


def _limits() -> Iterator[int]:
    """Yields the memory limits, in bytes, of this process's cgroups and of their parents."""
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            for limit in (
                Path("/sys/fs/cgroup", folder, "memory.max"),
                Path("/sys/fs/cgroup/memory", folder, "memory.limit_in_bytes"),
            ):
                text = limit.read_text().strip() if limit.is_file() else ""
                if text.isdigit():
                    yield int(text)
