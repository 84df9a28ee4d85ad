"""The records in a run's folder. It imports no torch, so the plan and the tables can read them."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from hubwarp.files import Fields, Record
from hubwarp.graph.store import STORE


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


class RunRecord(Fields):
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
    code: str
    own_code: dict[str, str] = Field(default_factory=dict)
    """The hash of the user's source file, for each setting that names one."""


class ScoresRecord(Fields):
    """A run's `scores.json`, which evaluation writes."""

    test_score: float
    seconds: float
    code: str


RUN = Record("hubwarp-run", 2, "run.json", RunRecord)
SCORES = Record("hubwarp-scores", 1, "scores.json", ScoresRecord)
TRAINED_ON = replace(STORE, file_name="store.json")
"""A run's copy of its store's record, which says how to prepare a new graph."""
CHECKPOINT = "checkpoint.pt"
"""The file that lets an unfinished run go on. Evaluation deletes it."""
OWN_MODEL = "model_source"
"""A run's folder for its copy of a user's model."""


def finished_runs(runs_dir: Path) -> list[Path]:
    """The folders that hold a trained and evaluated run."""
    folders = sorted(path.parent for path in runs_dir.glob(f"*/{SCORES.file_name}"))
    return [folder for folder in folders if (folder / RUN.file_name).exists()]
