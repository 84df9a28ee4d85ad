"""Whether Snakemake sends its jobs to a cluster, and how it then asks Slurm about them."""

import inspect
import os
import subprocess
from typing import Any

from hubwarp.config.cluster import Cluster

_SECONDS_FOR_SACCT = 30


def find_cluster(workflow: Any) -> Cluster | None:
    """For Snakemake's `workflow`, as it reads the rules. None if the jobs run on this machine."""
    limits, (plugin, settings) = workflow.resource_settings, _chosen_executor()
    written = {name: each.raw for name, each in (limits.default_resources or {}).items()}
    if plugin:
        is_remote = not plugin.common_settings.local_exec
    else:  # Through Snakemake's API, where a local run cannot do without cores.
        is_remote = limits.cores is None and limits.nodes is not None
    if plugin and plugin.name == "slurm" and not workflow.output_settings.dryrun:
        _choose_status_command(settings)
    has_own_keys = written.keys() & Cluster.model_fields.keys()
    if is_remote or workflow.remote_exec or has_own_keys:
        return Cluster.from_resources(written)
    return None


def _chosen_executor() -> tuple[Any, Any]:
    """Its plugin and settings, from the frame of Snakemake's command line, which calls us.

    The workflow is told them only after it has read the rules, and in a dry run never.
    """
    frame = inspect.currentframe()
    while frame and "executor_plugin" not in frame.f_locals:
        frame = frame.f_back
    found = frame.f_locals if frame else {}
    return found.get("executor_plugin"), found.get("executor_settings")


def _choose_status_command(settings: Any) -> None:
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
