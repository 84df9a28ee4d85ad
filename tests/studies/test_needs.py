from dataclasses import replace

import pytest
import yaml

from hubwarp._native import convolve
from hubwarp.config.cluster import Cluster, profile_text, write_profile
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.planning import needs
from hubwarp.planning.plan import Plan
from support import ROOT

PRODUCTS = needs.Size(2_449_029, 113_140_698, 100, 196_615)
PAPERS = needs.Size(111_059_956, 3_200_000_000, 128, 1_207_179)


def asked(text, size=PRODUCTS, attempt=1):
    job = needs.to_train(size, Settings.parse(yaml.safe_load(f"{{{text}}}")))
    return job.resources(Cluster(queue="a", gpu_queue="b", gpu_type="h100"), attempt)


def test_requests_follow_the_graph_the_ranks_and_the_attempt():
    base = asked("")
    assert (base["gpu"], base["gpu_model"], base["slurm_partition"]) == (1, "h100", "b")
    assert asked("", PAPERS)["mem_mb"] > 57_000 + 13_000 > base["mem_mb"]  # Features and edges.
    assert asked("train: {epochs: 2000}")["runtime"] > base["runtime"]
    four = asked("train: {ranks: 4}")
    assert (four["gpu"], four["nodes"], four["mem_mb"] > base["mem_mb"]) == (4, 1, True)
    third = asked("", attempt=3)
    assert (third["mem_mb"], third["runtime"]) == (4 * base["mem_mb"], 4 * base["runtime"])


def test_several_hosts_ask_for_the_gpus_of_each():
    found, one = asked("train: {ranks: 8, hosts: 2}"), asked("train: {ranks: 4}")
    assert (found["nodes"], found["gres"], found["gpu"]) == (2, "gpu:h100:4", 0)
    assert found["mem_mb"] == one["mem_mb"]
    assert (one["gres"], one["mpi"]) == (None, None)


def test_a_cpu_job_names_no_gpu_type_since_that_alone_would_ask_for_one():
    found = asked("train: {device: cpu}")
    assert (found["gpu"], found["gpu_model"], found["slurm_partition"]) == (0, None, "a")


def test_a_build_without_cuda_queues_cpu_jobs_only(monkeypatch):
    monkeypatch.setattr(convolve, "with_cuda", False)
    config = {"experiments": {"e": {"dataset": "cora"}}}
    assert Plan(config).runs
    with pytest.raises(HubwarpError, match=r"e\.train\.device: on a cluster auto asks for GPUs"):
        Plan(config, on_cluster=True)
    config["experiments"]["e"]["train"] = {"device": "cpu"}
    assert Plan(config, on_cluster=True).runs


def test_the_shipped_profile_is_the_one_that_init_writes():
    assert (ROOT / "profiles/slurm/config.yaml").read_text() == profile_text(Cluster())


def test_an_edited_profile_is_never_overwritten(tmp_path):
    path = write_profile(tmp_path, Cluster(account="007"))
    with pytest.raises(HubwarpError, match="exists; edit it"):
        write_profile(tmp_path, Cluster())
    written = yaml.safe_load(path.read_text())["default-resources"]
    assert Cluster.from_resources(written) == Cluster(account="007")
    with pytest.raises(HubwarpError, match="is a file; name a folder"):
        write_profile(path / "slurm", Cluster())


@pytest.mark.parametrize("name", ["gpu:h100:4", "a100-80gb"])
def test_a_gpu_type_that_the_executor_would_refuse_is_refused_at_once(name):
    with pytest.raises(HubwarpError, match="gpu_type: give the type alone"):
        Cluster.parse({"gpu_type": name})


def test_a_sites_defaults_hold_unless_a_job_knows_better():
    site = {"slurm_partition": "'plain'", "slurm_account": "'lab'", "gpu_model": "'a100'"}
    on_gpu, on_cpu = needs.Needs(4, 2**30, 0, gpus=1), needs.Needs(4, 2**30, 0)
    request = on_gpu.resources(cluster := Cluster.from_resources(site), 1, by_core=True)
    assert not {"slurm_partition", "slurm_account"} & request.keys()
    assert (request["gpu_model"], request["mem_mb_per_cpu"]) == ("a100", 256)
    assert on_cpu.resources(cluster, 1)["gpu_model"] is None
    cluster = Cluster.from_resources(site | {"gpu_queue": "'cards'"})
    queues = [job.resources(cluster, 1)["slurm_partition"] for job in (on_gpu, on_cpu)]
    assert queues == ["cards", "plain"]


@pytest.mark.parametrize("size", [needs.Size(20_000_000, 200_000_000, 768, 10**6), PAPERS])
def test_a_request_leaves_room_to_pin_the_features(size):
    evaluation = needs.to_evaluate(size, Settings()).resources(Cluster(), 1)
    for request in (asked("", size), evaluation):
        assert 4 * size.nodes * size.width < 0.75 * request["mem_mb"] * 2**20


@pytest.mark.parametrize(
    ("name", "file", "least", "most"),
    [("ogbn-papers100M", "papers100M-bin.zip", 12, 24), ("facebook", "facebook.json", 170, 200)],
)
def test_import_asks_for_more_than_a_file_only_if_it_holds_it(tmp_path, name, file, least, most):
    (job,) = Plan({"experiments": {"e": {"dataset": name}}}).graphs.values()
    with (tmp_path / file).open("wb") as holes:
        holes.truncate(57 * 2**30)
    job = replace(job, downloads=[str(tmp_path / file)])
    assert least < needs.to_import(job).memory_bytes / 2**30 < most
