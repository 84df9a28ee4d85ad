"""This module chooses how Snakemake's Slurm executor asks for the status of its jobs."""

import os
import subprocess
from typing import Any

_SECONDS_FOR_SACCT = 30


def choose_status_command(settings: Any) -> None:
    """Switches the executor from sacct to squeue on a cluster that has no accounting.

    The executor uses sacct wherever sacct is installed, and without accounting would wait for ever.
    """
    if settings.status_command == "sacct" and not _has_accounting():
        settings.status_command = "squeue"
    # Without this variable, squeue leaves out the jobs of hidden partitions.
    os.environ.setdefault("SQUEUE_ALL", "1")


def _has_accounting() -> bool:
    command = ["sacct", "--allocations", "--noheader", "--name=hubwarp"]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_SECONDS_FOR_SACCT, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
