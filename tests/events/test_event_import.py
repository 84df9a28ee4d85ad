"""A graph of events and its examples equal what pandas makes of the same tables."""

import json
import logging

import numpy as np
import pandas as pd
import pytest

from event_tables import by_time, entries, event_store, event_table, examples, label_table, rows_of
from hubwarp.config.dataset import Dataset
from hubwarp.data.splits.examples import ExamplesById
from hubwarp.data.stage import import_dataset
from hubwarp.planning.plan import Plan
from hubwarp.planning.sizes import size_of
from hubwarp.store.events import EventExamples
from hubwarp.store.examples import NodeExamples
from hubwarp.store.links import LinkExamples
from hubwarp.store.store import GraphStore
from support import import_source
from tables_support import written

EDGES = event_table()
EVENTS = by_time(EDGES)
LABELS = label_table()
AT_DAYS = {"by": "time", "valid": 60, "test": 80}
ENDS = ("source", "target")


def period(days):
    return np.select([days < 60, days < 80], ["train", "valid"], "test")


def unordered(table):
    return [frozenset(pair) for pair in rows_of(table, *ENDS)]


@pytest.mark.parametrize("directed", [False, True])
def test_each_event_lies_at_both_ends_by_relation_time_and_file_order(tmp_path, directed):
    keys = {"features": ["amount"]}
    store = event_store(tmp_path, EDGES, keys, "links", directed=directed, split=AT_DAYS)
    firsts = EVENTS[
        ~pd.Series(rows_of(EVENTS, *ENDS) if directed else unordered(EVENTS)).duplicated().values
    ]
    trained = EVENTS["amount"][EVENTS["day"] <= firsts["day"][firsts["day"] < 60].max()]
    events = EVENTS.assign(
        at=EVENTS.index, x=(EVENTS["amount"] - trained.mean()) / trained.std(ddof=0)
    )
    forward = events.assign(row=events["target"], other=events["source"], relations=0)
    back = events.assign(row=events["source"], other=events["target"], relations=int(directed))
    expected = pd.concat([forward, back]).sort_values(["row", "relations", "day", "at"])
    found = entries(store).sort_values("row", kind="stable")
    assert rows_of(found, "row", "other", "times") == rows_of(expected, "row", "other", "day")
    assert np.allclose(np.stack(found["edge_features"])[:, 0], expected["x"], atol=1e-6)
    assert ("relations" in found) == directed == (store.meta.events.directions == 2)
    assert not directed or found["relations"].tolist() == expected["relations"].tolist()
    assert store.meta.counts.loops_removed == len(EDGES) - len(EVENTS) > 0
    assert "splits" not in found and store.meta.featureless

    firsts = firsts.assign(split=period(firsts["day"]))
    assert rows_of(examples(store), *ENDS, "day", "split") == rows_of(firsts, *ENDS, "day", "split")
    assert store.meta.examples.counts.train == (firsts["day"] < 60).sum()


def test_with_repeats_every_link_is_an_example_and_ties_stay_together(tmp_path):
    store = event_store(tmp_path, EDGES, task="links", split={"repeats": True})
    found = examples(store)
    assert rows_of(found, *ENDS, "day") == rows_of(EVENTS, *ENDS, "day")
    last = EVENTS["day"].iloc[[round(share * len(EVENTS)) - 1 for share in (0.85, 0.9)]]
    assert found.groupby("split")["day"].max()[["train", "valid"]].tolist() == last.tolist()
    assert found.groupby("day")["split"].nunique().max() == 1
    assert store.meta.examples.repeats


def test_each_source_holds_out_its_latest_and_no_earlier_split_reads_them(tmp_path):
    edges = pd.concat([EDGES, EDGES[:2].assign(source=99)], ignore_index=True)
    split = {"per": "source", "train": 0.6, "valid": 0.2, "test": 0.2}
    store = event_store(tmp_path, edges, task="links", bipartite=False, split=split)
    found = examples(store)
    for _, own in found.groupby("source"):
        days = own["day"].to_numpy()
        cuts = [days[max(round(share * len(days)), 1) - 1] for share in (0.6, 0.8)]
        expected = np.select([days <= cuts[0], days <= cuts[1]], ["train", "valid"], "test")
        assert own["split"].tolist() == expected.tolist()
    for split, later in (("train", ["valid", "test"]), ("valid", ["test"])):
        csr = store.history(split)
        rows = np.arange(csr.num_nodes).repeat(csr.in_degree())
        read = set(map(frozenset, zip(store.ids[rows], store.ids[csr.indices], strict=True)))
        assert read == set(unordered(found[~found["split"].isin(later)]))


def test_an_edge_has_features_then_outcomes_then_its_weight_then_its_label(tmp_path):
    edges = EDGES.assign(weight=EDGES["stars"] * 1.5, grade=np.resize(["a", "b", "b", ""], 400))
    edges.loc[edges["day"] > 90, "channel"] = "phone"
    keys = {"features": {"categorical": "channel"}, "outcomes": ["amount"], "label": "grade"}
    store = event_store(tmp_path, edges, keys, directed=True, split=AT_DAYS)
    events = by_time(edges)
    last = events["day"][(events["day"] < 60) & (events["grade"] != "")].max()
    numbers = events[["amount", "weight"]]
    trained = numbers[events["day"] <= last]
    own = events["channel"].to_numpy()[:, None] == np.array(["app", "shop", "web"])
    label = events["grade"].to_numpy()[:, None] == np.array(["a", "b", ""])
    expected = np.hstack([own, (numbers - trained.mean()) / trained.std(ddof=0), label])
    found = entries(store).query("relations == 0").sort_values("row", kind="stable")
    order = np.argsort(events["target"].to_numpy(), kind="stable")
    assert np.allclose(np.stack(found["edge_features"]), expected[order], atol=1e-6)
    assert np.array_equal(EventExamples.of(store).features, own)
    assert store.meta.events.first_label_column == 5 and not store.meta.weighted
    splits = np.where(events["grade"] == "", "none", period(events["day"]))
    assert examples(store)["split"].tolist() == splits.tolist()
    assert (
        examples(store)["label"].tolist() == events["grade"].map({"a": 0, "b": 1, "": -1}).tolist()
    )


def test_an_expression_makes_the_label_and_its_columns_are_no_features(tmp_path):
    edges = EDGES.astype({"stars": "Int64"})
    edges.loc[::9, "stars"] = None
    label = {"expression": "stars < 0 and channel != 'web'"}
    keys = {"features": {"columns": ["amount", "stars"], "categorical": "channel"}, "label": label}
    store = event_store(tmp_path, edges, keys)
    events = by_time(edges)
    expected = ((events["stars"] < 0) & (events["channel"] != "web")).astype("Int64").fillna(-1)
    assert examples(store)["label"].tolist() == expected.tolist()
    assert store.meta.events.features.columns == ["amount"]
    assert set(store.meta.events.outcomes.columns) == {"stars", "channel"}
    assert store.meta.examples.positive


def test_an_expression_reads_true_and_false_and_quoted_numbers_as_numbers(tmp_path):
    edges = EDGES.assign(paid=np.where(EDGES["amount"] > 20, "TRUE", "FALSE"))
    store = event_store(tmp_path, edges, {"label": {"expression": "not paid or stars = '2'"}})
    expected = (EVENTS["amount"] <= 20) | (EVENTS["stars"] == 2)
    assert examples(store)["label"].tolist() == expected.tolist()


def test_signed_grades_are_classes_or_numbers_and_never_their_own_feature(tmp_path):
    keys = {"features": ["amount", "stars"], "label": "stars"}
    store = event_store(tmp_path / "a", EDGES, keys)
    assert store.meta.examples.classes == ["-2", "-1", "0", "1", "2"]
    store = event_store(tmp_path / "b", EDGES, keys, "regression", split=AT_DAYS)
    assert np.stack(examples(store)["label"])[:, 0].tolist() == EVENTS["stars"].tolist()
    assert (store.meta.events.own_width, store.meta.events.width) == (1, 2)
    assert store.meta.examples.measures.mean == [EVENTS["stars"][EVENTS["day"] < 60].mean()]


@pytest.mark.parametrize("honest", [[], ["refund"]])
def test_a_feature_that_gives_the_label_away_becomes_an_outcome(tmp_path, caplog, honest):
    edges = EDGES.assign(bad=EDGES["stars"] < 0, refund=(EDGES["stars"] < 0) * EDGES["amount"])
    keys = {"features": ["amount", "refund"], "label": "bad"}
    events = event_store(tmp_path, edges, keys, honest_columns=honest).meta.events
    assert events.features.columns == ["amount", *honest]
    assert honest or events.outcomes.columns == ["refund"]
    assert ("gives the label away" if honest else "becomes one of `edges.outcomes`") in caplog.text


def test_labelled_edges_without_times_come_in_a_drawn_order_of_whole_pairs(tmp_path):
    edges = EDGES.assign(stars=EDGES["stars"].where(EDGES.index % 5 > 0))
    store = event_store(tmp_path, edges, {"time": None, "label": "stars"}, "regression")
    stored = entries(store)
    stored["pair"] = list(map(frozenset, rows_of(stored, "row", "other")))
    assert stored.groupby("pair", sort=False)["times"].nunique().max() == 1
    assert stored.groupby("times")["pair"].nunique().max() == 1
    found = examples(store)
    spans = (
        found.groupby("split")["day"].agg(["min", "max"]).loc[["train", "valid", "test", "none"]]
    )
    assert (spans["max"].to_numpy()[:-1] < spans["min"].to_numpy()[1:]).all()
    unlabelled = stored[~stored["pair"].isin(unordered(found[found["split"] != "none"]))]
    assert 0 <= unlabelled["times"].max() < spans["min"]["train"]
    assert (store.meta.events.timed, store.meta.events.span) == (False, 0)


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("kind", ["untimed", "random", "given"])
def test_links_that_are_not_split_by_time_hold_out_the_static_stores_pairs(
    tmp_path, kind, directed
):
    source = written(tmp_path, {"edges": (EDGES, {"time": "day"} if kind == "random" else {})})
    source |= {"directed": directed, "split": {"seed": 3}}
    if kind == "given":
        event_table(rows=30, seed=1).query("source < target")[list(ENDS)].drop_duplicates().to_csv(
            tmp_path / "t.csv", index=False
        )
        source["links"] = {"test": str(tmp_path / "t.csv")}
    static = import_source(tmp_path, "links", **source)
    dataset = Dataset.parse({"name": "d", "source": source}).for_task("links", as_events=True)
    import_dataset(dataset, tmp_path / "events")
    store = GraphStore(tmp_path / "events")
    assert static.meta.events is None
    assert store.meta.examples.counts == static.meta.examples.counts
    assert ("splits" in store.edge_arrays) == (kind == "random")
    found = examples(store)
    pair = tuple if directed else frozenset
    for split in ("valid", "test"):
        expected = map(pair, static.ids[LinkExamples(static).pairs[split]].tolist())
        assert set(map(pair, rows_of(found[found["split"] == split], *ENDS))) == set(expected)


def test_a_node_has_a_label_for_each_time(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    labels = pd.concat([LABELS, LABELS[:3], pd.DataFrame({"id": [77], "asked": 50, "label": "no"})])
    tables = {"labels": (labels, {"time": "asked"})}
    store = event_store(tmp_path, EDGES, tables=tables, split=AT_DAYS)
    expected = labels.drop_duplicates().sort_values("asked", kind="stable")
    expected["split"] = np.where(expected["label"] == "", "none", period(expected["asked"]))
    expected["label"] = expected["label"].map({"no": 0, "yes": 1, "": -1})
    found = rows_of(examples(store), "id", "day", "label", "split")
    assert found == rows_of(expected, "id", "asked", "label", "split")
    first = EVENTS.melt("day", list(ENDS)).groupby("value")["day"].min()
    early = (expected["asked"] < expected["id"].map(first).fillna(np.inf)).sum()
    assert f"{early} labels come before their node's first event" in caplog.text
    assert f"test from {expected['asked'][expected['split'] == 'test'].min()} to" in caplog.text


def test_timed_labels_keep_the_split_of_their_own_table(tmp_path):
    labels = LABELS[LABELS["label"] != ""].copy()
    labels["split"] = np.resize(["train", "train", "valid", "test"], len(labels))
    store = event_store(tmp_path, EDGES, tables={"labels": (labels, {"time": "asked"})})
    expected = labels.sort_values("asked", kind="stable")
    assert rows_of(examples(store), "id", "split") == rows_of(expected, "id", "split")


def test_labels_without_times_are_asked_as_of_their_splits_last_time(tmp_path):
    labels = pd.DataFrame({"id": range(20), "label": [0, 1] * 10, "since": np.arange(20) * 4.5})
    features = pd.DataFrame({"id": range(26), "age": np.arange(26.0) % 7})
    tables = {"labels": labels, "features": features}
    split = AT_DAYS | {"column": "since"}
    store = event_store(tmp_path, EDGES, tables=tables, split=split, normalize="standard")
    days = examples(store).groupby("split")["day"].unique().map(list).to_dict()
    assert days == {"train": [58.5], "valid": [76.5], "test": [85.5], "none": [99]}
    assert len(examples(store)) == 26 and not store.meta.examples.timed
    assert store.ids[NodeExamples.of(store).split == 0].tolist() == [25]
    assert store.meta.node_types[0].features.scaling.mean == [features["age"][:25].mean()]


def what_training_reads(store):
    held = EventExamples.of(store)
    nodes = np.count_nonzero(NodeExamples.of(store).split)
    stored = entries(store).assign(number=store.csr.indices)
    stored = stored[stored["times"] <= held.last_time("train")]
    record = store.meta.events.model_dump(exclude={"last"})
    arrays = [*held.take(held.rows_in("train")), store.ids[:nodes], store.features[:nodes]]
    arrays += [np.stack(stored[name]) for name in stored]
    fitted = store.meta.examples.model_dump(include={"measures", "metric"})
    return [each.tobytes() for each in arrays], record, fitted


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", ["links", "edges", "ratings", "nodes"])
def test_the_test_period_changes_no_bit_of_what_training_reads(tmp_path, kind, seed):
    rng = np.random.default_rng(seed)
    later = event_table(rows=150, nodes=40, seed=seed + 1).assign(channel="phone", amount=1e9)
    later = later.assign(day=later["day"] % 30 + 80, amount=later["amount"].where(later.index > 9))
    kept = EDGES[(EDGES["day"] < 80) | (rng.random(len(EDGES)) < 0.5)]
    later.index = rng.uniform(0, len(EDGES), len(later))
    other_labels = label_table(nodes=40, seed=seed + 1).query("asked >= 80")
    versions = {
        "a": (EDGES, LABELS),
        "b": (
            pd.concat([kept, later]).sort_index(),
            pd.concat([other_labels, LABELS.query("asked < 80")]),
        ),
    }
    keys = {"features": {"columns": "amount", "categorical": "channel", "missing": "mean"}}
    keys["label"] = {"edges": {"expression": "stars < 0"}, "ratings": "stars"}.get(kind)
    task = {"links": "links", "ratings": "regression"}.get(kind, "classification")
    features = pd.DataFrame({"id": range(40), "age": rng.normal(size=40)})
    read = []
    for name, (edges, labels) in versions.items():
        tables = {"features": features} if seed else {}
        tables |= {"labels": (labels, {"time": "asked"})} if kind == "nodes" else {}
        source = {"split": AT_DAYS, "normalize": "standard", "bipartite": kind == "ratings"}
        read.append(
            what_training_reads(event_store(tmp_path / name, edges, keys, task, tables, **source))
        )
    assert read[0] == read[1]


@pytest.mark.parametrize("shift", [0, 0.5], ids=["the same examples", "those of other times"])
def test_a_warm_start_scores_nothing_from_before_the_end_of_the_earlier_training(tmp_path, shift):
    shifted = {"labels": (LABELS.assign(asked=LABELS["asked"] + shift), {"time": "asked"})}
    earlier = event_store(tmp_path, EDGES, tables=shifted, split=AT_DAYS | {"valid": 70})
    tables = {"edges": (EDGES, {"time": "day"}), "labels": (LABELS, {"time": "asked"})}
    source = written(tmp_path, tables) | {"split": AT_DAYS}
    dataset = Dataset.parse({"name": "d", "source": source}).for_task("classification")
    import_dataset(dataset, tmp_path / "warm", [ExamplesById.of_store(earlier)])
    found = examples(GraphStore(tmp_path / "warm")).query("label >= 0")
    expected = np.where(found["day"].between(60, 69), "none", period(found["day"]))
    assert found["split"].tolist() == expected.tolist() and "none" in expected


def test_a_warm_start_scores_the_reply_to_a_directed_link_that_was_learnt(tmp_path):
    asks = pd.DataFrame({"source": range(40), "target": range(1, 41), "day": range(40)})
    replies = asks.assign(source=asks.target, target=asks.source, day=asks.day + 60)
    edges, keys = pd.concat([asks, replies]), {"directed": True, "split": AT_DAYS}
    cold = event_store(tmp_path, edges, task="links", **keys)
    source = written(tmp_path, {"edges": (edges, {"time": "day"})}) | keys
    dataset = Dataset.parse({"name": "d", "source": source}).for_task("links")
    import_dataset(dataset, tmp_path / "warm", [ExamplesById.of_store(cold)])
    assert GraphStore(tmp_path / "warm").meta.examples.counts == cold.meta.examples.counts


@pytest.mark.parametrize(
    ("edges", "source", "experiment", "events"),
    [
        ({}, {}, {"task": "links"}, False),
        ({"time": "day"}, {}, {"task": "links"}, True),
        ({"time": "day"}, {"split": {"seed": 0}}, {"task": "links"}, False),
        ({"time": "day"}, {"links": {"test": "edges.csv"}}, {"task": "links"}, False),
        ({"time": "day"}, {"labels": "edges.csv"}, {}, False),
        ({"time": "day"}, {"labels": "edges.csv", "split": {"by": "time"}}, {}, True),
        ({"time": "day"}, {"labels": {"path": "edges.csv", "time": "day"}}, {}, True),
        ({"features": ["amount"]}, {}, {"task": "links"}, True),
        ({"label": "stars"}, {}, {}, True),
        ({}, {"labels": "edges.csv"}, {"model": {"name": "relational"}}, True),
    ],
)
def test_only_a_graph_of_events_gets_a_new_name(
    tmp_path, monkeypatch, edges, source, experiment, events
):
    monkeypatch.chdir(tmp_path)
    EDGES.to_csv("edges.csv")
    source = {"format": "tables", "edges": {"path": "edges.csv", **edges}, **source}
    plan = Plan({"datasets": {"d": source}, "experiments": {"e": {"dataset": "d", **experiment}}})
    (job,) = plan.graphs.values()
    planned = json.loads(job.dataset)
    assert ("as_events" in planned) == Dataset.parse(planned).has_events == events


@pytest.mark.parametrize("task", ["classification", "links"])
def test_a_synthetic_graph_with_times_is_split_by_them_and_a_job_has_room_for_it(tmp_path, task):
    store = import_source(tmp_path, task, format="synthetic", nodes=300, timed=True)
    found = examples(store)
    assert found["split"].drop_duplicates().tolist() == ["train", "valid", "test"]
    assert found["day"].is_monotonic_increasing and store.meta.examples.timed
    size = sum(path.stat().st_size for path in store.folder.glob("*.npy"))
    assert size < size_of(store.folder).store_bytes < 2 * size
