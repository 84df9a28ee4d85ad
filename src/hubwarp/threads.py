"""How many CPU threads a stage may use."""

import os


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def thread_budget() -> int:
    """OMP_NUM_THREADS, which Snakemake sets for each job, within the cores of this process."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(asked), usable_cores())) if asked.isdigit() else usable_cores()
