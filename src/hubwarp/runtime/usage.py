"""A job logs the time and the memory that it took, and benchmarks read them back."""

import re
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hubwarp.progress import log

_TOOK = "the job took {} s"
_PEAK = "peaked at {} MiB, with mapped files"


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
