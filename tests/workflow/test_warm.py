"""The server, its workers and their clients; with a stand-in for a stage, and with real ones."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import ExitStack

import psutil
import pytest

from hubwarp.partition.stage import partition
from hubwarp.runs.records import RUN
from hubwarp.runtime import gpus
from hubwarp.runtime.warm import start as warm
from support import assert_ended, synthetic_store

STAND_IN = """
import os, sys
def main():
    print(os.getpid(), flush=True)
    exec(sys.argv[1])
if __name__ == "__main__":
    main()
"""
WAIT = "sys.stdin.readline()"
STRANGER = """
import os, socket, sys
from hubwarp.runtime.warm import client
os.setuid(65534)
client.is_own_user = lambda link: True
print(client._hand_over(socket.socket(socket.AF_UNIX), sys.argv[1], "a", ["stand_in", "pass"]))
"""


class Server(ExitStack):
    def start(self, *modules):
        before = set(psutil.Process().children())
        warm.start_server(modules)
        (self.process,) = set(psutil.Process().children()) - before
        self.callback(self.process.wait)
        self.callback(self.process.kill)
        return self

    def client(self, module, group, *arguments, **options):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*warm.python_module(module, group), *arguments]
        client = self.enter_context(subprocess.Popen(command, text=True, **pipes, **options))
        self.callback(client.kill)
        return client

    def job(self, code="pass", group="a", **options):
        """The client of a job that has started, with its process's id as `worker`."""
        client = self.client("stand_in", group, code, **options)
        client.worker = int(client.stdout.readline())
        return client

    def finish(self, *arguments, **options):
        job = self.job(*arguments, **options)
        assert job.wait(30) == 0
        return job


@pytest.fixture
def unstarted(tmp_path, monkeypatch):
    (tmp_path / "stand_in.py").write_text(STAND_IN)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv(gpus._POOL, "")
    monkeypatch.setattr(warm, "address", None)
    with Server() as server:
        yield server


@pytest.fixture
def server(unstarted):
    return unstarted.start("stand_in")


def test_only_jobs_of_one_group_follow_each_other_in_a_process(server):
    groups = ["a", "b", "a", warm.ALONE, warm.ALONE]
    workers = [server.finish(group=group).worker for group in groups]
    assert workers[0] == workers[2]
    assert len(set(workers)) == 4
    first, beside = server.job(WAIT), server.job(WAIT)
    assert first.worker != beside.worker


def test_a_job_logs_its_own_peak_and_not_that_of_the_job_before_it(server):
    peak = "import resource; print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)"
    first, second = server.finish(f"len(b'x' * 2**28); {peak}"), server.finish(peak)
    assert first.worker == second.worker
    assert int(first.stdout.readline()) > 2**18 > int(second.stdout.readline())


def test_a_job_has_its_own_environment_folder_and_streams(server, tmp_path):
    code = f"print(os.getenv('WORD'), os.getcwd(), flush=True) # {'long' * 30_000}"
    first = server.finish(code, env=os.environ | {"WORD": "café"}, cwd=tmp_path)
    second = server.finish(code, cwd="/")
    assert first.worker == second.worker
    assert first.stdout.readline() == f"café {tmp_path}\n"
    assert second.stdout.readline() == "None /\n"


@pytest.mark.parametrize(
    ("code", "status", "said"),
    [
        ("sys.exit('why')", 1, "why\n"),
        ("1 / 0", 1, "Traceback.*ZeroDivisionError.*"),
        ("os._exit(3)", 3, ""),
        ("os.kill(os.getpid(), 9)", -9, ""),
    ],
)
def test_a_failure_ends_its_job_and_its_process_alone(server, code, status, said):
    beside, failed = server.job(WAIT), server.job(code)
    assert re.fullmatch(said, failed.communicate(timeout=30)[1], re.DOTALL)
    assert failed.returncode == status
    assert server.finish().worker != failed.worker
    print(file=beside.stdin, flush=True)
    assert beside.wait(30) == 0


def test_a_worker_ends_with_its_client_and_when_it_is_idle(server):
    job = server.job("import time; time.sleep(60)")
    busy, idle = psutil.Process(job.worker), psutil.Process(server.finish().worker)
    job.kill()
    assert_ended([busy])
    idle.wait(10)


def test_a_killed_server_fails_the_running_job_and_later_ones_start_afresh(server):
    job = server.job("import time; time.sleep(60)")
    worker = psutil.Process(job.worker)
    server.process.kill()
    assert "starts the jobs was killed" in job.communicate(timeout=30)[1]
    assert job.returncode == 1
    assert_ended([worker])
    later = server.finish()
    assert later.worker == later.pid


def test_a_busy_worker_gives_its_card_up_to_a_job_that_waits(server, tmp_path):
    gpus.offer_gpus(["0"], tmp_path / "cards")
    small = "from hubwarp.runtime.gpus import keep_a_gpu; keep_a_gpu(shared=True)"
    holder = server.finish(small).worker
    large = "from hubwarp.runtime.gpus import leased_gpus\nwith leased_gpus(1): pass"
    waiting, deadline = server.job(large, warm.ALONE), time.monotonic() + 30
    while server.finish(small).worker == holder:
        assert time.monotonic() < deadline
    assert waiting.wait(30) == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="needs the right to become another user")
def test_another_user_is_not_served(server):
    command = [sys.executable, "-c", STRANGER, warm.address]
    assert subprocess.check_output(command, text=True, timeout=30) == "False\n"
    job = server.finish()
    assert job.worker != job.pid


def test_real_runs_give_the_bits_of_a_command_and_name_a_kill(unstarted, tmp_path, device):
    store = synthetic_store(tmp_path, nodes=3000, features=200)
    for parts in (1, 2):
        partition(store, tmp_path / f"parts-{parts}", parts, 2, "auto")
    gpus.offer_gpus(gpus.visible_gpus(), tmp_path / "cards")
    server = unstarted.start("hubwarp.cli", "hubwarp.training.train")

    def train(name, seed=0, ranks=1, epochs=3):
        settings = {"train": {"device": str(device), "ranks": ranks, "epochs": epochs}}
        arguments = ["--log", tmp_path / f"{name}.log", "train", store, tmp_path / f"parts-{ranks}"]
        arguments += [f"--settings={json.dumps(settings)}", f"--seed={seed}"]
        return [*arguments, "--out", tmp_path / name]

    def running(name, group, **settings):
        job = server.client("hubwarp.__main__", group, *train(name, epochs=10**6, **settings))
        while not (tmp_path / name / "epochs.csv").exists():
            assert job.poll() is None, job.stderr.read()
            time.sleep(0.01)
        return job

    subprocess.run([sys.executable, "-m", "hubwarp", *train("cold")], check=True)
    workers = set()
    for name, seed in (("first", 1), ("second", 0)):
        assert server.client("hubwarp.__main__", "a", *train(name, seed)).wait(120) == 0
        workers |= set(server.process.children())
        assert (tmp_path / f"{name}.log").read_text().count("epoch 3:") == 1
    cold, first, second = (tmp_path / name / "model.pt" for name in ("cold", "first", "second"))
    assert cold.read_bytes() == second.read_bytes() != first.read_bytes()
    assert RUN.read(cold.parent).hardware.threads_per_rank == 1

    (worker,), job = workers, running("killed", "a")
    worker.kill()
    line = job.communicate(timeout=30)[1]
    assert re.fullmatch("hubwarp: error: the job was killed by signal 9 .* RAM .*\n", line)

    job = running("ranks", warm.ALONE, ranks=2)
    everyone, forks = server.process.children(recursive=True), server.process.children()
    assert len(forks) == 1 + 2
    next(each for each in forks if not each.children()).send_signal(signal.SIGKILL)
    line = job.communicate(timeout=30)[1]
    assert re.fullmatch(r"hubwarp: error: rank \d was killed by signal 9 .*\n", line)
    assert_ended(everyone)
