import io
import json
import logging
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import psutil
import pytest
import torch
import yaml
from torch_geometric.data import Data

import hubwarp
from hubwarp.config.dataset import Dataset
from hubwarp.data.stage import import_dataset
from hubwarp.errors import HubwarpError
from hubwarp.fitting import fit as fitting
from hubwarp.fitting.running import run_workflow
from hubwarp.fitting.wording import Wording
from hubwarp.planning.job_state import running
from hubwarp.planning.places import LOGS
from hubwarp.planning.plan import Plan
from hubwarp.progress import log
from hubwarp.store.store import GraphStore
from shop import saved, shop
from support import ROOT, assert_ended, edge_pairs, random_arrays

RNG = np.random.default_rng(0)
NODES = pd.DataFrame({"user": [f"u{n}" for n in range(90)], "age": RNG.normal(size=90)})
NODES["churn"] = np.where(NODES["age"] + RNG.normal(size=90) > 0, "yes", "no")
EDGES = pd.DataFrame(NODES["user"].to_numpy()[RNG.integers(90, size=(300, 2))], columns=["a", "b"])
RATED = EDGES.assign(stars=RNG.integers(2, size=300), at=RNG.integers(100, size=300))
NUMBERED = EDGES.map(lambda name: int(name[1:])).set_axis(["source", "target"], axis="columns")
PAPERS = NODES[["age", "churn"]].assign(paper=range(90)).sample(frac=1, random_state=0)
BY_TIER = {"label": "tier", "labels": {"time": None}}
SHOP = {name: table for name, table in shop().items() if name in ("customers", "orders")}
DATA = Data(**{name: torch.tensor(array) for name, array in random_arrays().items()})


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def planned(monkeypatch):
    """Calls `fit` up to the workflow's start, and returns the plan of the folder's config."""

    def stop(*_):
        raise InterruptedError

    def call(*arguments, **keywords):
        with pytest.raises(InterruptedError):
            hubwarp.fit(*arguments, folder=".", **keywords)
        return Plan(yaml.safe_load(Path("config.yaml").read_text()))

    monkeypatch.setattr(fitting, "run_workflow", stop)
    return call


def settings_of(plan):
    return [job.parsed for job in plan.runs.values()]


def store_of(plan):
    import_dataset(Dataset.parse(json.loads(next(iter(plan.graphs.values())).dataset)), Path("s"))
    return GraphStore(Path("s"))


def test_the_public_names_are_listed():
    assert {"fit", "load_run", "save_dataset", "nn"} <= set(dir(hubwarp))


@pytest.mark.parametrize(
    ("arguments", "keywords", "task", "models"),
    [
        ((EDGES, NODES, "churn"), {}, "classification", ["sage", "gcn", "gcn"]),
        ((EDGES, NODES.set_index("user"), "age"), {}, "regression", ["sage", "gcn", "gcn"]),
        ((EDGES,), {}, "links", ["lightgcn"]),
        ((RATED, None, "stars"), {"time": "at"}, "classification", ["relational"] * 2),
        ((nx.karate_club_graph(), None, "club"), {}, "classification", ["gcn"] * 3),
        ((DATA,), {"split": {"train": 0.5}}, "classification", ["sage", "gcn", "gcn"]),
        ((Data(x=DATA.x, edge_index=DATA.edge_index),), {}, "links", ["gcn"]),
        (
            (),
            {"tables": SHOP, **BY_TIER},
            "classification",
            ["relational"],
        ),
    ],
    ids=["frames", "numbers", "links", "edges", "networkx", "pyg", "pyg-links", "tables"],
)
def test_each_input_gives_a_config_for_its_task(planned, arguments, keywords, task, models):
    settings = settings_of(planned(*arguments, **keywords))
    assert {each.task for each in settings} == {task}
    assert [each.model.name for each in settings] == models


def test_a_networkx_graph_arrives_with_its_direction_and_attributes(planned):
    graph = nx.DiGraph(EDGES.to_numpy().tolist())
    graph.add_nodes_from((row.pop("user"), row) for row in NODES.to_dict("records"))
    store = store_of(planned(graph, label="churn", normalize="none"))
    assert set(edge_pairs(store.csr, store.ids)) == {(a, b) for a, b in graph.edges if a != b}
    ages = NODES.set_index("user")["age"][store.ids]
    np.testing.assert_allclose(store.features[:, 0], ages, rtol=1e-6)


def test_settings_reach_every_entry_and_a_named_model_replaces_them(planned):
    settings = settings_of(planned(EDGES, NODES, "churn", model={"hidden": 8}, seeds=range(2)))
    assert [(each.model.hidden, each.model.layers) for each in settings[::2]] == [
        (8, 3),
        (8, 2),
        (8, 8),
    ]
    (alone,) = settings_of(planned(EDGES, NODES, "churn", model={"name": "gat"}))
    assert alone.model.changed() == {"name": "gat"} and not alone.full_batch
    timed = settings_of(planned(RATED, label="stars", time="at", model={"layers": 3}))
    assert {len(each.fanouts) for each in timed} == {3}


def test_none_leaves_what_init_has_chosen(planned):
    absent = dict.fromkeys(["model", "sampler", "train", "source", "target", "edge_label"])
    assert planned(EDGES, **absent).runs == planned(EDGES).runs


@pytest.mark.parametrize(
    ("arguments", "keywords", "says"),
    [
        ((EDGES[:0], NODES, "churn"), {}, "`edges` is empty"),
        ((EDGES, NODES[:0], "churn"), {}, "`nodes` is empty"),
        ((EDGES, NODES, "churm"), {}, "`nodes` has no such column; did you mean 'churn'"),
        ((EDGES, NODES, "churn"), {"source": "c"}, "`edges` has no column 'c'.*correct `source`"),
        (("x" + EDGES, NODES, "churn"), {}, "`edges`, row 1: there is no node 'xu.*`nodes`"),
        ((EDGES, NODES[1:], "churn"), {}, "(?s)no node 'u0'.*unknown_nodes='add'"),
        ((EDGES, NODES), {}, "nothing says what to predict"),
        ((EDGES, NODES, "churn"), {"directed": True}, "(?s)may be the source.*source='a', target"),
        ((EDGES, NODES, "churn"), {"directd": True}, "did you mean 'directed'"),
        ((EDGES, NODES, "churn"), {"model": {"hiden": 8}}, "^model.hiden: unknown key"),
        ((EDGES.to_numpy(),), {}, "`edges` is a ndarray"),
        (("absent.csv",), {}, "`edges`: .*absent.csv does not exist"),
        ((), {"tables": SHOP | {"orders": SHOP["orders"][:0]}}, r"`tables\['orders'\]` is empty"),
        ((EDGES, NODES, NODES["churn"]), {}, "`label` holds values"),
        ((EDGES, NODES, NODES["churn"].to_numpy()), {}, "`label` holds values"),
        ((EDGES,), {"labels": NODES}, "name each with `label`"),
        ((EDGES, NODES, "churn"), {"epochs": 3}, "write train={'epochs': 3}"),
        ((RATED.set_index(["a", "b"]).rename_axis([None, None]),), {}, "index without a name"),
        ((EDGES.set_axis(pd.date_range("2020", periods=300)),), {}, "index without a name"),
        ((RATED, None, "stars"), {"task": "links"}, "one of task='links' and `edge_label`"),
        ((Data(**DATA.to_dict(), edge_time=DATA.edge_index[0]),), {}, "times in `edge_time`"),
        ((), {"tables": {"a": NODES, "b": RATED[["at"]]}, "label": "churn"}, "{'path': ..., 'ref"),
        ((), {"tables": {"a": {"time": "at"}}}, "has no data"),
        ((), {"tables": [NODES]}, "`tables` is a list"),
        ((), {"tables": {"../up": NODES}}, "needs a name of letters"),
    ],
)
def test_an_error_names_the_callers_arguments_and_writes_nothing(arguments, keywords, says):
    with pytest.raises(HubwarpError, match=says) as raised:
        hubwarp.fit(*arguments, **keywords)
    assert "parquet" not in str(raised.value) and "--" not in str(raised.value)
    assert [each for each in Path("hubwarp").rglob("*") if each.is_file()] == []


def test_a_users_edit_and_a_users_file_are_never_replaced(planned):
    planned(EDGES, NODES, "churn")
    Path("data/notes.txt").write_text("mine")
    planned(EDGES)
    assert sorted(each.name for each in Path("data").glob("[!.]*")) == [
        "edges.parquet",
        "notes.txt",
    ]
    edited = Path("config.yaml").read_text() + "# mine\n"
    Path("config.yaml").write_text(edited)
    with pytest.raises(HubwarpError, match=r"config\.yaml was edited"):
        hubwarp.fit(EDGES, folder=".")
    assert Path("config.yaml").read_text() == edited


def test_a_file_that_the_user_has_saved_or_gives_again_is_kept(planned):
    graphs = [hubwarp.save_dataset(f"data/{name}.npz", DATA) for name in ("graph", "other")]
    with pytest.raises(HubwarpError, match="is not from `fit`"):
        hubwarp.fit(DATA, folder=".")
    planned(EDGES, NODES, "churn")
    planned("data/edges.parquet", "data/nodes.*", "churn")
    assert all(each.exists() for each in [*graphs, Path("data/edges.parquet")])
    with pytest.raises(HubwarpError, match="which this call reads"):
        hubwarp.fit(
            "data/edges.parquet", NODES[::-1], "churn", labels="data/nodes.parquet", folder="."
        )
    assert pd.read_parquet("data/nodes.parquet").equals(NODES)


@pytest.mark.parametrize(
    "nodes", [PAPERS.reset_index(drop=True), PAPERS.set_axis(range(89, -1, -1))]
)
def test_ids_that_may_be_a_column_or_the_index_are_asked_for(planned, nodes):
    with pytest.raises(HubwarpError, match=r"features={'id': 'paper'}, labels={'id': 'paper'}"):
        hubwarp.fit(NUMBERED, nodes, "churn")
    store = store_of(planned(NUMBERED, nodes, "churn", features={"id": "paper"}, normalize="none"))
    np.testing.assert_allclose(store.features[:, 0], NODES["age"][store.ids], rtol=1e-6)


def test_pandas_categories_of_numbers_stay_categories(planned):
    codes = pd.Categorical(np.arange(90) % 40 * 100 + (np.arange(90) == 0))
    nodes = NODES.assign(zone=pd.Categorical(np.arange(90) // 30), churn=codes)
    (first, *_) = settings_of(planned(EDGES, nodes, "churn"))
    source = yaml.safe_load(Path("config.yaml").read_text())["datasets"]["mine"]
    assert first.task == "classification" and source["features"]["categorical"] == ["zone"]


@pytest.mark.parametrize("as_file", ["edges", "nodes"])
def test_a_label_of_the_edges_is_found_beside_a_file(planned, as_file):
    given = {"edges": RATED, "nodes": NODES}
    given[as_file].to_csv("table.csv", index=False)
    plan = planned(**given | {as_file: "table.csv"}, label="stars", time="at")
    assert store_of(plan).meta.examples.of_edges


def tables_of_the_config():
    return yaml.safe_load(Path("config.yaml").read_text())["datasets"]["mine"]["tables"]


def test_only_the_named_files_are_tables(planned):
    folder = saved(Path("files"), shop())
    plan = planned(tables={name: Path(folder, f"{name}.csv") for name in SHOP}, **BY_TIER)
    assert tables_of_the_config().keys() == SHOP.keys()
    assert store_of(plan).meta.nodes == 540


def test_a_databases_file_takes_the_keys_of_its_tables(planned):
    keys = {"customers": {"time": None}, "lines": None, "orders": SHOP["orders"][:100]}
    plan = planned(path=saved(Path("files"), shop(), "sqlite"), tables=keys, **BY_TIER)
    found = tables_of_the_config()
    assert found.keys() == SHOP.keys() and not found["customers"].get("time")
    assert store_of(plan).meta.nodes == 140


def test_warnings_and_the_printed_table_name_no_flag_and_no_file(planned, capsys, monkeypatch):
    stream = io.StringIO()
    monkeypatch.setattr(log, "handlers", [logging.StreamHandler(stream)])
    planned(tables=SHOP, **BY_TIER)
    warnings = stream.getvalue()
    assert "labels={'time': ...}" in warnings
    planned(EDGES.assign(note=0.5), NODES, "churn", source="a", target="b")
    shown = capsys.readouterr().out
    assert "`weight`, `time` or `edge_features`" in shown
    assert "--" not in warnings and "parquet" not in shown


@pytest.mark.parametrize(
    ("has_file", "spelt"),
    [
        (False, "tables={'a b': {'path': ..., 'time': COLUMN}}, or tables={'a b': None}"),
        (True, "path=..., tables={'a b': {'time': COLUMN}}, or path=..., tables={'a b': None}"),
    ],
)
def test_a_tables_key_is_spelt_as_the_call_can_give_it(has_file, spelt):
    wording = Wording({}, has_database_file=has_file)
    assert wording.of("--set tables.a b.time=COLUMN, or --set tables.a b=none") == spelt


@pytest.mark.slow
def test_a_failed_jobs_error_has_its_fields_and_names_the_callers_arguments(tmp_path):
    Path("edges.csv").write_text("a,b\n1,2\n2,3\n")
    Path("labels.csv").write_text("id,y\n1,\n2,\n")
    source = {"format": "tables", "edges": "edges.csv", "labels": "labels.csv"}
    config = {"datasets": {"mine": source}, "experiments": {"e": {"dataset": "mine"}}}
    Path("config.yaml").write_text(yaml.safe_dump(config))
    with pytest.raises(HubwarpError), running(LOGS / "train/of-an-earlier-call.log"):
        raise HubwarpError("an earlier error")
    wording = Wording({Path("labels.csv"): "`nodes`"}, has_database_file=False)
    with pytest.raises(HubwarpError) as raised, wording.applied():
        run_workflow(tmp_path, "config.yaml", Plan(config))
    assert str(raised.value) == "`nodes` has no labels; fill some in, or correct `label`"
    assert raised.value.cause == "`nodes` has no labels"


CALLER = """
from pathlib import Path
from hubwarp.fitting.running import run_workflow
from hubwarp.planning.plan import Plan
run_workflow(Path(), "config.yaml", Plan({config}))
"""


@pytest.mark.slow
def test_the_workflow_ends_with_a_caller_that_is_terminated():
    config = {"datasets": {"d": {"format": "synthetic", "nodes": 300}}}
    config["experiments"] = {"e": {"dataset": "d", "train": {"device": "cpu"}}}
    Path("config.yaml").write_text(yaml.safe_dump(config))
    with subprocess.Popen([sys.executable, "-c", CALLER.format(config=config)]) as caller:
        while not any(LOGS.glob("import/*")):
            assert caller.poll() is None
            time.sleep(0.01)
        started = psutil.Process(caller.pid).children(recursive=True)
        caller.terminate()
    assert len(started) >= 2
    assert_ended(started)


def command(*words):
    done = subprocess.run([sys.executable, "-m", "hubwarp", *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def interrupt_once_training():
    deadline = time.monotonic() + 300
    while not any(Path().glob("hubwarp/results/_runs/*/epochs.csv")):
        if time.monotonic() > deadline:
            return
        time.sleep(0.01)
    os.kill(os.getpid(), signal.SIGUSR1)


@pytest.mark.slow
def test_an_interrupted_fit_goes_on_and_equals_the_command_line():
    settings = {"train": {"epochs": 20, "device": "cpu"}, "baselines": False}
    earlier = signal.signal(signal.SIGUSR1, signal.default_int_handler)
    threading.Thread(target=interrupt_once_training, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        hubwarp.fit(EDGES, NODES, "churn", **settings)
    signal.signal(signal.SIGUSR1, earlier)
    assert psutil.Process().children() == []
    assert not Path("hubwarp/results/baseline/summary.csv").exists()

    run = hubwarp.fit(EDGES, NODES, "churn", **settings)
    summary = pd.read_csv("hubwarp/results/baseline/summary.csv")
    assert run.score == pytest.approx(summary["test_score"][summary["valid_score"].idxmax()])
    assert pickle.loads(pickle.dumps(run)).score == run.score

    # A further call trains nothing.
    written = {each: each.stat().st_mtime_ns for each in Path().glob("hubwarp/**/model.pt")}
    hubwarp.fit(EDGES, NODES, "churn", **settings)
    assert {each: each.stat().st_mtime_ns for each in written} == written and len(written) == 3

    EDGES.to_csv("edges.csv", index=False)
    NODES.to_csv("nodes.csv", index=False)
    command("init", "--edges=edges.csv", "--features=nodes.csv", "--label-column=churn")
    config = yaml.safe_load(Path("config.yaml").read_text())
    config["experiments"]["baseline"]["train"] |= settings["train"] | {"refit": True}
    config["experiments"]["baseline"]["baselines"] = False
    Path("config.yaml").write_text(yaml.safe_dump(config))
    assert "refitted on all" in command("run", "--configfile=config.yaml", "--", "train")
    (chosen,) = pd.read_csv("results/baseline/refit.csv")["run_dir"]
    from_files = pd.read_csv(Path(chosen, "predictions.csv"))
    found = run.predict(from_files["node"])
    assert found["prediction"].tolist() == from_files["prediction"].tolist()
    np.testing.assert_allclose(found["probability"], from_files["probability"], atol=1e-4)
    assert set(hubwarp.load_run(chosen).predict()["split"]) == {"train"}
    assert len(list(Path("results/_runs").glob("*/refit"))) == 1


@pytest.mark.slow
def test_the_notebook_runs():
    cells = json.loads((ROOT / "examples/dataframes.ipynb").read_text())["cells"]
    names = {}
    for cell in (each for each in cells if each["cell_type"] == "code"):
        exec("".join(cell["source"]), names)
    run = names["run"]
    assert "The graph helps" in run.verdict and "The graph helps" in run._repr_html_()
    assert run.score > 0.1 + run.baselines.set_index("baseline")["test_score"]["linear"]
    assert names["scored"]["prediction"].tolist() == ["leaves", "stays"]
    assert set(names["why"]["kind"]) == {"feature", "neighbour"} and Path("why.png").exists()
