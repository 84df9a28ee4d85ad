"""This module keeps a job's lock and flags on disk, for every start of the job to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hubwarp.errors import DIVERGED, HubwarpError
from hubwarp.files import locked
from hubwarp.planning.places import job_folder


def mark_forced(log: Path) -> None:
    """Makes the job with this log work even if its result is current, until the job succeeds."""
    job_folder(log).mkdir(parents=True, exist_ok=True)
    (job_folder(log) / "forced").touch()


def is_forced(log: Path) -> bool:
    return (job_folder(log) / "forced").exists()


def has_diverged(log: Path) -> bool:
    """Returns whether the job's latest start ended with a loss or an output that is not finite."""
    return (job_folder(log) / "diverged").exists()


@contextmanager
def running(log: Path) -> Iterator[bool]:
    """Holds the lock of the job with this log, and yields whether the job is forced.

    A Slurm job outlives a killed Snakemake. The lock makes the next workflow's copy of the job wait
    for the surviving one.
    """
    job_folder(log).mkdir(parents=True, exist_ok=True)
    with locked(job_folder(log) / "running"):
        (job_folder(log) / "diverged").unlink(missing_ok=True)
        try:
            yield is_forced(log)
        except HubwarpError as error:
            if error.fix == DIVERGED:
                (job_folder(log) / "diverged").touch()
            raise
        (job_folder(log) / "forced").unlink(missing_ok=True)
