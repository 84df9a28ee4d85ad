"""This module keeps a job's lock and `forced` flag on disk, for every start of the job to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hubwarp.files import locked
from hubwarp.planning.places import job_folder


def mark_forced(log: Path) -> None:
    """Makes the job with this log work even if its result is current, until the job succeeds."""
    job_folder(log).mkdir(parents=True, exist_ok=True)
    (job_folder(log) / "forced").touch()


def is_forced(log: Path) -> bool:
    return (job_folder(log) / "forced").exists()


@contextmanager
def running(log: Path) -> Iterator[bool]:
    """Holds the lock of the job with this log, and yields whether the job is forced.

    A Slurm job outlives a killed Snakemake. The lock makes the next workflow's copy of the job wait
    for the surviving one.
    """
    job_folder(log).mkdir(parents=True, exist_ok=True)
    with locked(job_folder(log) / "running"):
        yield is_forced(log)
        (job_folder(log) / "forced").unlink(missing_ok=True)
