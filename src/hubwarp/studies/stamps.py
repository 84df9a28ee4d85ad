"""Stamps, which are all that Snakemake knows of stores, partitions, probes and runs.

Snakemake deletes a job's outputs before it starts and after it fails, so results that must last
are no outputs. A stamp stands for them. Its name holds the hash of the code that the job was done
with, so after an edit it is missing and the job runs. It contains the time at which the job ended,
which a copy keeps.
"""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

from hubwarp.evaluation.records import EVALUATED, TRAINED, holds
from hubwarp.files import digest, locked, new_file
from hubwarp.fingerprint import fingerprint
from hubwarp.versions import next_version

STAMPS = Path("results/.stamps")

# Each stage's module, and the stage whose outputs it reads.
STAGES = {
    "import": ("hubwarp.datasets.stage", None),
    "reorder": ("hubwarp.graph.reorder", "import"),
    "partition": ("hubwarp.partition.stage", "reorder"),
    "preaggregate": ("hubwarp.cache.preaggregate", "reorder"),
    "probe": ("hubwarp.training.probe", "partition"),
    "train": ("hubwarp.training.train", "probe"),
    "evaluate": ("hubwarp.evaluation.evaluate", "train"),
    "summarize": ("hubwarp.studies.tables", "evaluate"),
    "plot": ("hubwarp.figures.stage", "summarize"),
    "baselines": ("hubwarp.baselines.stage", "reorder"),
    "benchmark": ("hubwarp.benchmarks.stage", "reorder"),
    "plot_benchmark": ("hubwarp.figures.benchmarks", "benchmark"),
}
# For each stage whose only output is its stamp: where its jobs' folders lie, and what they hold.
RESULTS = {
    "import": (Path("results/_stages/import"), ("meta.json", "indptr.npy")),
    "reorder": (Path("results/_stages/reorder"), ("meta.json",)),
    "partition": (Path("results/_stages/partition"), ("meta.json",)),
    "probe": (Path("results/_stages/probe"), ("probe.json",)),
    "train": (Path("results/_runs"), TRAINED),
    "evaluate": (Path("results/_runs"), EVALUATED),
}

_FORCED = "forced"


@cache
def _code(stage: str) -> str:
    module, earlier = STAGES[stage]
    return digest([fingerprint(module), earlier and _code(earlier)])


def stamp(stage: str, job: str, *settings: object) -> str:
    """The stamp of a job, under the code of its stage and of all that lead to it."""
    return f"{STAMPS}/{stage}/{job}/{digest([_code(stage), settings])}.stamp"


def result_of(stage: str, job: str) -> Path:
    return RESULTS[stage][0] / job


def force(path: Path) -> None:
    """Has the job of this stamp do its work even if its result is current."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_name(_FORCED).touch()


@contextmanager
def stamping(path: Path) -> Iterator[bool]:
    """Removes a job's earlier stamps, yields whether it is forced, and sets this one on success.

    A Slurm job outlives a killed Snakemake, so the same job of the next one first waits for it.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with locked(path.with_name("running")):
        for earlier in path.parent.glob("*.stamp"):
            earlier.unlink()
        yield path.with_name(_FORCED).exists()
        path.with_name(_FORCED).unlink(missing_ok=True)
        with new_file(path) as draft:
            draft.touch()  # The disk's clock is the same for all hosts.
            draft.write_text(str(draft.stat().st_mtime_ns))


def settle_stamps() -> None:
    """Removes the stamps whose results are gone, and gives the others their own times back."""
    now = time.time_ns()
    for path in STAMPS.rglob("*.stamp"):
        stage, job = path.parts[len(STAMPS.parts) :][:2]
        with suppress(OSError, ValueError):
            if stage in RESULTS and not _is_there(stage, job):
                path.unlink()
            else:
                ended = min(int(path.read_bytes()), now)
                os.utime(path, ns=(ended, ended))


def date_by_stamp(outputs: Sequence[str]) -> None:
    """For a job's tables or figures, followed by its stamp: none may look older than that."""
    with suppress(OSError):
        *files, own = map(Path, outputs)
        ended = own.stat().st_mtime_ns
        for path in files:
            if path.stat().st_mtime_ns < ended:
                os.utime(path, ns=(ended, ended))


def _is_there(stage: str, job: str) -> bool:
    folder, files = result_of(stage, job), RESULTS[stage][1]
    return holds(folder, files) or (stage == "train" and holds(next_version(folder), files))
