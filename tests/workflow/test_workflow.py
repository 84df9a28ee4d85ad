"""The workflow through Snakemake, on a copy of the package that the tests may edit."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from support import random_arrays, save_npz
from workflow.project import Project, jobs_in, stop, wait_until

pytestmark = pytest.mark.xdist_group("workflow")  # They share one project.

CONFIG = """
datasets:
  shop: {format: npz, path: graph.npz}
experiments:
  small:
    dataset: shop
    seeds: [0]
    train: {epochs: 2, device: cpu}
    sweep: {cache.size: [10%, 50%]}
figures:
  hits: {experiments: [small], x: cache.size, y: cache_hit_rate}
"""
FIGURES = {"plot_small": 1, "figure_hits": 1, "report_small": 1}
SUMMARIES = {"summarize_small": 1, "list_runs": 1} | FIGURES
TRAINING = {"train_run": 2, "evaluate": 2} | SUMMARIES
PARTITIONING = {"partition": 1, "probe": 1} | TRAINING
EVERYTHING = {"import_graph": 1, "reorder": 1} | PARTITIONING


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("a") / "café au lait", CONFIG)
    save_npz(project.folder, random_arrays(nodes=200, edges=900))
    project.output = project.snakemake()
    return project


def test_the_first_run_leaves_tables_figures_and_scores(project):
    assert jobs_in(project.output) == EVERYTHING
    results = project.folder / "results"
    summary = pd.read_csv(results / "small/summary.csv")
    assert list(summary)[:16] == [
        *("experiment", "variant", "dataset", "seed", "cache.size", "nodes", "edges", "metric"),
        *("valid_score", "test_score", "epoch_seconds", "total_seconds", "partition_method"),
        *("cache_rows", "cache_hit_rate", "run_dir"),
    ]
    assert summary["cache_rows"].tolist() == [20, 100]
    assert set(pd.read_csv(results / "runs.csv")["cache.size"]) == {"10%", "50%"}
    assert (results / "small/report.html").read_text().count("data:image/png") == 3
    run_dir = project.folder / summary["run_dir"][0]
    assert len(pd.read_csv(run_dir / "predictions.csv")) == 200
    assert list(json.loads((run_dir / "run.json").read_text())["data"]["hashes"]) == ["graph.npz"]
    for figure in ("figures/hits", "small/figures/learning_curves", "small/figures/by_cache.size"):
        assert (results / f"{figure}.png").read_bytes().startswith(b"\x89PNG")
        assert (results / f"{figure}.pdf").read_bytes().startswith(b"%PDF")
    scores = f"{summary['valid_score'][0]:.3f}  {summary['test_score'][0]:.3f}"
    assert f"cache.size 10%  {scores}" in project.output
    # With --directory, a relative path would lead nowhere from the user's folder.
    assert f"report:  {results / 'small/report.html'}" in project.output
    assert f"files:   {results / 'small'}" in project.output


@pytest.mark.slow
def test_a_workflow_that_is_stopped_short_tells_only_of_what_it_made(tmp_path):
    project = Project(tmp_path / "short", CONFIG.replace("seeds: [0]", "baselines: true"))
    save_npz(project.folder, random_arrays(nodes=200, edges=900))
    assert "accuracy" not in project.snakemake("--until", "reorder")
    printed = project.snakemake("--omit-from", "baselines_small")
    assert "accuracy" in printed and "best baseline" not in printed
    project.edit("config.yaml", "epochs: 2", "epochs: 3")
    assert "accuracy" not in project.snakemake("--until", "reorder")


@pytest.mark.slow
def test_a_second_invocation_does_nothing(project):
    assert jobs_in(project.snakemake()) == {}
    (project.folder / "graph.npz").touch()
    with project.changed("config.yaml", b"datasets:", b"mirror: elsewhere\ndatasets:"):
        assert project.stale() == {}
    (moved := project.folder / "a {b}").mkdir()
    shutil.copy(project.folder / "graph.npz", moved)
    with project.changed("config.yaml", b"graph.npz", b"'a {b}/graph.npz'"):
        assert project.stale() == {}
    with project.without_metadata():
        assert project.stale() == {}


def test_a_changed_data_file_makes_its_import_stale(project):
    first_feature = np.load(project.folder / "graph.npz")["x"][0, 0].tobytes()
    with project.changed("graph.npz", first_feature, bytes(4)):
        assert project.stale() == EVERYTHING


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stage", "stale"),
    [
        ("evaluate", {"evaluate": 2} | SUMMARIES),
        ("train", TRAINING),
        ("partition", PARTITIONING),
        ("import", EVERYTHING),
    ],
)
def test_a_raised_version_makes_stale_what_depends_on_it(project, stage, stale):
    old, new = f'"{stage}": '.encode(), f'"{stage}": 1 + '.encode()
    with project.changed("code/hubwarp/result_versions.py", old, new), project.without_metadata():
        assert project.stale() == stale


def test_edited_code_makes_only_tables_and_figures_stale(project):
    with project.changed("code/hubwarp/training/train.py", b"import torch\n", b"import torch # \n"):
        assert project.stale() == SUMMARIES


@pytest.mark.slow
def test_redraw_draws_and_never_trains(project):
    (figure := project.folder / "results/figures/hits.png").unlink()
    with (
        project.changed("config.yaml", b"epochs: 2, device: cpu", b"epochs: 3, device: cuda"),
        project.changed("config.yaml", b"graph.npz", b"elsewhere.npz"),
    ):
        output = project.snakemake("redraw")
        refused = project.snakemake(status=1)
    assert refused.splitlines()[-1].startswith("hubwarp: error: ")
    assert "Traceback" not in refused
    assert jobs_in(output) == {"redraw": 1}
    assert figure.exists()
    assert f"figures: {figure.parent}" in output


@pytest.mark.slow
def test_a_target_stops_at_its_stage(project):
    with project.changed("config.yaml", b"path: graph.npz", b"path: graph.npz, directed: true"):
        assert set(project.stale("data")) == {"import_graph", "reorder", "data"}
        assert set(project.stale("partitions")) == {
            "import_graph",
            "reorder",
            "partition",
            "partitions",
        }
        assert set(project.stale("train")) == set(EVERYTHING) - set(FIGURES) | {"train"}


def test_a_misspelt_key_stops_snakemake_before_any_job(project):
    with project.changed("config.yaml", b"epochs", b"epoks"):
        output = project.snakemake(status=1)
    line = "hubwarp: error: experiments.small.train.epoks: unknown key; did you mean 'epochs'?"
    assert output.splitlines()[-1] == line
    assert "Traceback" not in output


@pytest.mark.slow
def test_adding_a_seed_runs_it_alone_and_removing_it_only_summarizes(project):
    summary = project.folder / "results/small/summary.csv"
    before = summary.read_text()
    with project.changed("config.yaml", b"[0]", b"[0, 1]"):
        assert jobs_in(project.snakemake()) == TRAINING
    assert pd.read_csv(summary)["seed"].tolist() == [0, 1, 0, 1]
    shutil.rmtree(project.folder / ".snakemake")
    assert jobs_in(project.snakemake()) == {"summarize_small": 1} | FIGURES
    assert summary.read_text() == before
    assert len(pd.read_csv(project.folder / "results/runs.csv")) == 4
    shutil.rmtree(next(project.folder.glob("results/_runs/*seed1*")))
    assert project.stale() == {"list_runs": 1}


def test_a_failed_stage_says_why_and_stays_stale(tmp_path):
    project = Project(tmp_path, CONFIG)
    save_npz(tmp_path, random_arrays() | {"edge_index": np.array([[0], [60]])})
    output = project.snakemake("data", status=1)
    assert "hubwarp: error: graph.npz: the edges name node 60" in output
    assert "Traceback" not in output
    assert "import_graph" in project.stale("data")


LONG = """
datasets: {tiny: {format: synthetic, nodes: 300}}
experiments: {long: {dataset: tiny, train: {epochs: 80, checkpoint_seconds: 0, device: cpu}}}
"""


@pytest.mark.slow
def test_the_same_command_finishes_a_workflow_that_is_killed_again_and_again(tmp_path):
    project, listed = Project(tmp_path, LONG), []

    def epochs():
        tables = sorted(tmp_path.glob("results/_runs/*/epochs.csv"))  # Not a replaced one.
        return next((each.read_text().splitlines(keepends=True) for each in tables), [])

    moments = [
        lambda: any(tmp_path.glob("results/_logs/import/*")),
        lambda: any(tmp_path.glob("results/_logs/partition/*")),
        lambda: len(epochs()) > 6,
        lambda: any(tmp_path.glob("results/_runs/*/run.json")),
    ]
    for has_come in moments:
        with project.start("train") as snakemake:
            wait_until(has_come, snakemake)
            stop(snakemake)
        listed.append(epochs())
    project.snakemake("train")
    # The rows hold their epochs' times, so none of them was trained twice.
    assert 6 < len(listed[2]) < 80
    assert listed[2] == epochs()[: len(listed[2])]
    assert listed[3] == epochs()

    (run,) = tmp_path.glob("results/_runs/*")
    predictions = (run / "predictions.csv").read_bytes()
    project.snakemake("train", "--forcerun", "train_run")
    assert listed[3] != epochs()
    assert (run / "predictions.csv").read_bytes() == predictions


@pytest.mark.slow
def test_runs_side_by_side_get_their_own_cards_among_the_users(tmp_path, monkeypatch):
    project = Project(tmp_path, LONG.replace("device: cpu}", "device: auto}, seeds: [0, 1]"))
    with (tmp_path / "code/sitecustomize.py").open("a") as file:
        file.write("from hubwarp._native import peers\npeers.count_gpus = lambda: 2\n")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a,GPU-b")  # No such GPUs: the CPU stands in.
    project.snakemake("train")
    logs = [path.read_text() for path in tmp_path.glob("results/_logs/train/*")]
    assert {re.search(r"VISIBLE_DEVICES is (\S+)", log)[1] for log in logs} == {"GPU-a", "GPU-b"}


def test_planning_imports_no_torch():
    modules = (
        "hubwarp.cli, hubwarp.planning.plan, hubwarp.planning.clean, hubwarp.reports.scoreboard"
    )
    code = f"import sys, {modules}; print({{'torch', 'pandas', 'snakemake'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


@pytest.mark.mirror
@pytest.mark.slow
def test_cora_goes_from_the_mirror_to_pygs_accuracy_on_two_ranks(tmp_path):
    settings = "dataset: cora, sampler: {fanouts: [-1, -1]}, train: {ranks: 2}"
    Project(tmp_path, f"experiments: {{real: {{{settings}}}}}").snakemake("train")
    assert pd.read_csv(tmp_path / "results/real/summary.csv")["test_score"][0] > 0.79
