"""Stamps: empty outputs whose names hold the hash of what a job was made with.

Snakemake does not see edits to imported code, and sees changed parameters only while its own
metadata lasts. A job whose stamp is missing runs again in either case.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hubwarp.files import digest
from hubwarp.fingerprint import fingerprint

MODULES = {
    "import": "hubwarp.datasets.stage",
    "reorder": "hubwarp.graph.reorder",
    "partition": "hubwarp.partition.stage",
    "probe": "hubwarp.training.probe",
    "train": "hubwarp.training.train",
    "evaluate": "hubwarp.training.evaluate",
    "summarize": "hubwarp.studies.tables",
    "plot": "hubwarp.figures.stage",
}
"""Each stage's module, in the order in which they build on each other."""


def stamp(stage: str, job: str, *settings: object) -> str:
    """The stamp of a job, under the code of its stage and of all before it."""
    stages = list(MODULES)
    code = [fingerprint(MODULES[each]) for each in stages[: stages.index(stage) + 1]]
    return f"results/.stamps/{stage}/{job}/{digest([code, settings])}.stamp"


@contextmanager
def stamping(path: Path) -> Iterator[None]:
    """Removes a job's earlier stamps, and sets this one if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for earlier in path.parent.glob("*.stamp"):
        earlier.unlink()
    yield
    path.touch()
