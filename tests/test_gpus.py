import json
import os
import select
import subprocess
import sys
from contextlib import ExitStack
from subprocess import PIPE

import pytest
import yaml

from hubwarp.config.settings import Settings
from hubwarp.planning.needs import local_threads
from hubwarp.runtime import gpus
from hubwarp.runtime.small import can_share, is_small

JOB = """
import os, sys
from hubwarp.runtime.gpus import leased_gpus
with leased_gpus(int(sys.argv[1])):
    print(os.environ["CUDA_VISIBLE_DEVICES"], flush=True)
    sys.stdin.read()
"""
SMALL_JOB = """
import os, sys, time
from hubwarp.runtime.gpus import gpus_are_awaited, keep_a_gpu
keep_a_gpu(shared=True)
keep_a_gpu(shared=True)
print(os.environ["CUDA_VISIBLE_DEVICES"], gpus_are_awaited(), flush=True)
while not gpus_are_awaited():
    time.sleep(0.05)
print("awaited", flush=True)
sys.stdin.read()
"""


@pytest.mark.parametrize(
    ("variable", "count", "expected"),
    [(None, 2, ["0", "1"]), ("5, GPU-a,-1,2", 2, ["5", "GPU-a"]), ("", 0, []), (None, 0, [])],
)
def test_only_the_users_cards_are_visible(monkeypatch, variable, count, expected):
    environment = {} if variable is None else {"CUDA_VISIBLE_DEVICES": variable}
    monkeypatch.setattr(os, "environ", environment)
    monkeypatch.setattr(gpus.peers, "count_gpus", lambda: count)
    assert gpus.visible_gpus() == expected


def test_jobs_get_different_cards_and_wait_for_a_killed_jobs(tmp_path, monkeypatch):
    monkeypatch.setenv(gpus._POOL, "")
    gpus.offer_gpus(["6", "2", "GPU-a"], tmp_path)

    def start(wanted):
        command = [sys.executable, "-c", JOB, str(wanted)]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    with start(2) as first:
        assert first.stdout.readline() == "6,2\n"
        with start(1) as second:
            assert second.stdout.readline() == "GPU-a\n"
        with start(9) as third:
            with pytest.raises(subprocess.TimeoutExpired):
                third.communicate(timeout=1.5)
            first.kill()
            assert third.stdout.readline() == "6,2,GPU-a\n"


def test_small_jobs_spread_over_the_cards_and_a_large_one_waits_for_them(tmp_path, monkeypatch):
    monkeypatch.setenv(gpus._POOL, "")
    gpus.offer_gpus(["6", "2"], tmp_path)
    with ExitStack() as running:

        def start(*arguments):
            command = [sys.executable, "-c", *arguments]
            job = subprocess.Popen(command, stdin=PIPE, stdout=PIPE, text=True)
            running.enter_context(job)
            running.callback(job.kill)
            return job

        small = []
        for expected in "626":
            small.append(start(SMALL_JOB))
            assert small[-1].stdout.readline() == f"{expected} False\n"
        large = start(JOB, "1")
        assert small[0].stdout.readline() == "awaited\n"
        assert not select.select([large.stdout], [], [], 0.5)[0]
        small[1].kill()
        assert large.stdout.readline() == "2\n"
        assert start(SMALL_JOB).stdout.readline() == "6 False\n"


def test_a_large_job_keeps_a_card_to_itself_until_its_process_ends(tmp_path, monkeypatch):
    monkeypatch.setenv(gpus._POOL, "")
    gpus.offer_gpus(["6"], tmp_path)
    with ExitStack() as running:

        def start(code):
            command = [sys.executable, "-c", code]
            job = running.enter_context(subprocess.Popen(command, stdin=PIPE, stdout=PIPE))
            running.callback(job.kill)
            return job

        large = start(SMALL_JOB.replace("shared=True", "shared=False"))
        assert large.stdout.readline() == b"6 False\n"
        small = start(SMALL_JOB)
        assert large.stdout.readline() == b"awaited\n"
        assert not select.select([small.stdout], [], [], 0.3)[0]
        large.kill()
        assert small.stdout.readline() == b"6 False\n"


@pytest.mark.gpu
def test_torch_takes_over_the_context_that_a_thread_has_made():
    code = """
from hubwarp.runtime.driver import start_context
start_context().join()
import torch
print(torch._C._cuda_hasPrimaryContext(0), torch.ones(3, device="cuda").sum().item())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True 3.0\n"


def test_a_disk_without_locks_is_pointed_out(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError("no locks")

    warnings = []
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(gpus.fcntl, "flock", refuse)
    monkeypatch.setattr(gpus.log, "warning", lambda text, *given: warnings.append(text % given))
    gpus.offer_gpus(["0", "1"], tmp_path)
    with gpus.leased_gpus(1):
        assert "jobs may land on the same GPU" in warnings[0]


@pytest.mark.parametrize(
    ("text", "count", "threads"),
    [
        ("", 0, 16),
        ("", 1, 16),
        ("", 4, 4),
        ("", 64, 1),
        ("train: {ranks: 2}", 4, 8),
        ("train: {ranks: 3}", 4, 16),
        ("train: {ranks: 8}", 4, 16),
        ("train: {time_phases: true}", 4, 16),
        ("train: {device: cpu}", 4, 16),
        ("sampler: {workers: 1}", 4, 16),
    ],
)
def test_a_jobs_share_of_the_cores_is_its_share_of_the_cards(text, count, threads):
    assert local_threads(Settings.parse(yaml.safe_load(f"{{{text}}}")), 16, count) == threads


CORA, ARXIV = (2708, 10556, 1433), (169_343, 2_315_598, 128)


@pytest.mark.parametrize(
    ("graph", "text", "small", "shares", "on_cpu", "on_a_card"),
    [
        (CORA, "", True, True, 1, 4),
        ((19717, 88648, 500), "", True, True, 1, 4),
        ((3327, 9104, 3703), "", True, True, 1, 4),
        (CORA, "train: {device: cpu}", True, True, 1, 1),
        (CORA, "train: {ranks: 2}", True, False, 2, 16),
        (CORA, "train: {memory_limit: 1GiB}", True, False, 1, 16),
        (CORA, "train: {time_phases: true}", True, False, 16, 16),
        (CORA, "sampler: {workers: 1}", True, False, 16, 16),
        (CORA, "cache: {policy: 'own.py:rank'}", True, False, 1, 16),
        (CORA, "model: {name: 'own.py:Net'}", False, False, 16, 16),
        (CORA, "model: {hidden: 512}", False, False, 16, 16),
        (ARXIV, "", False, False, 16, 16),
    ],
)
def test_which_jobs_are_small(tmp_path, graph, text, small, shares, on_cpu, on_a_card):
    record = dict(zip(("nodes", "edges", "width"), graph, strict=True), classes=list("abcdefg"))
    (tmp_path / "meta.json").write_text(json.dumps(record))
    settings = Settings.parse(yaml.safe_load(f"{{{text}}}"))
    assert (is_small(tmp_path, settings), can_share(tmp_path, settings)) == (small, shares)
    assert [local_threads(settings, 16, n, tmp_path) for n in (0, 1)] == [on_cpu, on_a_card]


@pytest.mark.gpu
def test_the_cards_are_counted_as_torch_counts_them():
    import torch

    assert len(gpus.visible_gpus()) == torch.cuda.device_count()
