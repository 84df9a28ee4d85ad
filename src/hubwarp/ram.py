"""The host's memory, within the limits of a container or a batch job."""

from collections.abc import Iterator
from pathlib import Path

import psutil


def free_ram() -> int:
    return min([psutil.virtual_memory().available, *_limits()])


def total_ram() -> int:
    return min([psutil.virtual_memory().total, *_limits()])


def _limits() -> Iterator[int]:
    membership = Path("/proc/self/cgroup")
    for line in membership.read_text().splitlines() if membership.exists() else ():
        group = Path(line.split(":", 2)[2].lstrip("/"))
        for folder in (group, *group.parents):
            for limit in (
                Path("/sys/fs/cgroup", folder, "memory.max"),
                Path("/sys/fs/cgroup/memory", folder, "memory.limit_in_bytes"),
            ):
                if limit.is_file() and (text := limit.read_text().strip()).isdigit():
                    yield int(text)
