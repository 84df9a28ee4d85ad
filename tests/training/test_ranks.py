"""Several ranks under torchrun."""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import psutil
import pytest
import torch

from hubwarp.errors import HubwarpError
from hubwarp.partition.parts import PARTITION
from hubwarp.training.job import RUN
from hubwarp.training.launch import launch, under_torchrun
from hubwarp.training.world import place
from support import relative_error, synthetic_store

TRAIN = "hubwarp.training.train"
EXACT = "model: {name: sage, dropout: 0}, sampler: {fanouts: [-1, -1]%s}"


def epochs_of(job):
    return pd.read_csv(job.out / "epochs.csv")


def test_an_empty_rank_neither_hangs_nor_changes_the_mean(make_job, device, tmp_path):
    split = {"train": 0.01, "valid": 0.4, "test": 0.4}
    store = synthetic_store(tmp_path, nodes=200, classes=3, split=split)
    jobs = [make_job(f"{EXACT % ''}, train: {{ranks: {n}}}", device, store) for n in (1, 3)]
    for job in jobs:
        launch(TRAIN, job)
    assert epochs_of(jobs[1])["targets"].tolist() == [2, 2, 2]
    assert RUN.read(jobs[1].out)["hardware"]["backend"] == "gloo" or torch.cuda.device_count() > 2
    one, three = (epochs_of(job)["loss"].tolist() for job in jobs)
    assert three == pytest.approx(one, rel=1e-3)


def test_ranks_one_of_them_empty_get_the_gradient_of_one_rank(make_job, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parent), prepend=os.pathsep)
    split = {"train": 0.01, "valid": 0.4, "test": 0.4}
    store = synthetic_store(tmp_path, nodes=200, classes=3, split=split)
    model = "model: {name: gin, dropout: 0}, sampler: {fanouts: [3, 3], global_batch_size: 8}"
    one, three = (make_job(f"{model}, train: {{ranks: {n}}}", store=store) for n in (1, 3))
    assert [part["train"] for part in PARTITION.read(three.partition)["parts"]] == [1, 1, 0]
    for job in (one, three):
        under_torchrun("gradient_stage", job)
    for rank in range(3):
        found, expected = torch.load(three.out / f"{rank}.pt"), torch.load(one.out / "0.pt")
        assert relative_error(found, expected) < 1e-5


def test_a_killed_rank_ends_the_job_at_once_and_leaves_nothing_running(make_job):
    job = make_job("train: {ranks: 2}")
    settings = "{sampler: {workers: 1}, train: {ranks: 2, epochs: 99999, device: cpu}}"
    command = ["train", job.store, job.partition, "--out", job.out, "--settings", settings]
    command = [sys.executable, "-m", "hubwarp", "--log", job.out.with_name("log"), *command]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        while not (job.out / "model.pt").exists() and run.poll() is None:
            time.sleep(0.1)
        started = psutil.Process(run.pid).children(recursive=True)
        ranks = started[0].children()
        assert len(started) == 1 + 2 + 4
        next(each for each in ranks if each.environ()["RANK"] == "1").kill()
        message = run.communicate(timeout=60)[1]
    assert run.returncode == 1
    assert re.fullmatch(r"hubwarp: error: rank 1 was killed by signal 9 .* RAM.*\n", message)
    assert all(each.status() == "zombie" for each in psutil.wait_procs(started, timeout=5)[1])
    assert not (job.out / RUN.file_name).exists()


def test_parts_with_different_step_counts_train_every_vertex(make_job, tmp_path):
    store = synthetic_store(tmp_path, nodes=215, classes=3)  # 129 to train: 65 and 64.
    job = make_job(
        "sampler: {batch_size: 32}, train: {ranks: 2, patience: 1, epochs: 99}", store=store
    )
    launch(TRAIN, job)
    assert set(epochs_of(job)["targets"]) == {129}
    assert len(epochs_of(job)) < 99


def test_a_global_shuffle_shares_one_batch_among_the_ranks(make_job):
    jobs = [make_job(f"{EXACT % ', shuffle: global'}, train: {{ranks: {n}}}") for n in (1, 2)]
    for job in jobs:
        launch(TRAIN, job)
    one, two = (epochs_of(job)["loss"].tolist() for job in jobs)
    assert two == pytest.approx(one, rel=1e-5)


def test_a_ranks_error_reaches_the_user_as_its_message(make_job):
    job = make_job("train: {ranks: 2}")
    (job.partition / "part-1/nodes.npy").unlink()
    with pytest.raises(HubwarpError, match=r"^\S*part-1/nodes\.npy is missing or damaged"):
        launch(TRAIN, job)


def test_nccl_needs_a_card_for_each_rank():
    assert place(1, 2, cards=0) == (torch.device("cpu"), 2, "gloo")
    assert place(1, 2, cards=4) == (torch.device("cuda:1"), 1, "nccl")
    assert [place(rank, 3, cards=2)[1:] for rank in range(3)] == [(n, "gloo") for n in (2, 1, 2)]


@pytest.mark.gpu
def test_a_rank_over_nccl_equals_a_lone_one(make_job):
    lone, joined = (make_job("train: {memory_limit: 8GiB}", "cuda") for _ in range(2))
    launch(TRAIN, lone)
    under_torchrun(TRAIN, joined)
    assert RUN.read(joined.out)["hardware"]["backend"] == "nccl"
    assert epochs_of(joined)["loss"].equals(epochs_of(lone)["loss"])
