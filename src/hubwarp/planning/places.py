"""Where the workflow keeps things, within its working directory."""

from pathlib import Path

DOWNLOADS = Path("resources")
RESULTS = Path("results")
RUNS = RESULTS / "_runs"
STAGES = RESULTS / "_stages"
IMPORTS = STAGES / "import"
STORES = STAGES / "reorder"
PARTITIONS = STAGES / "partition"
PROBES = STAGES / "probe"
LOGS = RESULTS / "_logs"
JOBS = RESULTS / ".jobs"
"""Each job's lock and flags, in a folder that is named as its log is."""


def job_folder(log: Path) -> Path:
    return JOBS / log.relative_to(LOGS).with_suffix("")


def is_lasting(path: Path) -> bool:
    """Whether the file belongs to a run or to one of the stages before it."""
    return path.is_relative_to(RUNS) or path.is_relative_to(STAGES)
