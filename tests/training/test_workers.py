import os
import signal
import subprocess
import sys

import psutil
import pytest

from hubwarp.errors import HubwarpError
from hubwarp.runs.records import RUN
from hubwarp.runtime.host import usable_cores
from hubwarp.runtime.launch import launch
from hubwarp.training.trainer import Trainer
from support import train

TEXT = "sampler: {batch_size: 20, workers: 2, threads: 100000}, cache: {size: 10%}"


def workers(parent=None):
    children = psutil.Process(parent).children()
    return [each for each in children if "hubwarp.loading.worker" in " ".join(each.cmdline())]


@pytest.mark.parametrize("role", ["sampling", "loading"])
def test_a_killed_worker_fails_the_run_with_its_cause(make_job, monkeypatch, role):
    original, started = Trainer.run_epoch, []

    def kill_in_epoch_3(self, number, **options):
        if number == 3:
            started.extend(workers())
            assert [each.environ()["OMP_NUM_THREADS"] for each in started] == [
                str(usable_cores())
            ] * 4
            next(each for each in started if role in each.cmdline()).send_signal(signal.SIGKILL)
        return original(self, number, **options)

    monkeypatch.setattr(Trainer, "run_epoch", kill_in_epoch_3)
    with pytest.raises(HubwarpError, match=f"a {role} worker was killed by signal 9 .* RAM"):
        train(job := make_job(TEXT))
    assert not any(each.is_running() for each in started)
    assert not (job.out / RUN.file_name).exists()


def test_an_error_in_a_worker_reaches_the_user(make_job, monkeypatch, tmp_path):
    monkeypatch.setattr("hubwarp.training.trainer.features_file", lambda *_: tmp_path / "gone.npy")
    with pytest.raises(
        HubwarpError, match=r"a loading worker failed: FileNotFoundError.*gone\.npy"
    ):
        launch("hubwarp.training.probe", make_job(TEXT + ", train: {memory_limit: 99MiB}"))
    assert workers() == []


def test_workers_end_with_a_killed_trainer(make_job):
    job = make_job(TEXT)
    settings = f"{{{TEXT}, train: {{epochs: 9999, device: cpu}}}}"
    command = ["train", job.store, job.partition, "--out", job.out, "--settings", settings]
    with subprocess.Popen(
        [sys.executable, "-m", "hubwarp", *command], stderr=subprocess.PIPE
    ) as run:
        next(line for line in run.stderr if b"epoch 1: loss" in line)
        started = workers(run.pid)
        os.kill(run.pid, signal.SIGKILL)
        assert b"Traceback" not in run.stderr.read()  # It ends when the last worker has.
    assert len(started) == 4


def test_workers_need_no_memfd_and_import_nothing_from_the_folder(make_job, monkeypatch, tmp_path):
    expected = train(make_job("sampler: {batch_size: 200}"))[1]["loss"]
    monkeypatch.delattr(os, "memfd_create", raising=False)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "signal.py").write_text("raise SystemExit(9)")
    assert train(make_job("sampler: {batch_size: 200, workers: 1}"))[1]["loss"].equals(expected)


def test_workers_pass_on_a_hop_without_edges(make_job):
    text = "model: {preaggregate: true}, sampler: {batch_size: 200, workers: %d}"
    alone, beside = (train(make_job(text % count))[1]["loss"] for count in (0, 1))
    assert beside.equals(alone)


def test_workers_that_cannot_be_started_are_explained_and_none_stays(make_job, monkeypatch):
    original = subprocess.Popen

    def start_three(*given, **options):
        if len(workers()) == 3:
            raise OSError(24, "Too many open files")
        return original(*given, **options)

    job = make_job(TEXT)
    monkeypatch.setattr(subprocess, "Popen", start_three)
    with pytest.raises(HubwarpError, match=r"open files; lower sampler\.workers"):
        train(job)
    assert workers() == []


def test_a_worker_imports_no_torch():
    code = "import sys, hubwarp.loading.worker; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
