import json
from dataclasses import replace
from itertools import pairwise

import pandas as pd
import pytest
import torch
import yaml

from hubwarp._native import convolve
from hubwarp.cache.preaggregate import training_features
from hubwarp.cache.storage import host_features
from hubwarp.config.cluster import Cluster, profile_text, write_profile
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.planning import needs
from hubwarp.planning.plan import GraphJob, Plan
from hubwarp.planning.sizes import Size, size_of
from hubwarp.store.store import GraphStore
from support import ROOT, synthetic_store

PRODUCTS = Size(2_449_029, 113_140_698, 100, 196_615)
PAPERS = Size(111_059_956, 3_200_000_000, 128, 1_207_179)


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


SAGE = "model: {name: sage, hidden: 256}, sampler: {fanouts: [15, 10, 5]}"
SAMPLED = "evaluate: {fanouts: [15, 10, 5], nodes: labelled}"
SPARSE = Size(2_000_000, 19_999_938, 50_000, 120_008, held_out=80_006, nonzeros=10**8)


def graph_job(source):
    return GraphJob(json.dumps({"name": "g", "source": source}), [])


def papers(share):
    edges = int(3_047_128_018 * share)
    counts = {"train": int(1_207_179 * share), "held_out": int(339_603 * share)}
    return Size(int(111_059_956 * share), edges, 128, value_bytes=2, **counts)


@pytest.mark.parametrize(("name", "share"), [("full", 1), ("tenth", 0.1)])
def test_a_gpus_jobs_ask_for_once_to_twice_their_measured_memory(name, share):
    stages = pd.read_csv(ROOT / f"results/reference/large/{name}-stages.csv")
    peaks = stages.groupby("stage")["peak_bytes"].max()
    size, settings = papers(share), Settings.parse(yaml.safe_load(f"{{{SAGE}, {SAMPLED}}}"))
    source = {"preset": "papers100M-shaped", "nodes": size.nodes, "dtype": "fp16"}
    requests = {
        "import": needs.to_import(graph_job({"format": "synthetic"} | source)),
        "reorder": needs.to_reorder(size),
        "probe": needs.to_train(size, settings, probing=True),
        "train": needs.to_train(size, settings),
        "evaluate": needs.to_evaluate(size, settings),
    }
    for stage, request in requests.items():
        assert 1.1 < request.memory_bytes / peaks[stage] < 2
    assert requests["train"].seconds < 3 * 3600  # An epoch and its validation take 2 to 4 seconds.


# The peaks are the proportional set sizes of all of a job's processes, on synthetic graphs.
@pytest.mark.parametrize(
    ("size", "text", "training_mb", "evaluation_mb"),
    [
        (SPARSE, "model: {name: sage, hidden: 64}", 2736, 2225),
        (papers(1 / 40), f"{SAGE}, {SAMPLED}", 2830, 1501),
        (
            Size(169_343, 2_205_786, 128, 90_941, held_out=78_402),
            "model: {hidden: 256, layers: 3}, sampler: {fanouts: -1, batch_size: all}",
            2098,
            1115,
        ),
    ],
)
def test_the_cpus_jobs_ask_for_once_to_twice_theirs(size, text, training_mb, evaluation_mb):
    settings = Settings.parse(yaml.safe_load(f"{{{text}, train: {{device: cpu}}}}"))
    assert 1.1 < needs.to_train(size, settings).memory_bytes / (training_mb * 1e6) < 2
    assert 1.1 < needs.to_evaluate(size, settings).memory_bytes / (evaluation_mb * 1e6) < 2


WIDE = Size(2_449_029, 113_137_538, 768, 196_615, held_out=2_252_414)
NARROWED = frozenset({"features-fp16.npy", "features-int8-0123456789ab.npy"})


@pytest.mark.parametrize(
    ("size", "text", "training_mb", "evaluation_mb"),
    [
        (SPARSE, "model: {name: sage, hidden: 64}", 2272, 2074),
        (WIDE, f"{SAGE}, {SAMPLED}, train: {{storage: fp16}}", 12_713, 5196),
    ],
)
def test_sparse_and_narrowing_jobs_on_a_gpu_do_too(size, text, training_mb, evaluation_mb):
    settings = Settings.parse(yaml.safe_load(f"{{{text}}}"))
    assert 1.1 < needs.to_train(size, settings).memory_bytes / (training_mb * 1e6) < 2
    assert 1.1 < needs.to_evaluate(size, settings).memory_bytes / (evaluation_mb * 1e6) < 2


@pytest.mark.parametrize(
    ("storage", "preaggregate"), [("fp16", False), ("int8", False), ("bf16", True)]
)
def test_only_the_job_that_narrows_asks_for_the_originals(tmp_path, storage, preaggregate):
    store = GraphStore(synthetic_store(tmp_path, nodes=100))
    model = {"name": "sage", "preaggregate": preaggregate}
    settings = Settings.parse({"model": model, "train": {"storage": storage}})
    table = training_features(store, settings)
    before = needs.to_train(size_of(store.folder), settings)
    host_features(table, storage, torch.device("cpu"))
    after = needs.to_train(size_of(store.folder), settings)
    assert before.memory_bytes - after.memory_bytes == pytest.approx(table.rows.nbytes, rel=0.1)


def test_a_typed_graphs_import_asks_for_once_to_twice_its_measured_memory():
    job = graph_job({"format": "synthetic", "preset": "mag-shaped"})
    assert 1.1 < needs.to_import(job).memory_bytes / 1094e6 < 2


def test_a_databases_import_does_too_and_a_text_model_gets_a_gpu(tmp_path):
    path = tmp_path / "shop.sqlite"
    with path.open("wb") as holes:
        holes.truncate(600 * 10**6)  # A file of this size holds about 20 million rows.

    def request(table, has_gpu_runs):
        source = {"format": "database", "path": str(path), "tables": {"orders": table}}
        return needs.to_import(graph_job(source), has_gpu_runs=has_gpu_runs)

    plain = request({}, True)
    assert 1.1 < plain.memory_bytes / (4.6 * 2**30) < 2
    texts = {"text": ["note"], "text_model": "some/model"}
    assert (plain.gpus, request(texts, True).gpus, request(texts, False).gpus) == (0, 1, 0)


def test_narrow_storage_and_sparse_features_ask_for_less():
    size = PAPERS._replace(copies=NARROWED)
    requests = [asked(f"train: {{storage: {each}}}", size) for each in ("fp32", "fp16", "int8")]
    saved = [a["mem_mb"] - b["mem_mb"] for a, b in pairwise(requests)]
    assert saved == pytest.approx([PAPERS.feature_bytes / n / 0.75 / 2**20 for n in (2, 4)], abs=1)
    assert asked("", SPARSE)["runtime"] < 60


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


@pytest.mark.parametrize("size", [Size(20_000_000, 200_000_000, 768, 10**6), PAPERS])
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
