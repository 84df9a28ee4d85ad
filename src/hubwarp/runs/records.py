"""This module defines the records in a run's folder.

It does not import torch, so that the plan and the tables can read the records.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from hubwarp.errors import HubwarpError
from hubwarp.replacements import is_other_version, replaced_versions
from hubwarp.store.record import STORE
from hubwarp.versioned import Fields, Made, Record


class RunData(Fields):
    """The graph that a run was trained on, as its store's record gives it."""

    name: str
    synthetic: bool
    nodes: int
    edges: int
    hashes: dict[str, str]
    fold: int | None = None


class Results(Fields):
    """The measurements of training. docs/formats.md explains most as columns of `summary.csv`."""

    metric: str
    valid_score: float
    best_epoch: int
    thresholds: list[float] | None = None
    """The log odds above which each label is predicted. With None, the likeliest class is."""
    evaluation: Literal["exact", "sampled"] = "exact"
    history: Literal["rolling", "frozen"] | None = None
    """What the held-out examples read of the events, if those have times."""
    epochs: int
    outpaced_by: str | None = None
    """The name of the run that this one was too slow to catch up with, if it stopped for that."""
    epoch_seconds: float
    validation_seconds: float | None = None
    total_seconds: float
    sampling_seconds: float | None = None
    loading_seconds: float | None = None
    compute_seconds: float | None = None
    exchange_seconds: float | None = None
    partition_method: str
    cache_rows: int
    cache_hit_rate: float
    cache_shared: bool = False
    link_bytes: int | None = None
    captured: bool = False
    """Whether the step ran as a CUDA graph."""
    peak_gpu_bytes: int | None = None


class Hardware(Fields):
    """The hardware that a run was trained on."""

    device: str
    cards: int
    """The number of distinct GPUs."""
    backend: str | None
    """The backend of torch.distributed."""
    threads_per_rank: int
    platform: str


class RunRecord(Made):
    """A run's `run.json`. The defaults stand for the keys that earlier runs lack."""

    store: str
    """The id of the store that the run was trained on."""
    store_dir: str = ""
    """The store's folder, relative to the run's folder."""
    seed: int
    settings: dict[str, Any]
    data: RunData
    results: Results
    versions: dict[str, str | None]
    commit: str | None
    hardware: Hardware
    own_code: dict[str, str] = Field(default_factory=dict)
    """The hash of the user's source file or weights, for each setting that names one."""
    made_for: dict[str, str] = Field(default_factory=dict)
    """Hashes of the settings, data and own code, which tell whether the run is current."""

    @property
    def most_epochs(self) -> int:
        return self.settings["train"]["epochs"]


class ScoresRecord(Made):
    """A run's `scores.json`, which evaluation writes."""

    test_score: float
    deviations: list[float | None] = Field(default_factory=list)
    """How far the score deviates on each resample of the test. Before version 3 there are none."""
    seconds: float
    diagnostics: dict[str, dict[str, list[Any]]] = Field(default_factory=dict)
    """Small tables about the test split, by name and column. A record of version 1 has none."""


RUN = Record("hubwarp-run", 3, "run.json", RunRecord)
SCORES = Record("hubwarp-scores", 3, "scores.json", ScoresRecord)
TRAINED_ON = replace(STORE, file_name="store.json")
"""A run's copy of its store's record, which says how to prepare a new graph."""
CHECKPOINT = "checkpoint.pt"
"""The file from which a run resumes, after a kill or to train more epochs."""
SCALES = "scales.npy"
"""The scales by which a run with `train.storage: int8` rounds features."""
OWN_MODEL = "model_source"
"""The subfolder in which a run keeps its copy of a user's model."""
REFIT = "refit"
"""The subfolder in which `train.refit` puts the run that has learnt from all labelled examples."""
TRAINED = (RUN.file_name, "model.pt", "epochs.csv")
EVALUATED = (SCORES.file_name, "predictions.csv")
"""`TRAINED` names the files that training leaves, and `EVALUATED` those of evaluation."""


def holds(folder: Path, files: Iterable[str]) -> bool:
    return all((folder / name).exists() for name in files)


def is_refitted(run_dir: Path) -> bool:
    return holds(run_dir / REFIT, [RUN.file_name])


def finished_runs(runs_dir: Path) -> list[Path]:
    """Returns the folders of the trained and evaluated runs that are in use."""
    folders = sorted(path.parent for path in runs_dir.glob(f"*/{SCORES.file_name}"))
    return [each for each in folders if holds(each, [RUN.file_name]) and not is_other_version(each)]


def find_store(run_dir: Path) -> Path | None:
    """Returns the folder of the store that a run was trained on, or None if none is found.

    The store is found even if it has been set aside for a newer one.
    """
    with suppress(HubwarpError):
        run = RUN.read(run_dir)
        folder = run_dir.resolve()
        recorded = (folder / run.store_dir).resolve()
        if _has_id(recorded, run.store):
            return recorded
        others = (*replaced_versions(recorded), *folder.parent.parent.glob("_stages/reorder/*"))
        return next((place for place in others if _has_id(place, run.store)), None)
    return None


def _has_id(store_dir: Path, wanted: str) -> bool:
    try:
        return STORE.read(store_dir).id == wanted
    except HubwarpError:
        return False
