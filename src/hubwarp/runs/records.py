"""The records in a run's folder. It imports no torch, so the plan and the tables can read them."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from hubwarp.errors import HubwarpError
from hubwarp.files import Fields, Made, Record
from hubwarp.replacements import is_other_version, replaced_versions
from hubwarp.store.store import STORE


class RunData(Fields):
    """The graph that a run was trained on, as its store's record gives it."""

    name: str
    synthetic: bool
    nodes: int
    edges: int
    hashes: dict[str, str]
    fold: int | None = None


class Results(Fields):
    """What training measured. docs/formats.md explains most as columns of `summary.csv`."""

    metric: str
    valid_score: float
    best_epoch: int
    thresholds: list[float] | None = None
    """The log odds above which a label is predicted. None stands for the likeliest class."""
    evaluation: Literal["exact", "sampled"] = "exact"
    epochs: int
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
    """What a run ran on."""

    device: str
    cards: int
    """The number of distinct GPUs."""
    backend: str | None
    """Of torch.distributed."""
    threads_per_rank: int
    platform: str


class RunRecord(Made):
    """A run's `run.json`. The defaults stand for the keys that earlier runs lack."""

    store: str
    """The store's id."""
    store_dir: str = ""
    """Relative to the run's folder."""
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
    """Hashes of the settings and the data, by which the workflow sees that the run is current."""

    @property
    def most_epochs(self) -> int:
        return self.settings["train"]["epochs"]


class ScoresRecord(Made):
    """A run's `scores.json`, which evaluation writes."""

    test_score: float
    seconds: float
    diagnostics: dict[str, dict[str, list[Any]]] = Field(default_factory=dict)
    """Small tables on the test split, by name and column. Version 1 has none."""


RUN = Record("hubwarp-run", 3, "run.json", RunRecord)
SCORES = Record("hubwarp-scores", 3, "scores.json", ScoresRecord)
TRAINED_ON = replace(STORE, file_name="store.json")
"""A run's copy of its store's record, which says how to prepare a new graph."""
CHECKPOINT = "checkpoint.pt"
"""The file that lets a run go on, after a kill or with more epochs."""
OWN_MODEL = "model_source"
"""A run's folder for its copy of a user's model."""
TRAINED = (RUN.file_name, "model.pt", "epochs.csv")
EVALUATED = (SCORES.file_name, "predictions.csv")
"""The files that each of a run's two stages leaves."""


def holds(folder: Path, files: Iterable[str]) -> bool:
    return all((folder / name).exists() for name in files)


def finished_runs(runs_dir: Path) -> list[Path]:
    """The folders that hold a trained and evaluated run."""
    folders = sorted(path.parent for path in runs_dir.glob(f"*/{SCORES.file_name}"))
    return [each for each in folders if holds(each, [RUN.file_name]) and not is_other_version(each)]


def find_store(run_dir: Path) -> Path | None:
    """The folder of the store that a run was trained on, even if another has replaced it."""
    with suppress(HubwarpError):
        run, folder = RUN.read(run_dir), run_dir.resolve()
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
