from functools import cache

import numpy as np
import pandas as pd
import pytest
import torch
import yaml

from hubwarp.benchmarks import scaling
from hubwarp.benchmarks.cases import Case
from hubwarp.benchmarks.figures.stage import plot_benchmark
from hubwarp.benchmarks.projection import RankLoad, project, projected_seconds, ranks_in_turn
from hubwarp.benchmarks.rank_plans import reads_an_input
from hubwarp.benchmarks.stage import benchmark
from hubwarp.config.benchmark import Benchmark
from hubwarp.errors import HubwarpError
from hubwarp.reports.highlights import highlights
from hubwarp.runtime.world import World
from hubwarp.store.store import GraphStore

SETTINGS = """
kind: scaling
datasets: [a]
repeats: 2
training:
  sampler: {fanouts: [3, 3], batch_size: 64}
  cache: {size: 20%}
  partition: {method: stream}
  sweep: {train.ranks: [1, 3]}
  variants: {own: {}, shared: {cache.shared: true}, global: {sampler.shuffle: global}}
"""


@pytest.fixture(scope="module")
def measured(store_dir, tmp_path_factory):
    """A function that runs the benchmark once for a number of GPUs, and returns its file."""

    @cache
    def measure(gpus, device):
        out = tmp_path_factory.mktemp("scaling") / "table.csv"
        settings = Benchmark.parse(yaml.safe_load(SETTINGS) | {"device": device})
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(scaling, "count_gpus", lambda *_: gpus)
            benchmark([store_dir], settings, out)
        return out

    return measure


def read(path):
    return pd.read_csv(path, index_col=["variant", "ranks"])


@pytest.mark.slow
@pytest.mark.xdist_group("scaling")
def test_one_gpu_projects_and_says_so(measured, tmp_path, device):
    path = measured(1, device)
    table = read(path)
    assert table["projected"].tolist() == [ranks > 1 for _, ranks in table.index]
    own, shared = table.loc["own", 3], table.loc["shared", 3]
    assert own["speedup"] == pytest.approx(table["seconds"]["own", 1] / own["seconds"], rel=0.01)
    assert own["seconds"] > own["alone_seconds"] == own["rank_seconds"]
    assert shared["cache_hit_rate"] > own["cache_hit_rate"] + 0.2
    plot_benchmark(path, tmp_path / "figure")
    assert (tmp_path / "figure.pdf").read_bytes().startswith(b"%PDF")
    assert "projected" in highlights(path)


@pytest.mark.slow
@pytest.mark.xdist_group("scaling")
def test_ranks_in_turn_read_the_rows_that_real_ranks_read(measured, device):
    projected, real = (read(measured(gpus, device)) for gpus in (1, 3))
    assert not real["projected"].any()
    columns = ["cache_rows", "cache_hit_rate", "link_bytes"]
    assert projected[columns].equals(real[columns])


@pytest.mark.parametrize(("host_gb_per_s", "bound"), [(100, 3 + 1), (10, 10)])
def test_the_slowest_rank_or_the_host_bounds_an_epoch(host_gb_per_s, bound):
    rates = {"host_gb_per_s": host_gb_per_s, "peer_gb_per_s": 2}
    machine = Benchmark.parse({"kind": "scaling", "datasets": ["a"]} | rates)
    loads = [RankLoad(3.5, 40e9, 0), RankLoad(3, 60e9, 2e9)]
    # Each of a step's two hops takes 5 microseconds, and carries half the gradient in 1,000.
    found = projected_seconds(loads, steps=100, gradient_bytes=4_000_000, machine=machine)
    assert found["seconds"] == pytest.approx(bound + 100 * 2 * 1005e-6)


@pytest.mark.parametrize(
    ("training", "words"),
    [
        ({"model": {"embedding": 4}}, "does not model the exchange of embeddings"),
        ({"sampler": {"steps": 4}}, "compares whole epochs"),
    ],
)
def test_what_cannot_be_compared_is_refused(training, words):
    with pytest.raises(HubwarpError, match=words):
        Benchmark.parse({"kind": "scaling", "datasets": ["a"], "training": training}).points()


def test_a_peers_row_is_counted_at_each_read(store_dir, tmp_path):
    training = {"sampler": {"fanouts": [-1], "batch_size": "all"}}
    settings = Benchmark.parse({"kind": "scaling", "datasets": ["a"], "training": training})
    store = GraphStore(store_dir)
    job = Case(store, settings.points()[0].settings, settings, tmp_path).job()
    (batches,) = ranks_in_turn(job, World(torch.device("cpu")), store).values()
    targets = batches.part.train
    sources = store.csr.adjacency()[targets].indices
    is_odd = np.arange(store.meta.nodes) % 2 == 1
    expected = (is_odd[sources].sum() + is_odd[targets].sum()) / len({*sources, *targets})
    assert expected > 1
    assert reads_an_input(batches, [-1], is_odd) == pytest.approx(expected)


@pytest.mark.parametrize("size", ["20%", "auto"])
def test_a_projection_probes_at_most_once(store_dir, tmp_path, device, size, logged):
    training = {"cache": {"size": size}, "train": {"ranks": 3}, "sampler": {"batch_size": 256}}
    given = {"kind": "scaling", "datasets": ["a"], "device": device, "repeats": 1}
    settings = Benchmark.parse(given | {"training": training})
    row = project(Case(GraphStore(store_dir), settings.points()[0].settings, settings, tmp_path))
    assert (row["cache_hit_rate"] == 1) == (size == "auto")
    assert row["slow_steps"] == 0
    assert logged.text.count("no probe was made") == (size == "auto")
