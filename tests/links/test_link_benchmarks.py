"""The benchmarks of links, on small synthetic graphs."""

import pandas as pd

from hubwarp.benchmarks.recommending import time_recommending, train_a_model
from hubwarp.benchmarks.stage import benchmark
from hubwarp.config.benchmark import Benchmark
from support import synthetic_store


def test_link_epochs_are_timed_beside_pygs_and_both_learn(tmp_path, device):
    store = synthetic_store(tmp_path, task="links", nodes=1500, features=16)
    training = {"task": "links", "model": {"name": "sage"}, "cache": {"size": "20%"}}
    training["sampler"] = {"fanouts": 4, "batch_size": 200, "steps": 10}
    given = {"kind": "epoch", "datasets": ["d"], "repeats": 4, "device": device}
    benchmark([store], Benchmark.parse(given | {"training": training}), tmp_path / "out.csv")
    table = pd.read_csv(tmp_path / "out.csv")
    assert table["method"].tolist() == ["hubwarp", "PyG"]
    assert abs(table["last_loss"].diff()[1]) < 0.3


def test_recommending_is_timed(tmp_path):
    train_a_model(tmp_path, sources=30, targets=200)
    time_recommending(tmp_path, tmp_path / "out.csv")
    (row,) = pd.read_csv(tmp_path / "out.csv").to_dict("records")
    assert (row["sources"], row["targets"], row["rows"]) == (30, 200, 600)
    assert min(row["call_seconds"], row["command_seconds"]) > 0
