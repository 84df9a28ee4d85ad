"""A stage writes its log in plain lines, and shows its progress in its status or a bar."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tqdm import tqdm

from hubwarp.heartbeat import beat
from hubwarp.printable import printable
from hubwarp.status import Status, status_for

log = logging.getLogger("hubwarp")

_SECONDS_BEFORE_BAR = 1.0
_SECONDS_BETWEEN_LINES = 10.0

_status: Status | None = None


class _Bar(tqdm):
    _lock = threading.RLock()  # tqdm's default lock is a semaphore in shared memory.


class _Printable(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def log_to(path: Path | None) -> None:
    """Appends the log to a file, which the ranks of a job share, or else to standard error.

    Warnings reach the terminal in either case.
    """
    global _status
    _status = status_for(path)
    handler = logging.FileHandler(path, encoding="utf-8") if path else logging.StreamHandler()
    handler.setFormatter(_Printable("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    terminal = logging.StreamHandler(sys.stdout)
    terminal.setFormatter(_Printable("hubwarp: warning: %(message)s"))
    terminal.addFilter(lambda record: record.levelno == logging.WARNING)
    for earlier in log.handlers:
        with suppress(OSError):
            earlier.close()
    log.handlers = [handler, terminal] if path else [handler]
    logging.raiseExceptions = False  # A full disk is reported once, by the stage that needs it.
    log.setLevel(logging.INFO)
    log.propagate = False


@contextmanager
def reworded_log(reword: Callable[[str], str]) -> Iterator[None]:
    """Passes each message that the block logs through `reword`."""

    def apply(record: logging.LogRecord) -> bool:
        record.msg = reword(record.getMessage())
        record.args = ()
        return True

    log.addFilter(apply)
    try:
        yield
    finally:
        log.removeFilter(apply)


def log_file() -> Path | None:
    files = [each for each in log.handlers if isinstance(each, logging.FileHandler)]
    return Path(files[0].baseFilename) if files else None


def job_status() -> Status | None:
    """Returns the job's status, if `hubwarp run` shows it."""
    return _status


@contextmanager
def progress(
    task: str, total: int | None, unit: str, *, quiet: bool = False
) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes the number of units just done."""
    done = 0
    began = last_logged_at = time.monotonic()
    status = None if quiet else _status
    has_told = False
    bar = _Bar(
        desc=task,
        total=total,
        unit=f" {unit}",
        unit_scale=total is None or total > 10_000,
        file=sys.stdout,
        leave=False,
        delay=_SECONDS_BEFORE_BAR,
        disable=quiet or status is not None or not sys.stdout.isatty(),
    )

    def state() -> str:
        if total:
            return f"{task}: {done:,} of {total:,} {unit}"
        return f"{task}: {done:,} {unit.removesuffix('s') if done == 1 else unit}"

    def advance(units: int) -> None:
        nonlocal done, last_logged_at, has_told
        done += units
        bar.update(units)
        beat(f"in {task}, after {done} of its {unit}", done)
        if status and time.monotonic() - began >= _SECONDS_BEFORE_BAR:
            has_told = True
            status.set(task=state())
        if not quiet and time.monotonic() - last_logged_at >= _SECONDS_BETWEEN_LINES:
            last_logged_at = time.monotonic()
            log.info("%s", state())

    beat(f"at the start of {task}", 0)
    with bar:
        yield advance
    if status and has_told:
        status.set(task="")
    beat(f"after {task}", done)
