from pathlib import Path

import numpy as np
import pytest
import yaml
from typer.testing import CliRunner

from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.init import experiments
from hubwarp.planning.plan import Plan
from hubwarp.progress import log
from hubwarp.store.examples import NodeExamples
from support import import_source, random_arrays
from tables_support import assert_holds, frames, labels_by_id, starter_config

GRAPH = frames()
FILES = [Path(f"{role} é: #1.csv") for role in GRAPH._fields]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def started(*files, **options):
    config = yaml.safe_load(starter_config(*files, **options))
    assert len(Plan(config).runs) == 3
    source = config["datasets"]["mine"]
    return source, import_source(Path(), **source | {"normalize": "none"})


def test_it_writes_a_normed_residual_model():
    run, *_ = Plan(yaml.safe_load(starter_config(None, None, None))).runs.values()
    model = yaml.safe_load(run.settings)["model"]
    assert (model["norm"], model["residual"], model["head"]) == ("layer", "linear", True)


def test_a_large_graph_is_sampled_with_few_hops(monkeypatch):
    for frame, path in zip(GRAPH, FILES, strict=True):
        frame.to_csv(path, index=False)

    def planned():
        runs = Plan(yaml.safe_load(starter_config(*FILES))).runs.values()
        return [(run.parsed.full_batch, len(run.parsed.fanouts)) for run in runs]

    assert planned() == [(True, 3), (True, 2), (True, 8)]
    monkeypatch.setitem(experiments._FULL_BATCH_LIMITS, "nodes", len(GRAPH.features) - 1)
    assert planned() == [(False, 3), (False, 2), (False, 3)]


def test_without_files_it_is_a_synthetic_graph():
    assert started(None, None, None)[1].meta.synthetic


@pytest.mark.parametrize(
    "options", [{"index": False}, {"index": True}, {"index": False, "header": False}]
)
def test_three_tables(options):
    for frame, path in zip(GRAPH, FILES, strict=True):
        frame.to_csv(path, **options)
    keys = {} if options.get("header", True) else {"edges.source": 1}
    source, store = started(*FILES, directed=True, keys=keys)
    assert_holds(store, GRAPH, directed=True)
    assert (source["normalize"], source["edges"]["path"]) == ("standard", str(FILES[0]))


def test_one_table_of_nodes_with_awkward_names():
    nodes = GRAPH.features.merge(GRAPH.labels.rename(columns={"label": "no"}), how="left")
    nodes["a: {b}\nc"] = ["x", "y", "z"] * 10
    nodes["remark\nexperiments: 1"] = [f"text {n}" for n in range(30)]
    nodes["part"] = nodes["no"].notna() * np.resize(np.array(["train", "val", "test"], object), 30)
    nodes.to_csv(FILES[1], index=False)
    GRAPH.edges.assign(weight=2).to_csv(FILES[0], index=False)
    _, store = started(FILES[0], FILES[1], None, label_column="no")
    assert store.meta.node_types[0].features.columns == ["height", "mass", "age", "a: {b}\nc"]
    assert list(store.meta.node_types[0].features.categories) == ["a: {b}\nc"]
    assert labels_by_id(store) == dict(GRAPH.labels.to_numpy().tolist())
    assert set(store.ids[NodeExamples.of(store).nodes_in("test")]) == set(
        nodes["id"][nodes["part"] == "test"]
    )
    assert store.meta.weighted


def test_the_masks_of_an_npz_file_are_not_called_unused():
    masks = {
        f"{name}_mask": np.arange(60) // 20 == n for n, name in enumerate(("train", "val", "test"))
    }
    np.savez("graph.npz", **random_arrays(), **masks)
    printed = CliRunner().invoke(app, ["init", "--edges", "graph.npz"]).output
    assert "wrote config.yaml" in printed and "not used" not in printed


def test_edges_alone_and_an_npz_file():
    GRAPH.edges.to_csv(FILES[0], index=False)
    assert started(FILES[0], None, None)[1].meta.structural
    arrays = random_arrays()
    np.savez("graph.npz", **arrays | {"x": arrays["x"] > 0})
    source, store = started(Path("graph.npz"), None, None)
    assert (source["normalize"], store.features.shape) == ("none", (60, 5))


@pytest.mark.parametrize(
    ("member", "kind"), [("ind.x.graph", "planetoid"), ("raw/edge.csv.gz", "ogb")]
)
def test_a_folder_is_known_by_what_it_holds(member, kind):
    (path := Path("set", member)).parent.mkdir(parents=True)
    path.touch()
    source = yaml.safe_load(starter_config(Path("set"), None, None))["datasets"]["mine"]
    assert (source["format"], source["path"]) == (kind, "set")


def test_what_cannot_be_told_is_asked_for():
    GRAPH.edges.to_csv(FILES[0], index=False)
    GRAPH.features.to_csv(FILES[2], index=False)
    with pytest.raises(HubwarpError, match="not clear which of 'height', 'mass', 'age'"):
        starter_config(FILES[0], None, FILES[2])
    with pytest.raises(HubwarpError, match="does not exist"):
        starter_config(*FILES)
    with pytest.raises(HubwarpError, match="a graph needs edges"):
        starter_config(None, None, FILES[2])


def test_a_parquet_index_holds_the_ids_and_what_is_no_feature_is_left_out():
    spare = {"notes": None, "vector": [[1, 2]] * 30, "train_mask": [True, False] * 15}
    nodes = GRAPH.features.assign(**spare).rename(columns={"id": "customer"})
    nodes.assign(age=range(30))[["age", *spare, "customer"]].set_index("customer").to_parquet("n")
    GRAPH.edges.to_csv(FILES[0], index=False)
    GRAPH.labels.set_axis(["customer", "kind"], axis=1).set_index("customer").to_parquet("l")
    _, store = started(FILES[0], Path("n"), Path("l"))
    assert labels_by_id(store) == dict(GRAPH.labels.to_numpy().tolist())
    assert (store.meta.node_types[0].features.columns, store.meta.width) == (["age", "vector"], 3)
    assert dict(zip(store.ids, store.features[:, 0], strict=True)) == {
        node: row for row, node in enumerate(nodes["customer"])
    }


def test_the_commands_errors_name_its_flags(monkeypatch):
    monkeypatch.setattr(log, "handlers", [])
    GRAPH.edges.to_csv("e.csv", index=False)
    GRAPH.features.to_csv("n.csv", index=False)
    GRAPH.edges[["source"]].to_csv("one.csv", index=False)
    for arguments, says in [
        ("--edges e.csv --labels n.csv", "each with --label-column.*\n  --label-column height"),
        ("--edges e.csv --feature-id id", "but no file; name the file with --features"),
        ("--edges one.csv", "what divides the cells.*\nGive such a key as --set edges.delimiter"),
    ]:
        with pytest.raises(HubwarpError, match=says):
            CliRunner().invoke(app, ["init", *arguments.split()], catch_exceptions=False)
