"""Peers in environments of their own, which HUBWARP_PEERS may name as a folder of dgl/ and pyg/."""

import os
import sys
from pathlib import Path

import pandas as pd
import pytest

from hubwarp.benchmarks.stage import benchmark
from hubwarp.config.benchmark import PEER_NAMES, Benchmark
from hubwarp.errors import HubwarpError
from support import synthetic_store


@pytest.fixture(scope="module")
def store_dir(tmp_path_factory):
    return synthetic_store(tmp_path_factory.mktemp("store"), nodes=1000)


def measured(store_dir, folder, **keys):
    settings = Benchmark.parse({"datasets": ["a"], "device": "cpu", "repeats": 2} | keys)
    benchmark([store_dir], settings, folder / "table.csv")
    return pd.read_csv(folder / "table.csv")


@pytest.mark.slow
@pytest.mark.parametrize("key", PEER_NAMES)
def test_a_real_peer_aggregates_rightly_and_learns(store_dir, tmp_path, key):
    python = Path(os.environ.get("HUBWARP_PEERS", "resources/envs"), key, "bin/python")
    if not python.exists():
        pytest.skip(f"needs {python}")
    peers = {key: str(python)}
    means = measured(store_dir, tmp_path, kind="aggregation", peers=peers)
    errors = means[means["method"] == PEER_NAMES[key]]["relative_error"]
    assert len(errors) == 4 and errors.max() < 1e-6
    training = {"model": {"name": "sage"}, "sampler": {"batch_size": 64}}
    last = measured(store_dir, tmp_path, kind="epoch", peers=peers, training=training).iloc[-1]
    assert last["method"] == PEER_NAMES[key] and "torch" in last["peer_version"]
    assert last["last_loss"] < last["first_loss"] and last["cpu_seconds"] > 0


def test_a_peer_is_left_out_without_an_environment_and_named_if_that_is_broken(store_dir, tmp_path):
    table = measured(store_dir, tmp_path, kind="aggregation", peers={"dgl": "no/python"})
    assert set(table["method"]) == {"hubwarp", "torch CSR"}
    broken = tmp_path / "python"
    broken.write_text(f"#!{sys.executable} -I\nimport no_such_library\n")
    broken.chmod(0o700)
    with pytest.raises(HubwarpError, match=r"DGL failed in .*no_such_library.*remove peers\.dgl"):
        measured(store_dir, tmp_path, kind="aggregation", peers={"dgl": str(broken)})


def test_peers_are_for_the_cpu():
    with pytest.raises(HubwarpError, match="set `device: cpu`"):
        Benchmark.parse({"kind": "epoch", "datasets": ["a"], "peers": {"dgl": "python"}})
