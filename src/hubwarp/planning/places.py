"""This module locates the workflow, and names its folders within the working directory."""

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
"""The jobs' locks, flags and errors. Each job has a folder here that is named after its log."""


def job_folder(log: Path) -> Path:
    return JOBS / log.relative_to(LOGS).with_suffix("")


def is_lasting(path: Path) -> bool:
    """Returns whether the file belongs to a run or to one of the stages before training."""
    return path.is_relative_to(RUNS) or path.is_relative_to(STAGES)


def find_snakefile() -> Path:
    """Returns the Snakefile that ships in the installed package, or else the checkout's."""
    package = Path(__file__).resolve().parents[1]
    shipped = package / "_workflow" / "Snakefile"
    return shipped if shipped.exists() else package.parents[1] / "Snakefile"
