"""The time and the memory that a job of the workflow took, as the last line of its log."""

import re
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hubwarp.progress import log

_TOOK, _PEAK = "the job took {} s", "peaked at {} MiB, with mapped files"


class Usage(NamedTuple):
    """A job's wall-clock time, and the peak resident size of its process or of its first rank."""

    seconds: float
    peak_bytes: int


@contextmanager
def logging_usage() -> Iterator[None]:
    began = time.perf_counter()
    yield
    seconds = round(time.perf_counter() - began, 1)
    log_peak(f"{_TOOK.format(seconds)}, and its process")


def log_peak(who: str) -> None:
    """Linux counts what the process held before it began this program, too."""
    log.info("%s %s", who, _PEAK.format(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024))


def logged_usage(log_path: Path) -> Usage | None:
    """None if the job has not finished."""
    text = log_path.read_text()
    took, peaks = (
        re.search(_TOOK.format(r"([\d.]+)"), text),
        re.findall(_PEAK.format(r"(\d+)"), text),
    )
    return Usage(float(took[1]), max(map(int, peaks)) * 2**20) if took else None
