import gc
import itertools
import os
from pathlib import Path

import pytest
import yaml

from hubwarp.config.settings import Settings
from hubwarp.loading.slot import Slot
from hubwarp.partition.stage import partition
from hubwarp.runtime.job import Job, parts_needed


def pytest_collection_finish():
    """Hides the imported modules from the collector, which every measuring probe runs in full."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def make_job(store_dir, tmp_path):
    """Makes a job, with its partition, from the inline YAML of its settings."""
    numbers = itertools.count()

    def make(text, device="cpu", store=store_dir, **fields):
        given = yaml.safe_load(f"{{{text}}}")
        given["train"] = {
            "epochs": 3,
            "device": device,
            "precision": "fp32",
            "checkpoint_seconds": 0,
        } | given.get("train", {})
        settings, folder = Settings.parse(given), tmp_path / str(next(numbers))
        hops = len(settings.fanouts)
        partition(store, folder / "parts", parts_needed(settings), hops, "auto")
        places = {"store": store, "partition": folder / "parts", "out": folder / "run"}
        return Job(settings=settings, **places, **fields)

    return make


@pytest.fixture
def own_stages(monkeypatch):
    """Ranks, and a lone rank in this process, can import the stages in this folder."""
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)


@pytest.fixture
def padded_everywhere(monkeypatch):
    inputs = Slot.inputs
    return lambda: monkeypatch.setattr(Slot, "inputs", lambda s, **_: inputs(s, padded=True))
