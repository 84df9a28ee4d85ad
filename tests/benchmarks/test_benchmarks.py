import pandas as pd
import pytest
import torch
import yaml

from hubwarp import Graph
from hubwarp.benchmarks.epochs import time_epochs
from hubwarp.benchmarks.ladder import RUNGS, LadderMean, UnfusedAttention
from hubwarp.benchmarks.measure import compare
from hubwarp.benchmarks.peers import reference_attention
from hubwarp.benchmarks.stage import benchmark
from hubwarp.config.benchmark import Benchmark
from hubwarp.errors import HubwarpError
from hubwarp.partition.stage import partition
from hubwarp.studies.scoreboard import highlights
from hubwarp.training.job import Job
from support import SHAPES, awkward_edges, relative_error, train


def table_of(kind, store_dir, folder, device):
    settings = {"kind": kind, "datasets": ["a"], "widths": [8], "repeats": 3, "device": device}
    benchmark([store_dir], Benchmark.parse(settings), folder / "table.csv")
    table = pd.read_csv(folder / "table.csv")
    assert (table["ms"] > 0).all()
    assert (table["relative_error"] < 1e-5).all()
    return table


def test_aggregation_covers_both_orders_and_both_passes(store_dir, tmp_path, device):
    table = table_of("aggregation", store_dir, tmp_path, device)
    ours = table[table["method"] == "hubwarp"]
    assert len(ours.groupby(["ids", "pass"])) == 4
    ratio = table["ms"][1] / table["ms"][0]
    assert f"{ratio:.2f}" in highlights(tmp_path / "table.csv").splitlines()[3]


def test_attention_runs_beside_pyg(store_dir, tmp_path, device):
    assert list(table_of("attention", store_dir, tmp_path, device)["method"]) == ["hubwarp", "PyG"]


def measured(store_dir, folder, text):
    settings = Benchmark.parse(yaml.safe_load(text) | {"datasets": ["a"]})
    benchmark([store_dir], settings, folder / "table.csv")
    return pd.read_csv(folder / "table.csv")


def test_each_models_epochs_are_timed_beside_a_baseline_that_learns(store_dir, tmp_path, device):
    training = "sampler: {batch_size: 200}, cache: {size: 50%}"
    training += ", sweep: {model.name: [gcn, sage, gin, gat]}"
    text = f"{{kind: epoch, repeats: 4, device: {device}, training: {{{training}}}}}"
    table = measured(store_dir, tmp_path, text)
    assert table["method"].tolist() == ["hubwarp", "PyG"] * 4
    assert (table["last_loss"] < 0.9 * table["first_loss"]).all()
    assert table["cache_hit_rate"][::2].between(0.5, 0.9).all()
    ratio = table["seconds"][1] / table["seconds"][0]
    assert highlights(tmp_path / "table.csv").splitlines()[4].endswith(f"{ratio:.2f}")


def test_an_epoch_that_learns_nothing_is_not_reported():
    with pytest.raises(HubwarpError, match="idle does not learn"):
        time_epochs({"idle": lambda: 1.0}, repeats=3)


def test_a_replay_gives_the_hit_rate_of_a_real_run(store_dir, tmp_path):
    sampler = "sampler: {batch_size: 50, fanouts: [3, 3]}"
    text = f"{{kind: cache, repeats: 2, sizes: [10%, 100%], training: {{{sampler}}}}}"
    rates = measured(store_dir, tmp_path, text).set_index(["size", "policy"])["cache_hit_rate"]
    tenth = rates["10%"]
    assert tenth["optimal"] == tenth.max() > tenth["vip"] > tenth["lru"]
    assert rates["100%"].min() > 0.99
    assert f"{tenth['degree']:.3f}" in highlights(tmp_path / "table.csv")

    partition(store_dir, tmp_path / "parts", 1, 2, "auto")
    settings = f"{{{sampler}, cache: {{size: 10%, policy: vip}}, train: {{epochs: 2}}}}"
    places = {"store": store_dir, "partition": tmp_path / "parts", "out": tmp_path / "run"}
    results, _ = train(Job.parse(places | {"settings": yaml.safe_load(settings)}))
    assert results["cache_hit_rate"] == pytest.approx(tenth["vip"], abs=1e-4)


@pytest.mark.gpu
def test_ablation_has_every_rung(store_dir, tmp_path):
    methods = set(table_of("ablation", store_dir, tmp_path, "cuda")["method"])
    assert methods >= {*RUNGS, "unfused GAT", "hubwarp software", "hubwarp paper"}


@pytest.mark.parametrize("wrong", [lambda: torch.full((3,), 1.001), lambda: torch.empty(3)])
def test_a_wrong_or_unwritten_result_is_never_timed(wrong):
    with pytest.raises(HubwarpError, match="broken is off by"):
        compare({"broken": lambda: [wrong()]}, [torch.ones(3).double()], repeats=3)


@pytest.mark.gpu
@pytest.mark.usefixtures("poison")
@pytest.mark.parametrize("shape", SHAPES)
def test_every_rung_matches_a_dense_product(shape):
    edges, nodes = awkward_edges(shape, "cuda")
    graph, counts = Graph.from_edge_index(edges, nodes), torch.zeros(nodes, nodes).double().cuda()
    counts.index_put_((edges[1], edges[0]), counts.new_ones(()), accumulate=True)
    for width in (4, 72):
        x = torch.randn(nodes, width, device="cuda")
        expected = counts @ x.double() / counts.sum(dim=1, keepdim=True).clamp(min=1)
        for rung in RUNGS:
            assert relative_error(LadderMean(rung, graph)(x), expected) < 1e-5, rung
        scores = torch.randn(2, nodes, 4, device="cuda")
        expected = reference_attention(graph, x, *scores, 0.2)
        assert relative_error(UnfusedAttention(graph)(x, *scores, 0.2), expected) < 1e-5
