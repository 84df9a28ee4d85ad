"""How Snakemake's Slurm executor should ask about its jobs."""

import os
import subprocess
from typing import Any

_SECONDS_FOR_SACCT = 30


def choose_status_command(settings: Any) -> None:
    """The executor takes sacct wherever it is installed, and without accounting waits for ever."""
    if settings.status_command == "sacct" and not _has_accounting():
        settings.status_command = "squeue"
    os.environ.setdefault("SQUEUE_ALL", "1")  # Or it leaves out the jobs of hidden partitions.


def _has_accounting() -> bool:
    command = ["sacct", "--allocations", "--noheader", "--name=hubwarp"]
    try:
        done = subprocess.run(command, capture_output=True, timeout=_SECONDS_FOR_SACCT, check=False)
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
