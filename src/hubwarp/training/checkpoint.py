"""All that a run needs to go on after its last epoch. Its randomness needs no state."""

import io
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hubwarp.evaluation.records import CHECKPOINT
from hubwarp.files import new_file
from hubwarp.progress import log

_FORMAT = {"format": "hubwarp-checkpoint", "version": 1}


@dataclass
class Checkpoint:
    made_for: dict[str, str]
    """Hashes of the settings, the data and the code."""
    model: dict[str, Tensor] = field(default_factory=dict)
    optimizer: dict[str, list[Tensor]] = field(default_factory=dict)
    epochs: str = ""
    """The rows of `epochs.csv` so far."""
    epoch: int = 0
    hits: int = 0
    inputs: int = 0
    seconds: float = 0
    """Of the stage, over all its starts."""
    best_score: float = -math.inf
    best_epoch: int = 0
    thresholds: list[float] | None = None
    best_model: dict[str, Tensor] = field(default_factory=dict)

    def save(self, folder: Path) -> None:
        save_whole(_FORMAT | vars(self), folder / CHECKPOINT)

    def resumed(self, folder: Path) -> "Checkpoint":
        """The folder's checkpoint if it was made for the same run, or else this one."""
        if not (path := folder / CHECKPOINT).exists():
            return self
        try:
            fields = torch.load(path, "cpu", weights_only=True)
            known = {key: fields.pop(key) for key in _FORMAT} == _FORMAT
            found = Checkpoint(**fields) if known else None
        except Exception:  # torch.load raises many kinds.
            found = None
        if found is None:
            log.warning("%s is damaged or of another format, so training starts over", path)
            return self
        if other := [key for key, own in self.made_for.items() if found.made_for.get(key) != own]:
            log.warning("%s is from other %s, so training starts over", path, " and ".join(other))
            return self
        log.info("resuming after epoch %d", found.epoch)
        return found


def save_whole(content: Any, path: Path) -> None:
    """Through memory, since torch's own writer hides the cause of a failed write."""
    torch.save(content, buffer := io.BytesIO())
    with new_file(path) as draft:
        draft.write_bytes(buffer.getbuffer())
