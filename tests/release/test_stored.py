"""Stores, partitions, probes, runs and tables that the release wrote, under the current code."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from matplotlib.image import imread

from hubwarp import load_run
from release.observe import FIXTURES, assert_table_kept, expected, read_table

RUNS = expected("runs")
NAMES = [name for name in RUNS if name != "swept"]


def read_json(path):
    return json.loads(Path(path).read_text())


def assert_trained_as_released(out, run):
    released = FIXTURES / run["folder"]
    assert_table_kept(f"{out}/epochs.csv", released / "epochs.csv", ignore=["seconds"])
    new, old = (read_json(Path(folder, "run.json"))["results"] for folder in (out, released))
    assert set(new) >= set(old)
    for key in ("metric", "best_epoch", "valid_score", "thresholds", "cache_rows"):
        assert new[key] == pytest.approx(old[key], abs=1e-3), key
    new, old = (torch.load(Path(folder, "model.pt")) for folder in (out, released))
    torch.testing.assert_close(new, old, rtol=0, atol=1e-3)


def assert_drawn(path):
    assert imread(path).std() > 0


@pytest.mark.parametrize("name", NAMES)
def test_a_run_predicts_the_same(hubwarp, device, name):
    folder = RUNS[name]["folder"]
    hubwarp("predict", folder, "--device", device)
    assert_table_kept("predictions.csv", f"{folder}/predictions.csv")


@pytest.mark.parametrize("name", NAMES)
def test_a_loaded_run_predicts_the_same(project, name):
    folder = RUNS[name]["folder"]
    stored, found = (
        read_table(f"{folder}/predictions.csv"),
        load_run(folder, device="cpu").predict(),
    )
    assert found["node"].astype(str).tolist() == stored["node"].astype(str).tolist()
    np.testing.assert_allclose(found["probability"], stored["probability"], atol=1e-4)


def test_a_run_predicts_the_same_on_a_new_graph_without_its_store(hubwarp, device):
    shutil.rmtree("results/_stages")
    new = ["--edges", "data/new_edges.csv", "--features", "data/new_nodes.csv"]
    hubwarp("predict", RUNS["tables"]["folder"], *new, "--embeddings=e.npy", "--device", device)
    assert_table_kept("predictions.csv", "expected/new_graph.csv")
    np.testing.assert_allclose(np.load("e.npy"), np.load("expected/new_graph.npy"), atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_run_evaluates_the_same(hubwarp, name):
    folder = Path(RUNS[name]["folder"])
    for file in ("predictions.csv", "scores.json", "../../../own.py"):  # A run keeps its own model.
        (folder / file).unlink()
    hubwarp("evaluate", RUNS[name]["store"], folder)
    assert_table_kept(folder / "predictions.csv", folder / "predictions.csv")
    new, old = (read_json(root / folder / "scores.json") for root in (Path(), FIXTURES))
    assert new["test_score"] == pytest.approx(old["test_score"], abs=1e-6)


@pytest.mark.parametrize("name", NAMES)
def test_training_on_the_old_stages_gives_the_old_curve_and_weights(hubwarp, name):
    """So the order of initialization, the samples and the dropout masks are the release's."""
    hubwarp("train", RUNS[name]["store"], *RUNS[name]["arguments"], "--out", "again")
    assert_trained_as_released("again", RUNS[name])


def test_an_interrupted_run_ends_as_the_unbroken_one(hubwarp):
    """A checkpoint of other code is set aside, but never taken for a damaged one."""
    run, folder = RUNS["sage"], Path("results/interrupted")
    assert (folder / "checkpoint.pt").exists() and len(read_table(folder / "epochs.csv")) == 2
    said = hubwarp("train", run["store"], *run["arguments"], "--out", folder)
    assert "damaged" not in said
    assert_trained_as_released(folder, run)


def test_an_imported_store_reorders_the_same(hubwarp):
    (imported,) = Path("results/_stages/import").iterdir()
    hubwarp("reorder", imported, "--out", "store")
    for name in ("indptr", "indices", "features", "labels", "split", "ids"):
        old = np.load(f"{RUNS['tables']['store']}/{name}.npy")
        np.testing.assert_array_equal(np.load(f"store/{name}.npy"), old, err_msg=name)


def test_old_runs_are_listed_with_every_column(hubwarp):
    hubwarp("list-runs", "results/_runs", "--out", "runs.csv")
    assert_table_kept("runs.csv", "results/runs.csv")


def test_old_runs_are_summarized_with_every_column(hubwarp):
    leading = ["experiment", "variant", "dataset", "seed", "cache.size", "run_dir"]
    rows = read_table("results/swept/summary.csv")[leading].to_dict("records")
    hubwarp("summarize", *map(json.dumps, rows), "--out", "swept")
    for table in ("summary.csv", "epochs.csv"):
        assert_table_kept(f"swept/{table}", f"results/swept/{table}")


def test_old_tables_are_drawn(hubwarp):
    hubwarp("plot", "results/models")
    hubwarp("plot-benchmarks", "results/benchmarks/hits.csv", "--out", "figures")
    for name in ("learning_curves", "by_variant"):
        assert_drawn(f"results/models/figures/{name}.png")
    assert_drawn("figures/hits.png")


def test_the_cache_benchmark_replays_the_same_hits(hubwarp):
    settings = json.dumps(yaml.safe_load(Path("config.yaml").read_text())["benchmarks"]["hits"])
    hubwarp("benchmark", RUNS["gcn"]["store"], "--settings", settings, "--out", "hits.csv")
    machine = ["assign_seconds", "device", "cpu", "threads", "commit", "version"]
    libraries = ["hubwarp", "torch", "numpy", "python", "cuda"]
    assert_table_kept("hits.csv", "results/benchmarks/hits.csv", ignore=[*machine, *libraries])
