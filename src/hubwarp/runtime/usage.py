"""The time and the memory that a job of the workflow took, as the last line of its log."""

import re
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from hubwarp.progress import log

_LINE = "the job took {} s, and its largest process peaked at {} MiB, with mapped files"


class Usage(NamedTuple):
    """A job's wall-clock time, and the peak resident size of its largest process."""

    seconds: float
    peak_bytes: int


@contextmanager
def logging_usage() -> Iterator[None]:
    began = time.perf_counter()
    yield
    kinds = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
    kibibytes = max(resource.getrusage(kind).ru_maxrss for kind in kinds)
    log.info(_LINE.format(f"{time.perf_counter() - began:.1f}", kibibytes // 1024))


def logged_usage(log_path: Path) -> Usage | None:
    found = re.search(_LINE.format(r"([\d.]+)", r"(\d+)"), log_path.read_text())
    return Usage(float(found[1]), int(found[2]) * 2**20) if found else None
