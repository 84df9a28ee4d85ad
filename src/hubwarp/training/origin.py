"""What a run is made from. It imports no torch, so that the plan can ask."""

from pathlib import Path

from hubwarp.config.settings import Settings
from hubwarp.files import digest
from hubwarp.fingerprint import fingerprint
from hubwarp.graph.store import STORE
from hubwarp.partition.parts import PARTITION
from hubwarp.runtime.job import Job

TRAIN = "hubwarp.training.train"


def made_for(job: Job) -> dict[str, str]:
    """Jobs for which this is equal train the same epochs, though perhaps not as many."""
    return {
        "settings": settings_hash(job.settings, job.seed),
        "data": data_hash(job.store, job.partition),
        "code": digest([fingerprint(TRAIN), job.settings.source_hashes()]),
    }


def settings_hash(settings: Settings, seed: int) -> str:
    changed = settings.changed()
    train = changed.pop("train", {})
    if settings.train.schedule == "constant":  # No step then depends on the number of epochs.
        train.pop("epochs", None)
    return digest([changed, train, seed])


def data_hash(store: Path, partition: Path) -> str:
    parts = PARTITION.read(partition).model_dump(exclude={"seconds", "code"})
    return digest([STORE.read(store).id, parts])
