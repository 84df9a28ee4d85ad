"""This module keeps a job's lock, flags and latest error on disk, for other processes to see."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hubwarp.errors import DIVERGED, EXPECTED, HubwarpError, naming_a_full_gpu, packed, unpacked
from hubwarp.files import locked
from hubwarp.planning.places import JOBS, job_folder

_ERROR = "error.json"


def mark_forced(log: Path) -> None:
    """Makes the job with this log work even if its result is current, until the job succeeds."""
    job_folder(log).mkdir(parents=True, exist_ok=True)
    (job_folder(log) / "forced").touch()


def is_forced(log: Path) -> bool:
    return (job_folder(log) / "forced").exists()


def has_diverged(log: Path) -> bool:
    """Returns whether the job's latest start ended with a loss or an output that is not finite."""
    error = _read_error(job_folder(log) / _ERROR)
    return error is not None and error.fix == DIVERGED


def first_error(folder: Path) -> HubwarpError | None:
    """Returns the earliest of the errors that jobs have left in a working directory."""
    files = sorted((folder / JOBS).rglob(_ERROR), key=lambda file: file.stat().st_mtime_ns)
    return next(filter(None, map(_read_error, files)), None)


def forget_errors(folder: Path) -> None:
    for file in (folder / JOBS).rglob(_ERROR):
        file.unlink()


def _read_error(file: Path) -> HubwarpError | None:
    with suppress(OSError, ValueError):  # A full disk may have cut the file short.
        return unpacked(file.read_text())
    return None


@contextmanager
def running(log: Path) -> Iterator[bool]:
    """Holds the lock of the job with this log, and yields whether the job is forced.

    A Slurm job outlives a killed Snakemake. The lock makes the next workflow's copy of the job wait
    for the surviving one.
    """
    job_folder(log).mkdir(parents=True, exist_ok=True)
    with locked(job_folder(log) / "running"):
        (job_folder(log) / _ERROR).unlink(missing_ok=True)
        try:
            with naming_a_full_gpu():
                yield is_forced(log)
        except EXPECTED as error:
            with suppress(OSError):
                (job_folder(log) / _ERROR).write_text(packed(error))
            raise
        (job_folder(log) / "forced").unlink(missing_ok=True)
