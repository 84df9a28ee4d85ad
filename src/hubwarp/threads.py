"""How many CPU threads a stage may use."""

import os


def thread_budget() -> int:
    """OMP_NUM_THREADS, which Snakemake sets for each job, within the cores of this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(asked), cores or 1) if asked.isdigit() else cores or 1)
