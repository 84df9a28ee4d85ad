"""A `Job` tells the ranks of a probe, a run or an evaluation what to do."""

from pathlib import Path
from typing import Any

from hubwarp.config.section import Section, Seed
from hubwarp.config.settings import Settings

_PROBED_TRAIN_KEYS = ("ranks", "hosts", "device", "precision", "memory_limit", "storage", "capture")


class Job(Section):
    """A stage's folders, settings and seed."""

    store: Path
    partition: Path = Path()
    """The partition's folder. An evaluation reads no partition."""
    out: Path
    settings: Settings
    seed: Seed = 0
    probe: Path | None = None
    resume_from: Path | None = None
    """A finished run with fewer epochs, from which training goes on if it can."""
    rivals: list[Path] = []  # noqa: RUF012
    """Finished runs. Training stops once it is too slow to reach their best validation score."""
    following: list["Job"] = []  # noqa: RUF012
    """Further jobs that the same ranks then do, on this job's device and within its limits."""


def parts_needed(settings: Settings) -> int:
    """Counts the parts. With a global shuffle any rank may train any node, so all share one."""
    return settings.train.ranks if settings.sampler.shuffle == "local" else 1


def probed_settings(settings: Settings) -> dict[str, Any]:
    """Returns the settings on which a step's memory depends, except those at their defaults."""
    changed = settings.changed()
    probed = {key: value for key, value in changed.items() if key in ("task", "model", "sampler")}
    keys = set(_PROBED_TRAIN_KEYS)
    # Of the losses, only a softmax changes a batch's size. It is the default of two_tower.
    if settings.train.loss == "softmax" or settings.model.name == "two_tower":
        keys.add("loss")
    train = {key: v for key, v in changed.get("train", {}).items() if key in keys}
    if fanouts := changed.get("evaluate", {}).get("fanouts"):
        probed["evaluate"] = {"fanouts": fanouts}
    return probed | ({"train": train} if train else {})
