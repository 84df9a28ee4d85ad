"""The records in a run's folder. It imports no torch, so the plan and the tables can read them."""

from dataclasses import replace
from pathlib import Path

from hubwarp.files import Record
from hubwarp.graph.store import STORE

RUN = Record("hubwarp-run", 1, "run.json")
SCORES = Record("hubwarp-scores", 1, "scores.json")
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
