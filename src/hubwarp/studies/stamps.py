"""Stamps and locks, by which the same command goes on rightly after an edit or a kill.

A stamp is an empty output whose name holds the hash of what a job was made with. Snakemake does
not see edits to imported code, and sees changed parameters only while its own metadata lasts. A
job whose stamp is missing runs again in either case.
"""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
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


def clear_stale_locks(metadata: Path) -> None:
    """Clears the locks that a killed Snakemake left.

    Every Snakemake in a folder holds one file until it dies; if none does, the locks are stale.
    On a file system without such locks, `snakemake --unlock` is left to the user.
    """
    with suppress(OSError):
        metadata.mkdir(exist_ok=True)
        held = os.open(metadata / "hubwarp.alive", os.O_RDWR | os.O_CREAT, 0o666)
        with suppress(BlockingIOError):
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            shutil.rmtree(metadata / "locks", ignore_errors=True)
        fcntl.flock(held, fcntl.LOCK_SH)
