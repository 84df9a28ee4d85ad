"""What import does without being told, and what `hubwarp init` writes, on synthetic tables."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from hubwarp.config.dataset import Dataset
from hubwarp.errors import HubwarpError
from hubwarp.planning.plan import Plan
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples
from hubwarp.store.links import LinkExamples
from support import edge_pairs, import_source, random_arrays
from tables_support import edge_values, frames, imported, labels_by_id, starter_config, written

PARTS = ("train", "valid", "test")
GRAPH = frames(range(60))
NODES = GRAPH.features.assign(label=["a", "b", "b", "a"] * 15)
PART = np.resize(["train", "train", "train", "valid", "test"], 60)
PAIRS = np.random.default_rng(0).permutation(np.column_stack(np.triu_indices(30, 1)))[:200]
EVENTS = pd.DataFrame(PAIRS, columns=["source", "target"]).assign(time=range(200))
EVENTS.loc[195:, "target"] = range(30, 35)  # The last five links reach new nodes.


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def init(edges, nodes=None, **options):
    """Returns the model that `init` writes, and the store that its data set gives."""
    if not isinstance(edges, Path):
        edges.to_csv(edges := Path("e.csv"), index=False)
    if nodes is not None:
        nodes.to_csv(nodes := Path("n.csv"), index=False)
    config = yaml.safe_load(starter_config(edges, nodes, None, **options))
    Plan(config)
    experiment = config["experiments"]["baseline"]
    task = experiment.get("task", "classification")
    return experiment["model"], import_source(Path(), task, **config["datasets"]["mine"])


def pairs(rows):
    return set(map(frozenset, rows[["source", "target"]].to_numpy().tolist()))


def held(store, split):
    if store.meta.events:
        examples = EventExamples.of(store)
        return set(map(frozenset, store.ids[examples.ends[examples.rows_in(split)]].tolist()))
    return set(map(frozenset, store.ids[LinkExamples(store).pairs[split]].tolist()))


def parts_of(store):
    return {name: set(store.ids[NodeExamples.of(store).nodes_in(name)]) for name in PARTS}


def test_init_splits_links_by_time_and_gives_the_share_with_an_unseen_end(logged, capsys):
    starter_config(Path(written(Path(), {"edges": EVENTS})["edges"]), None, None, task="links")
    unseen = "16.7% of the held-out links have an end without a training link"
    assert unseen in capsys.readouterr().out and not logged.text
    _, store = init(EVENTS, task="links")
    assert unseen in logged.text
    assert held(store, "valid") == pairs(EVENTS[170:180])
    assert held(store, "test") == pairs(EVENTS[180:])
    assert logged.text.count("(valid 0.0%, test 25.0%)") == 1


@pytest.mark.parametrize(
    ("split", "by_time"),
    [(None, True), ({"test": 0.1}, True), ({"by": "random"}, False), ({"seed": 0}, False)],
)
def test_links_with_times_are_split_by_them_unless_a_draw_is_asked_for(split, by_time):
    source = written(Path(), {"edges": (EVENTS, {"time": "time"})}) | {"split": split}
    planned = Dataset.parse({"name": "d", "source": source}).for_task("links")
    store = import_source(Path(), "links", **source)
    assert (held(store, "test") == pairs(EVENTS[180:])) == by_time
    assert Dataset.parse(planned.changed()).by_time == by_time


def test_coarse_times_leave_no_split_empty():
    _, store = init(EVENTS.assign(time=np.arange(200) // 50), task="links")
    assert held(store, "valid") == pairs(EVENTS[100:150])
    assert held(store, "test") == pairs(EVENTS[150:])


@pytest.mark.parametrize("times", [[*range(199), None], ["1 Sep. 2024", "2 Sep. 2024"] * 100])
def test_times_that_cannot_be_read_do_not_turn_into_a_random_split(times):
    with pytest.raises(HubwarpError, match=r"column 'time' is .* give --time none"):
        init(EVENTS.assign(time=times), task="links")
    for keys in ({"edges.time": None}, {"split.by": "random"}):
        _, store = init(EVENTS.assign(time=times), task="links", keys=keys)
        assert store.meta.examples.counts.test == 20


def test_a_link_that_is_tested_does_not_validate():
    EVENTS[:10].to_csv("v.csv", index=False)
    EVENTS[7:20].to_csv("t.csv", index=False)
    links = {"valid": "v.csv", "test": "t.csv"}
    store = imported(Path(), {"edges": EVENTS}, task="links", links=links)
    assert held(store, "valid") == pairs(EVENTS[:7])
    assert held(store, "test") == pairs(EVENTS[7:20])


@pytest.mark.parametrize(
    "columns",
    [
        {"train_mask": PART == "train", "val_mask": PART == "valid", "test_mask": PART == "test"},
        {f"is_{name}": (name == PART).astype(int) for name in PARTS},
        {name.title(): np.where(name == PART, "yes", "") for name in PARTS},
        {"subset": PART},
    ],
)
def test_the_tables_own_split_is_used_and_is_no_feature(columns):
    nodes = NODES.assign(**columns)
    features, labels = nodes.drop(columns="label"), nodes[["id", "label"]]
    stores = {
        "init": lambda: init(GRAPH.edges, nodes)[1],
        "features": lambda: imported(Path("f"), GRAPH._replace(features=features, labels=labels)),
        "labels": lambda: imported(Path("l"), GRAPH._replace(labels=labels.assign(**columns))),
    }
    for make in stores.values():
        store = make()
        assert parts_of(store) == {name: set(NODES["id"][name == PART]) for name in PARTS}
        assert store.meta.node_types[0].features.columns == ["height", "mass", "age"]
    drawn = imported(Path("d"), GRAPH._replace(features=features), split={"by": "random"})
    assert drawn.meta.node_types[0].features.columns == ["height", "mass", "age"]


@pytest.mark.parametrize(
    "columns", [{"is_train": PART != "test"}, {"split": np.where(PART == "test", "test", "train")}]
)
def test_a_split_without_validation_keeps_its_test(columns):
    parts = parts_of(init(GRAPH.edges, NODES.assign(**columns))[1])
    assert parts["test"] == set(NODES["id"][PART == "test"])
    assert [len(parts[name]) for name in PARTS] == [38, 10, 12]


@pytest.mark.parametrize(
    ("columns", "says"),
    [
        ({"train_mask": True, "test_mask": PART == "test"}, "line 6: the row is in both train and"),
        ({"split": np.arange(60) % 3}, "line 2: '0' is no split"),
        ({"subset": ["trian", *PART[1:]]}, "line 2: 'trian' is no split"),
    ],
)
def test_a_split_that_cannot_be_read_is_not_replaced_in_silence(columns, says):
    with pytest.raises(HubwarpError, match=says):
        init(GRAPH.edges, NODES.assign(**columns))
    _, store = init(GRAPH.edges, NODES.assign(**columns), keys={"split.by": "random"})
    assert store.meta.node_types[0].features.columns == ["height", "mass", "age"]


def test_a_dropped_row_gives_its_split_to_no_other_node():
    labels = NODES[["id", "label"]].assign(is_test=PART == "test")
    stranger = pd.DataFrame({"id": [1000], "label": "a", "is_test": False})
    tables = GRAPH._replace(labels=pd.concat([labels, stranger]))
    found = parts_of(imported(Path("dropped"), tables, unknown_nodes="drop"))
    assert found == parts_of(imported(Path("clean"), GRAPH._replace(labels=labels)))


def test_features_with_the_names_or_words_of_a_split_stay():
    nodes = NODES.assign(is_valid=[0, 1, 1] * 20, stage=["dev", "test", "dev"] * 20)
    assert init(GRAPH.edges, nodes)[1].meta.node_types[0].features.columns[3:] == [
        "is_valid",
        "stage",
    ]


def test_init_takes_the_split_and_a_feature_from_a_folders_partitions():
    nodes = NODES.assign(split=PART, country=["de", "fr", "it"] * 20)
    nodes.to_parquet("nodes", partition_cols=["split", "country"], index=False)
    GRAPH.edges.to_csv("e.csv", index=False)
    config = yaml.safe_load(starter_config(Path("e.csv"), Path("nodes"), None))
    store = import_source(Path(), **config["datasets"]["mine"])
    assert parts_of(store) == {name: set(NODES["id"][name == PART]) for name in PARTS}
    assert store.meta.node_types[0].features.columns == ["height", "mass", "age", "country"]


@pytest.mark.parametrize("timed", [False, True])
def test_the_edges_own_split_holds_links_out(timed):
    edges = EVENTS.assign(split=np.resize(PART, 200))
    _, store = init(edges if timed else edges.drop(columns="time"), task="links")
    trained = set(map(frozenset, edge_pairs(store.history("train"), store.ids)))
    found = [trained, held(store, "valid"), held(store, "test")]
    assert found == [pairs(edges[edges["split"] == name]) for name in PARTS]


def test_directed_links_get_a_decoder_that_tells_direction():
    for edges in (EVENTS, EVENTS.drop(columns="time")):
        edges.to_csv("e.csv", index=False)
        config = starter_config(Path("e.csv"), None, None, task="links", directed=True)
        runs = Plan(yaml.safe_load(config)).runs.values()
        assert {run.parsed.model.decoder for run in runs} == {"mlp"}


def test_init_writes_counts_but_not_for_lightgcn():
    assert init(GRAPH.edges, NODES)[0]["counts"] is True
    assert init(GRAPH.edges, NODES, task="links")[0]["counts"] is True
    untimed = EVENTS.drop(columns="time")
    assert init(untimed, task="links")[0] == {"name": "lightgcn", "layers": 2, "embedding": 64}


@pytest.mark.parametrize("trial", [True, False])
def test_weights_in_an_array_or_a_matrix_get_a_model_that_reads_them(trial):
    arrays = random_arrays()
    np.savez("g.npz", **arrays, edge_weight=np.full(arrays["edge_index"].shape[1], 2.5))
    Path("g.mtx").write_text(
        "%%MatrixMarket matrix coordinate real general\n9 9 2\n1 2 0.5\n2 3 4\n"
    )
    for path in ("g.npz", "g.mtx"):
        model, store = init(Path(path), trial=trial)
        assert (model["name"], store.meta.weighted) == ("gcn", True)


def test_an_empty_weight_is_named_and_the_others_are_kept(logged):
    edges = pd.DataFrame({"source": range(9), "target": range(1, 10), "weight": range(1, 10)})
    with pytest.raises(HubwarpError, match="line 3: column 'weight' is '2 kg'"):
        init(edges.assign(weight=[1, "2 kg", *range(3, 10)]))
    edges["weight"] = [1, None, 3, 4, 5, 6, 7, 8, 90]
    model, store = init(edges)
    weights = edge_values(store, store.csr.weights)
    assert [weights[n, n + 1] for n in range(9)] == [1, 5.5, 3, 4, 5, 6, 7, 8, 90]
    assert model["name"] == "gcn"
    assert "e.csv, line 3: column 'weight' is empty" in logged.text
    with pytest.raises(HubwarpError, match=r"line 3: .* set `edges.missing` to median or one"):
        imported(Path("plain"), {"edges": edges})


def test_a_placeholder_is_no_class_unless_the_config_says_so():
    labels = pd.DataFrame({"id": range(60), "label": ["a", "b", "Unknown"] * 20})
    store = imported(Path("a"), GRAPH._replace(labels=labels))
    assert labels_by_id(store) == {n: "ab"[n % 3] for n in range(60) if n % 3 < 2}
    np.savez("g.npz", edge_index=PAIRS.T, y=labels["label"].to_numpy(str))
    assert import_source(Path(), format="npz", path="g.npz").meta.examples.classes == ["a", "b"]
    kept = imported(Path("b"), GRAPH._replace(labels=(labels, {"missing": []})))
    assert kept.meta.examples.classes == ["Unknown", "a", "b"]
    signs = imported(Path("c"), GRAPH._replace(labels=labels.assign(label=[*"+-0"] * 20)))
    assert signs.meta.examples.classes == ["+", "-", "0"]
