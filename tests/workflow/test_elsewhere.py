"""The workflow as others start it: with their own executor and profile, and as a module."""

import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

from hubwarp._native import convolve
from hubwarp.config.cluster import Cluster, profile_text
from hubwarp.planning.engine import choose_status_command
from support import ROOT

CONFIG = """
datasets: {tiny: {format: synthetic, nodes: 300}}
experiments: {e: {dataset: tiny, train: {epochs: 1}}}
benchmarks: {b: {kind: cache, datasets: [tiny]}}
"""
SPY = f"""
include: "{ROOT}/Snakefile"
print("plans for a cluster:", on_cluster())
print("asks for GPUs:", "gpu" in workflow.get_rule("train_run").resources)
"""
MODULE = """
module hubwarp:
    snakefile: gitfile("repository", path="workflow/Snakefile", tag="v1")
    config: config["hubwarp"]

use rule * from hubwarp as gnn_*
"""


def snakemake(folder, *arguments):
    command = [sys.executable, "-m", "snakemake", *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(not convolve.with_cuda, reason="needs a build with CUDA")
@pytest.mark.parametrize(
    ("arguments", "is_cluster", "asks_for_gpus"),
    [
        (f"--dry-run --profile {ROOT}/profiles/slurm", True, True),
        ("--dry-run --executor slurm --jobs 9 --cores 90", False, True),
        ("--list-rules --jobs 2", False, False),
    ],
    ids=["our profile", "a dry run of an executor", "a limit on local jobs"],
)
def test_a_cluster_is_told_by_its_keys_or_its_limit_on_jobs(
    tmp_path, arguments, is_cluster, asks_for_gpus
):
    if "slurm" in arguments:
        pytest.importorskip("snakemake_executor_plugin_slurm")
    (tmp_path / "Snakefile").write_text(SPY)
    (tmp_path / "config.yaml").write_text(CONFIG)
    printed = snakemake(tmp_path, "--configfile", "config.yaml", *arguments.split(), "--", "all")
    assert f"plans for a cluster: {is_cluster}" in printed
    assert f"asks for GPUs: {asks_for_gpus}" in printed
    assert "train_run" in printed


@pytest.mark.parametrize(("status", "chosen"), [(0, "sacct"), (1, "squeue")])
def test_sacct_is_asked_wherever_it_answers(tmp_path, monkeypatch, status, chosen):
    (tmp_path / "sacct").write_text(f"#!/bin/sh\nexit {status}\n")
    (tmp_path / "sacct").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SQUEUE_ALL", "")
    profile = yaml.safe_load(profile_text(Cluster()))
    settings = SimpleNamespace(status_command=profile.get("slurm-status-command", "sacct"))
    choose_status_command(settings)
    assert settings.status_command == chosen


@pytest.mark.slow
def test_the_workflow_is_a_module_through_gitfile(tmp_path):
    shutil.copytree(ROOT / "workflow", tmp_path / "repository/workflow")
    shutil.copy(ROOT / "Snakefile", tmp_path / "repository")
    git = ["git", "-C", tmp_path / "repository", "-c", "user.name=test", "-c", "user.email=test"]
    for command in ("init", "add .", "commit -m workflow", "tag v1"):
        subprocess.run([*git, *command.split()], check=True, capture_output=True)
    seen = 'rule seen:\n    input: rules.gnn_train.input\n    shell: "env > seen.txt"\n'
    (tmp_path / "Snakefile").write_text(MODULE + seen)
    (tmp_path / "config.yaml").write_text(yaml.safe_dump({"hubwarp": yaml.safe_load(CONFIG)}))
    snakemake(tmp_path, "--configfile", "config.yaml", "--cores", "1", "seen")
    assert (tmp_path / "results/e/summary.csv").exists()
    assert "HUBWARP_GPU_POOL=" in (tmp_path / "seen.txt").read_text()
