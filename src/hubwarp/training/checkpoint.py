"""A checkpoint holds all that a run needs to resume. The random draws need no saved state."""

import csv
import io
import json
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from hubwarp.files import new_file
from hubwarp.progress import log
from hubwarp.runs.origin import correction_of, differences
from hubwarp.runs.records import CHECKPOINT
from hubwarp.runtime.job import Job
from hubwarp.store.record import StoreRecord

_FORMAT = "hubwarp-checkpoint"
_VERSION = 3


class EpochRow(NamedTuple):
    """This is a row of `epochs.csv`, whose columns docs/formats.md explains."""

    epoch: int
    loss: float
    valid_score: float | None
    seconds: float
    cache_hit_rate: float
    targets: int
    link_bytes: int
    slow_steps: int
    sampling_seconds: float | None = None
    loading_seconds: float | None = None
    compute_seconds: float | None = None
    exchange_seconds: float | None = None


@dataclass
class Checkpoint:
    """Holds a run's state at the end of an epoch."""

    made_for: dict[str, str]
    """These are the hashes of the settings, the data and the user's own code."""
    code: str = ""
    """This is the hash of the installed code that began the run."""
    result_versions: dict[str, int] = field(default_factory=dict)
    model: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, list[Tensor]] = field(default_factory=dict)
    history: list[EpochRow] = field(default_factory=list)
    validation_seconds: list[float] = field(default_factory=list)
    epoch: int = 0
    hits: int = 0
    inputs: int = 0
    seconds: float = 0
    """The seconds are the train stage's total, over all its restarts."""
    best_score: float | None = None
    best_epoch: int = 0
    thresholds: list[float] | None = None
    best_model: dict[str, Tensor] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        fields = vars(self) | {"history": [tuple(row) for row in self.history]}
        save_whole({"format": _FORMAT, "version": _VERSION, **fields}, folder / CHECKPOINT)

    @classmethod
    def load(cls, path: Path) -> Self | None:
        """Reads a checkpoint, or returns None if the file is damaged or of another format."""
        try:
            fields = torch.load(path, "cpu", weights_only=True)
            if fields.pop("format") != _FORMAT:
                return None
            version = fields.pop("version")
            if version > _VERSION:
                return None
            if version == 1:  # Version 1 stores the history as the text of `epochs.csv`.
                rows = csv.reader(fields.pop("epochs").splitlines())
                fields["history"] = [[json.loads(cell or "null") for cell in row] for row in rows]
                fields["best_score"] = fields["best_score"] if fields["best_epoch"] else None
            return cls(**fields | {"history": [EpochRow(*row) for row in fields["history"]]})
        except Exception:  # torch.load raises many kinds of error.
            return None

    def resumed(self, folder: Path, job: Job, meta: StoreRecord) -> "Checkpoint":
        """Returns the folder's checkpoint if the job can resume from it, and otherwise `self`."""
        epochs = job.settings.train.epochs
        path = folder / CHECKPOINT
        if not path.exists():
            return self
        found = self.load(path)
        if found is None:
            log.warning("%s is damaged or of another format, so training starts over", path)
            return self
        if other := differences(found.made_for, job):
            log.warning("%s is from other %s, so training starts over", path, " and ".join(other))
            return self
        if correction := correction_of(found.result_versions, job.settings, meta):
            log.warning("training starts over, and not from %s, since %s", path, correction)
            return self
        if found.epoch > epochs:
            log.warning("%s is past epoch %d, so training starts over", path, epochs)
            return self
        log.info("resuming after epoch %d of %s", found.epoch, folder)
        return replace(found, made_for=self.made_for, result_versions=self.result_versions)


def save_whole(content: Any, path: Path) -> None:
    """Saves through a buffer in memory, since torch's writer hides the cause of a failed write."""
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with new_file(path) as draft:
        draft.write_bytes(buffer.getbuffer())
