"""Stamps: empty outputs whose names hold the hash of what a job was made with.

Snakemake does not see edits to imported code, and sees changed parameters only while its own
metadata lasts. A job whose stamp is missing runs again in either case.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from hubwarp.files import digest, locked
from hubwarp.fingerprint import fingerprint

# Each stage's module, and the stage whose outputs it reads.
STAGES = {
    "import": ("hubwarp.datasets.stage", None),
    "reorder": ("hubwarp.graph.reorder", "import"),
    "partition": ("hubwarp.partition.stage", "reorder"),
    "probe": ("hubwarp.training.probe", "partition"),
    "train": ("hubwarp.training.train", "probe"),
    "evaluate": ("hubwarp.evaluation.evaluate", "train"),
    "summarize": ("hubwarp.studies.tables", "evaluate"),
    "plot": ("hubwarp.figures.stage", "summarize"),
    "benchmark": ("hubwarp.benchmarks.stage", "reorder"),
    "plot_benchmark": ("hubwarp.figures.benchmarks", "benchmark"),
}


@cache
def _code(stage: str) -> str:
    module, earlier = STAGES[stage]
    return digest([fingerprint(module), earlier and _code(earlier)])


def stamp(stage: str, job: str, *settings: object) -> str:
    """The stamp of a job, under the code of its stage and of all that lead to it."""
    return f"results/.stamps/{stage}/{job}/{digest([_code(stage), settings])}.stamp"


@contextmanager
def stamping(path: Path) -> Iterator[None]:
    """Removes a job's earlier stamps, and sets this one if the block succeeds.

    A cluster's job outlives a killed Snakemake, so it first waits for any such twin.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.with_name("running")):
        for earlier in path.parent.glob("*.stamp"):
            earlier.unlink()
        yield
        path.touch()
