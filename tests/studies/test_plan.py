import json
import os
import shutil
import subprocess
import sys

import pytest
import yaml

from hubwarp.config.dataset import Dataset
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.installed import edited_since_build
from hubwarp.pins import pinning
from hubwarp.planning import datasets
from hubwarp.planning.plan import Plan
from support import ROOT, random_arrays, save_npz


def names(text=""):
    plan = Plan(yaml.safe_load(f"experiments: {{e: {{dataset: cora, {text}}}}}"))
    return [set(jobs) for jobs in (plan.graphs, plan.partitions, plan.probes, plan.runs)]


@pytest.mark.parametrize(
    ("text", "shared"),
    [
        ("train: {lr: 1e-2}, model: {name: gcn}", 4),
        ("seeds: [1]", 3),
        ("train: {lr: 0.1}", 3),
        ("cache: {size: 10%}", 3),
        ("model: {hidden: 8}", 2),
        ("sampler: {fanouts: [5, 5]}", 2),
        ("train: {memory_limit: 1GiB}", 2),
        ("sampler: {fanouts: [10]}", 1),
        ("train: {ranks: 2}", 1),
    ],
)
def test_a_setting_renames_only_the_stages_that_depend_on_it(text, shared):
    same = [before == after for before, after in zip(names(), names(text), strict=True)]
    assert same == [True] * shared + [False] * (4 - shared)


def test_names_stay_as_users_have_them_on_disk():
    assert names() == [
        {"cora-3af1bce327e9"},
        {"cora-k1-l2-a5fd0e77ee5f"},
        {"cora-gcn-d080919305a4"},
        {"cora-gcn-seed0-a05078ab333a"},
    ]


def test_a_data_set_is_known_by_its_content_not_its_place(tmp_path):
    def graphs(folder, seed):
        (tmp_path / folder).mkdir(exist_ok=True)
        source = save_npz(tmp_path / folder, random_arrays(seed=seed))
        return list(
            Plan({"datasets": {"d": source}, "experiments": {"e": {"dataset": "d"}}}).graphs
        )

    assert graphs("a", 0) == graphs("b", 0) != graphs("a", 1)


def test_facebook_keeps_its_name():
    assert list(Plan({"experiments": {"e": {"dataset": "facebook"}}}).graphs) == [
        "facebook-ffc2123adfad"
    ]


def test_tables_are_known_by_their_contents_roles_and_keys(tmp_path):
    def graph(**tables):
        source = {"format": "tables", "path": str(tmp_path), "edges": "a"} | tables
        plan = Plan({"datasets": {"d": source}, "experiments": {"e": {"dataset": "d"}}})
        ((name, job),) = plan.graphs.items()
        assert Dataset.parse(json.loads(job.dataset)).source == plan.config.datasets["d"]
        return name

    for name, content in {"a": "1", "copy": "1", "b": "2"}.items():
        (tmp_path / name).write_text(content)
    assert graph(labels="a") == graph(edges={"path": "copy"}, labels=str(tmp_path / "copy"))
    others = [
        graph(),
        graph(edges="b"),
        graph(first_id=0),
        graph(edges={"path": "a", "weight": False}),
    ]
    others += [graph(**{role: "b"}) for role in ("features", "labels", "split")]
    others += [graph(labels={"path": "b", "missing": []})]
    assert len(set(others)) == len(others)


def test_planning_tables_imports_no_reader():
    config = {"datasets": {"d": {"format": "tables", "edges": __file__}}}
    config["experiments"] = {name: {"dataset": name} for name in ("d", "slashdot")}
    code = (
        f"import sys; from hubwarp.planning.plan import Plan; Plan({config}); print(*sys.modules)"
    )
    modules = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert modules & {"hubwarp", "torch", "pandas", "pyarrow"} == {"hubwarp"}


def test_a_large_files_hash_is_remembered_until_it_changes(tmp_path, monkeypatch):
    reads = []
    monkeypatch.setattr(datasets, "_REMEMBER_ABOVE_BYTES", 0)
    monkeypatch.setattr(datasets, "sha256", lambda path: reads.append(path) or path.read_text())
    (path := tmp_path / "data").write_text("one")
    assert [datasets.content_hash(path, tmp_path / "memory") for _ in range(2)] == ["one", "one"]
    path.write_text("two")
    os.utime(path, (0, 0))
    assert (datasets.content_hash(path, tmp_path / "memory"), len(reads)) == ("two", 2)


def test_a_kernel_that_has_changed_since_the_build_is_named(tmp_path):
    kernels = shutil.copytree(ROOT / "kernels", tmp_path / "kernels")
    assert edited_since_build(kernels) == []
    (kernels / "common/sum.h").write_text("Edited.")
    assert edited_since_build(kernels) == ["common/sum.h"]


def copy_a_run(folder):
    """Makes the folder a finished run, which was trained on a store that no plan here has."""
    shutil.copy(next(ROOT.glob("tests/release/b4c0496/results/_runs/*/run.json")), folder)


def test_initial_weights_name_a_run_and_its_store_by_their_content(tmp_path):
    text = f"train: {{init_from: {tmp_path}}}"
    with pytest.raises(HubwarpError, match=r"e\.train\.init_from: there is no \S+model\.pt"):
        names(text)
    (tmp_path / "model.pt").write_text("one")
    with pytest.raises(HubwarpError, match=r"e\.train\.init_from: \S+ holds no finished run"):
        names(text)
    copy_a_run(tmp_path)
    first = names(text)
    (tmp_path / "model.pt").write_text("two")
    for stage in zip(names(), first, names(text), strict=True):
        assert [len(each) for each in stage] == [1, 1, 1] and len(set().union(*stage)) == 3


@pytest.mark.parametrize(
    ("dataset", "experiment", "decoder"),
    [
        ({"directed": True}, {}, "mlp"),
        ({"directed": True}, {"model": {"decoder": "dot"}}, "dot"),
        ({"directed": True}, {"search": {"trials": 1, "space": {"model.decoder": ["dot"]}}}, "dot"),
        ({"directed": True, "bipartite": True}, {}, "dot"),
        ({}, {}, "dot"),
    ],
)
def test_directed_links_get_a_decoder_that_tells_direction(tmp_path, dataset, experiment, decoder):
    (tmp_path / "e.csv").write_text("source,target\n1,2\n")
    datasets = {"d": {"format": "tables", "edges": str(tmp_path / "e.csv"), **dataset}}
    experiments = {"e": {"dataset": "d", "task": "links", **experiment}}
    (job,) = Plan({"datasets": datasets, "experiments": experiments}).runs.values()
    assert Settings.model_validate_json(job.settings).model.decoder == decoder


@pytest.mark.parametrize(
    ("file", "named"),
    [("graph.npz", "datasets.d"), ("helper.py", "own.py, or a file"), ("model.pt", "model.pt")],
)
def test_a_cluster_job_that_plans_again_names_what_has_changed(tmp_path, file, named):
    (tmp_path / "own.py").write_text("from helper import Net")
    for name in ("helper.py", "model.pt"):
        (tmp_path / name).write_text("Net = 1")
    copy_a_run(tmp_path)
    own = {"model": {"name": f"{tmp_path}/own.py:Net"}, "train": {"init_from": str(tmp_path)}}
    config = {"datasets": {"d": save_npz(tmp_path, random_arrays())}}
    config["experiments"] = {"e": {"dataset": "d", **own}}
    with pinning():
        assert Plan(config).runs == Plan(config).runs
        (tmp_path / file).write_text("Net = 2")
        with pytest.raises(HubwarpError, match=f"{named}.* has changed since this job was planned"):
            Plan(config)
