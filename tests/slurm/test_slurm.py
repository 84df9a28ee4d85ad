"""The workflow through its profile, on a real Slurm whose GPUs are stand-ins."""

import os
import re
import stat
import subprocess
import sys
import time
from contextlib import ExitStack

import pandas as pd
import pytest

from hubwarp._native import convolve
from support import ROOT

pytestmark = [
    pytest.mark.skipif(not os.getenv("HUBWARP_TEST_SLURM"), reason="`make test-slurm` runs it"),
    pytest.mark.skipif(not convolve.with_cuda, reason="needs a build with CUDA"),
]

SLURM = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool-%n
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SchedulerParameters=batch_sched_delay=0
MinJobAge=3600
GresTypes=gpu
NodeName=DEFAULT CPUs=32 RealMemory=200000 Gres=gpu:test:2
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002
PartitionName=plain Nodes=n[1-2] Default=YES
PartitionName=cards Nodes=n[1-2]
"""
CONFIG = """
datasets: {tiny: {format: synthetic, nodes: 400}}
experiments:
  both:
    dataset: tiny
    train: {epochs: 2, ranks: 2}
    variants: {default: {}, cpu: {train.device: cpu, train.ranks: 1}, apart: {train.hosts: 2}}
"""


def output_of(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=420, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wait_until(ready, what):
    deadline = time.monotonic() + 40
    while not ready():
        assert time.monotonic() < deadline, f"{what} did not start"
        time.sleep(0.3)


@pytest.fixture
def slurm(tmp_path):
    (home := tmp_path / "daemons").mkdir()
    (home / "slurm.conf").write_text(SLURM.format(home=home))
    (home / "gres.conf").write_text(f"Name=gpu Type=test File={home}/gpu[0-1]\n")
    for card in ("gpu0", "gpu1"):
        os.mknod(home / card, stat.S_IFCHR | 0o666, os.stat(os.devnull).st_rdev)  # noqa: PTH116
    (home / "munge.key").write_bytes(os.urandom(128))
    (home / "munge.key").chmod(0o600)
    # The executor hides SLURM_CONF from srun. This mount is seen in the test's namespace only.
    output_of("mount", "--bind", home, "/etc/slurm")

    with ExitStack() as daemons:

        def start(*command):
            process = daemons.enter_context(subprocess.Popen(command))
            daemons.callback(process.terminate)

        files = ("socket", "key-file", "pid-file", "seed-file")
        places = (f"--{name}={home}/munge.{name.removesuffix('-file')}" for name in files)
        start("munged", "--foreground", "--force", *places)
        wait_until((home / "munge.socket").exists, "munged")
        start("slurmctld", "-D")
        for node in ("n1", "n2"):
            start("slurmd", "-D", "-N", node)
        wait_until(lambda: "2 idle" in subprocess.getoutput("sinfo -h -o '%D %t'"), "Slurm")
        daemons.callback(output_of, "scancel", "--user=root")
        yield


@pytest.mark.usefixtures("slurm")
def test_a_ranks_failure_comes_through_srun_as_one_line(tmp_path):
    command = [
        "salloc",
        "--quiet",
        "--nodes=2",
        "--cpus-per-task=2",
        sys.executable,
        "-m",
        "hubwarp",
    ]
    command += [
        "--log",
        tmp_path / "log",
        "train",
        tmp_path / "absent",
        tmp_path,
        "--out",
        tmp_path,
    ]
    command += ["--settings", "{train: {ranks: 2, hosts: 2, device: cpu}}"]
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment, timeout=120, check=False
    )
    assert done.returncode == 1
    assert re.fullmatch(r"hubwarp: error: .*absent.*\n", done.stderr)


@pytest.mark.usefixtures("slurm")
def test_only_jobs_that_use_gpus_ask_for_them(tmp_path):
    (tmp_path / "config.yaml").write_text(CONFIG)
    places = ("--queue", "plain", "--gpu-queue", "cards", "--gpu-type", "test")
    output_of(sys.executable, "-m", "hubwarp", "init", tmp_path, "--slurm", *places)
    output_of(
        *(sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile"),
        *("--directory", tmp_path, "--configfile", tmp_path / "config.yaml"),
        *("--profile", tmp_path / "slurm", "--retries", "0", "--config", "mirror=unused"),
        *("--slurm-init-seconds-before-status-checks", "2", "--seconds-between-status-checks", "2"),
    )
    scores = pd.read_csv(tmp_path / "results/both/summary.csv", index_col="variant")["test_score"]
    assert scores["default"] == scores["apart"] > 0 < scores["cpu"]

    asked = []
    for line in output_of("scontrol", "--oneliner", "show", "job").splitlines():
        job = dict(re.findall(r"(\S+?)=(\S*)", line))
        rule = re.match(r"rule_(\w+?)_wildcards", job["Comment"])[1]
        cards = job.get("TresPerJob", "").partition("gpu:")[2]
        if job["NumNodes"] != "1":
            cards = f"{job['NumNodes']} x {job['TresPerNode'].partition('gpu:')[2]}"
        asked.append((rule, job["Partition"], cards))
        assert job["JobState"] == "COMPLETED"
        assert job["MinMemoryNode"] not in ("0", "1000M")  # Slurm's default, and Snakemake's.
        assert job["TimeLimit"] == "00:16:00"
        assert asked[-1][2] != "test:2" or job["CPUs/Task"] == "8"
    on_cpu = ("import_graph", "reorder", "partition", "partition", "probe", "train_run", "evaluate")
    on_gpu = [(rule, "test:2") for rule in ("probe", "train_run", "evaluate")]
    on_gpu += [("probe", "2 x test:1"), ("train_run", "2 x test:1"), ("evaluate", "test:1")]
    expected = [(rule, "plain", "") for rule in on_cpu] + [(r, "cards", g) for r, g in on_gpu]
    assert sorted(asked) == sorted(expected)
