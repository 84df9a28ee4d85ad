"""The benchmark of epochs on a small synthetic graph of events."""

import numpy as np
import pandas as pd
import pytest
import torch

from hubwarp.benchmarks import peer_static
from hubwarp.benchmarks.peer_events import PygEventTraining, StaticEventTraining
from hubwarp.benchmarks.stage import benchmark
from hubwarp.config.benchmark import Benchmark
from hubwarp.config.settings import Settings
from hubwarp.sampling.draws import CpuSampler
from hubwarp.store.store import GraphStore
from hubwarp.tasks import new_task
from support import synthetic_store

CPU = torch.device("cpu")
TRAINING = {
    "model": {"name": "sage", "dropout": 0},
    "sampler": {"fanouts": [9, 3], "batch_size": 200},
}


@pytest.fixture(scope="module")
def timed_dir(tmp_path_factory):
    return synthetic_store(tmp_path_factory.mktemp("timed"), nodes=1500, features=16, timed=True)


def test_the_baselines_read_hubwarps_trees_and_compute_one_function(timed_dir, monkeypatch):
    store, settings, rows = GraphStore(timed_dir), Settings.parse(TRAINING), np.arange(50)
    batch = new_task(settings, store, CPU).training_examples().batch(rows, 50, (0,))
    draw = CpuSampler(store.csr, store.csr, 1).draw(batch.targets, [9, 3], past=batch.past)
    by_pyg = PygEventTraining(store, settings, CPU, 0)
    assert by_pyg._sample(torch.tensor(rows))[0].tolist() == draw.nodes.tolist()

    for name in ("warm_up", "capture"):  # Only the loss is tried, without compiling or a GPU.
        monkeypatch.setattr(peer_static, name, lambda *_: None)
    monkeypatch.setattr(torch, "compile", lambda function, **_: function)
    static = StaticEventTraining(store, settings, CPU)
    for layer, conv in zip(static._layers, by_pyg.convs, strict=True):
        layer.weight.data = torch.cat([conv.lin_r.weight, conv.lin_l.weight], dim=1)
        layer.bias.data = conv.lin_l.bias
    torch.testing.assert_close(*(each._loss(torch.tensor(rows)) for each in (static, by_pyg)))


def test_timed_epochs_are_timed_beside_the_baselines_and_all_learn(timed_dir, tmp_path, device):
    given = {"kind": "epoch", "datasets": ["d"], "repeats": 4, "device": device}
    benchmark([timed_dir], Benchmark.parse(given | {"training": TRAINING}), tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    on_gpu = ["static PyTorch"] if device == "cuda" else []
    assert table["method"].tolist() == ["hubwarp", "PyG", *on_gpu]
    assert (table["last_loss"] < table["first_loss"]).all()
