"""Explanations are checked on planted causes, and against predictions on edited tables."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import hubwarp
from event_runs import case, day, event_log, fitted, people
from event_runs import source_of as events_source
from hubwarp.cli import app
from hubwarp.data.times import shown_time
from hubwarp.errors import HubwarpError
from hubwarp.prediction import explanation
from hubwarp.prediction.evaluate import evaluate
from hubwarp.prediction.finished_run import FinishedRun
from hubwarp.runs.records import SCORES, find_store
from hubwarp.store.events import EventExamples
from runs_support import trained as trained_run
from shop import shop, source_of
from tables_support import written

NODES = 300


def planted(noise=3):
    """A node is at risk if one of its in-neighbours has a `flag`. No other column matters."""
    rng = np.random.default_rng(0)
    ids = np.array([f"n{each:03}" for each in range(NODES)])
    nodes = pd.DataFrame(rng.normal(size=(NODES, noise)).round(3)).add_prefix("noise")
    nodes.insert(0, "id", ids)
    nodes["flag"] = (rng.random(NODES) < 0.12).astype(float)
    nodes["town"] = rng.choice(["Aarhus", "Bergen", "Cork"], NODES)
    ends = np.unique(np.sort(rng.integers(NODES, size=(600, 2))), axis=0)
    ends = ends[ends[:, 0] != ends[:, 1]]
    edges = pd.DataFrame(ids[ends], columns=["source", "target"])
    edges["weight"] = rng.uniform(0.5, 2, len(edges)).round(2)
    flagged = nodes["id"][nodes["flag"] == 1]
    near = {*edges["target"][edges["source"].isin(flagged)]}
    near |= {*edges["source"][edges["target"].isin(flagged)]}
    labels = pd.DataFrame({"id": ids, "label": np.where(np.isin(ids, [*near]), "risk", "safe")})
    return nodes, edges, labels


def static_run(folder, text, tables, task="classification", **keys):
    nodes, edges, labels = tables
    kind = "multi_hot" if "|" in nodes["town"][0] else "categorical"
    given = {"edges": edges, "features": (nodes, {kind: "town"}), "labels": labels}
    source = {"task": task, **written(folder, given), **keys}
    return hubwarp.load_run(fitted(folder, source, text), device="cpu")


def log_odds(run, node, label, **graph):
    row = run.predict([node], **graph).filter(like="probability_").iloc[0].astype(float)
    return np.log(row[f"probability_{label}"] / row.drop(f"probability_{label}").sum())


def effects(table, kind):
    return table[table["kind"] == kind].set_index("name")["importance"]


def joins(edges, one, other):
    return edges[["source", "target"]].isin([one, other]).all(axis=1)


def importance_of(folder):
    evaluate(find_store(folder), folder)
    table = SCORES.read(folder).diagnostics["importance"]
    return pd.Series(table["importance"], table["column"])


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    tables = planted(noise=60)
    tables[0].iloc[:, 1:61] *= 0.02
    text = (
        "model: {name: sage, aggr: sum, hidden: 16, dropout: 0}, sampler: {fanouts: -1}, "
        "train: {epochs: 30, lr: 0.02}"
    )
    return static_run(folder, text, tables, normalize="none"), folder / "run", *tables


def test_the_planted_column_and_neighbour_come_first_and_removing_them_turns_the_answer(learnt):
    run, _, nodes, edges, _ = learnt
    flagged = set(nodes["id"][nodes["flag"] == 1])
    both_ways = pd.concat([edges, edges.rename(columns={"source": "target", "target": "source"})])
    causes = both_ways[both_ways["source"].isin(flagged) & ~both_ways["target"].isin(flagged)]
    causes = causes.drop_duplicates("target", keep=False)[:5]
    assert len(causes) == 5
    for cause, node in zip(causes["source"], causes["target"], strict=True):
        table = run.explain(node)
        assert list(table) == ["kind", "name", "importance"]
        assert table["importance"].is_monotonic_decreasing
        assert table.attrs["unit"] == "log odds of 'risk'"
        assert len(effects(table, "feature")) == 48  # The gradient has chosen among 62.
        assert effects(table, "feature").idxmax() == "flag"
        assert effects(table, "neighbour").idxmax() == cause
        cut = edges[~joins(edges, node, cause)]
        assert run.predict([node], edges=cut, features=nodes)["prediction"][0] == "safe"


def test_the_diagnostics_rank_the_planted_column_first(learnt):
    importance = importance_of(learnt[1])
    assert importance.index[0] == "flag"
    assert importance.iloc[0] > 4 * importance.iloc[1]


@pytest.mark.parametrize(("file", "name"), [("x.json", "2"), ("x.npy", "2"), ("x.csv", "3")])
def test_unnamed_columns_of_an_array_count_from_0_and_of_a_table_from_1(tmp_path, file, name):
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(NODES, 5))
    lists = {node: np.flatnonzero(row).tolist() for node, row in enumerate(x)}
    (tmp_path / "x.json").write_text(json.dumps(lists))
    np.save(tmp_path / "x.npy", x)
    np.savetxt(tmp_path / "x.csv", x, "%d", ",")
    edges = pd.DataFrame(rng.integers(NODES, size=(600, 2)), columns=["source", "target"])
    labels = pd.DataFrame({"id": range(NODES), "label": x[:, 2] ^ (rng.random(NODES) < 0.15)})
    source = written(tmp_path, {"edges": edges, "labels": labels})
    source |= {"task": "classification", "features": str(tmp_path / file)}
    folder = fitted(tmp_path, source, "model: {name: mlp}, train: {epochs: 10, lr: 0.05}")
    assert importance_of(folder).index[0] == name


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ("gcn, counts: true", {}),
        ("gcn, layers: 3", {"directed": True}),
        ("sage, preaggregate: true", {}),
        ("sage, aggr: max", {}),
        ("gin", {}),
        ("gat", {}),
        ("gatv2", {}),
        ("transformer", {}),
        ("mlp", {}),
    ],
)
def test_an_importance_is_what_the_prediction_loses_on_edited_tables(tmp_path, model, keys):
    nodes, edges, _ = tables = planted()
    text = f"model: {{name: {model}}}, evaluate: {{fanouts: -1}}"
    run = static_run(tmp_path, text, tables, normalize="standard", **keys)
    node = edges["target"].mode()[0]
    table = run.explain(node, label="risk")
    whole = log_odds(run, node, "risk")

    columns = effects(table, "feature")
    assert set(columns.index) == set(nodes.columns[1:])
    levelled = nodes.assign(noise1=nodes["noise1"].mean())
    found = whole - log_odds(run, node, "risk", edges=edges, features=levelled)
    assert columns["noise1"] == pytest.approx(found, abs=1e-5) != 0

    neighbours = effects(table, "neighbour")
    if model == "mlp":
        assert neighbours.empty
        return
    touching = edges[(edges["source"] == node) | (edges["target"] == node)]
    is_one_way = model == "gcn, layers: 3"
    assert len(neighbours) == ((edges["target"] == node).sum() if is_one_way else len(touching))
    name = neighbours.abs().idxmax()
    cut = edges[~joins(edges, node, name)]
    found = whole - log_odds(run, node, "risk", edges=cut, features=nodes)
    assert neighbours[name] == pytest.approx(found, abs=1e-5) != 0


def test_a_model_that_reads_no_features_is_explained_by_its_neighbours(tmp_path):
    _, edges, _ = tables = planted(noise=60)
    run = static_run(tmp_path, "model: {name: lightgcn}", tables)
    table = run.explain(edges["target"].mode()[0])
    assert (effects(table, "feature") == 0).all()
    assert effects(table, "neighbour").abs().min() > 0


def test_a_wide_column_counts_as_one_and_a_number_is_explained_in_its_own_units(tmp_path):
    nodes, edges, labels = planted()
    rng = np.random.default_rng(1)
    nodes["town"] = ["|".join(map(str, rng.choice(9000, 19))) for _ in range(NODES)]
    labels["label"] = 1000 + 50 * (nodes["noise0"] + nodes["noise1"])
    text = "model: {name: sage}, train: {epochs: 3, lr: 0.05}"
    run = static_run(tmp_path, text, (nodes, edges, labels), "regression")
    assert run._run.store.meta.nonzeros is not None
    predicted = run.predict().set_index("node")["prediction"]
    levelled = nodes.assign(noise0=nodes["noise0"].mean())
    without = run.predict(edges=edges, features=levelled).set_index("node")["prediction"]
    for node, sign in ((predicted.idxmax(), 1), (predicted.idxmin(), -1)):
        columns = effects(run.explain(node), "feature")
        assert {"noise0", "town"} <= set(columns.index) <= set(nodes.columns)
        expected = sign * (predicted[node] - without[node])
        assert columns["noise0"] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    ("model", "keys"),
    [("relational", {"directed": True}), ("relational", {}), ("gcn", {"directed": True})],
)
def test_an_events_importance_is_what_the_prediction_loses_without_its_row(tmp_path, model, keys):

    log = event_log(bipartite=False)[:400]
    text = f"model: {{name: {model}, layers: 3}}, evaluate: {{fanouts: -1}}"
    source = events_source("nodes", log, tmp_path, features=True, **keys)
    run_dir = fitted(tmp_path, source, text)
    run = hubwarp.load_run(run_dir, device="cpu")
    at = day(50)
    table = run.explain("n03", at=at, label=1)
    assert "sample" not in table.attrs["subject"]
    assert set(effects(table, "feature").index) == {"age", "edges.amount", "edges.channel"}

    own = log[(log["paid"] <= at) & (log["payee"] == "n03")]
    names = ("from " if keys else "") + own["payer"] + " at " + own["paid"]
    if model == "relational":
        paid = log[(log["paid"] <= at) & (log["payer"] == "n03")]
        names = pd.concat([names, ("to " if keys else "") + paid["payee"] + " at " + paid["paid"]])
    events = effects(table, "neighbour")
    assert sorted(events.index) == sorted(names) != []
    whole = log_odds(run, "n03", "1", at=at)
    for row, name in names.drop_duplicates(keep=False).iloc[[0, -1]].items():
        found = whole - log_odds(run, "n03", "1", at=at, edges=log.drop(row), features=people())
        assert events[name] == pytest.approx(found, abs=1e-5) != 0
    if model == "relational":
        # The mean that hides a column is that of the events that training has read.
        last = EventExamples.of(FinishedRun(run_dir).store).last_time("train")
        is_read = log["paid"] <= shown_time(last, True)
        assert not is_read.all()
        levelled = log.assign(amount=log["amount"][is_read].mean())
        found = whole - log_odds(run, "n03", "1", at=at, edges=levelled, features=people())
        assert effects(table, "feature")["edges.amount"] == pytest.approx(found, abs=1e-5) != 0


def test_edges_without_times_are_named_by_their_direction():
    trained = case("nodes", "relational", timed=False, directed=True)
    log = trained.known
    names = effects(trained.run().explain("n03"), "neighbour").index
    known = {*("from " + log["payer"][log["payee"] == "n03"])}
    known |= {*("to " + log["payee"][log["payer"] == "n03"])}
    assert {name.split()[0] for name in names} == {"from", "to"} and set(names) <= known


def test_an_id_of_both_sides_stands_for_the_labelled_one(make_job, tmp_path):
    text = "model: {name: gcn}, train: {storage: int8}"
    job, _, edges, is_new = trained_run(make_job, tmp_path, text, bipartite=True)
    run = hubwarp.load_run(job.out, device="cpu")
    table = run.explain("n07")
    own = edges[~is_new & (edges["source"] == "n07")]
    assert set(effects(table, "neighbour").index) == set(own["target"])
    assert {"source.size", "target.town"} <= set(effects(table, "feature").index)
    row = run.predict(["n07"]).set_index("side").loc["source"]
    assert (
        f"'{row['prediction']}' with a probability of {row['probability']:.3f}"
        in (table.attrs["subject"])
    )


def test_a_databases_rows_and_columns_are_named_with_their_tables(tmp_path):
    tables = shop(orders=200)
    text = "model: {name: relational, layers: 2}, evaluate: {fanouts: -1}"
    folder = fitted(tmp_path, source_of(tmp_path, tables), text)
    run = hubwarp.load_run(folder, device="cpu")
    orders = tables["orders"]
    customer = orders["customer"].mode()[0]
    table = run.explain(customer)
    assert {"customers.age", "customers.tier", "orders.total"} <= {*effects(table, "feature").index}
    own = orders[orders["customer"] == customer]
    names = "orders " + own["id"].astype(str) + " at " + own["placed"].astype(str)
    rows = effects(table, "neighbour")
    assert sorted(rows.index) == sorted(names)

    row = names.index[0]
    tables["orders"] = orders.drop(row)
    tables["lines"] = tables["lines"][tables["lines"]["order"] != orders["id"][row]]
    at = str(run.predict([customer])["time"][0])
    whole, cut = (run.predict([customer], at=at, tables=each) for each in (None, tables))
    sign = 1 if "above" in table.attrs["subject"] else -1
    expected = sign * (whole["prediction"][0] - cut["prediction"][0])
    assert rows[names[row]] == pytest.approx(expected, abs=1e-3) != 0
    assert importance_of(folder)["orders.total"] > 0


def test_a_neighbourhood_beyond_the_budget_is_sampled_and_the_subject_says_so(learnt, monkeypatch):
    run, _, _, edges, _ = learnt
    node = edges["target"].mode()[0]
    whole = run.explain(node)
    monkeypatch.setattr(explanation, "_MOST_EDGES", 5)
    with torch.inference_mode():
        sampled = run.explain(node)
    assert "sample" not in whole.attrs["subject"]
    assert sampled.attrs["subject"].startswith(whole.attrs["subject"] + " (explained on a sample")
    assert set() < {*effects(sampled, "neighbour").index} < {*effects(whole, "neighbour").index}


def test_the_command_writes_a_table_and_a_picture_and_replaces_no_file_of_yours(learnt, tmp_path):
    run, folder, *_ = learnt
    command = ["explain", str(folder), "--node", "n007", "--out", str(tmp_path / "why.csv")]
    (tmp_path / "why.png").write_text("mine")
    assert "did not write" in str(CliRunner().invoke(app, command).exception)
    assert (tmp_path / "why.png").read_text() == "mine"
    (tmp_path / "why.png").unlink()
    assert CliRunner().invoke(app, command).exit_code == 0
    found = pd.read_csv(tmp_path / "why.csv")
    pd.testing.assert_frame_equal(found, run.explain("n007"), check_dtype=False)
    assert (tmp_path / "why.png").read_bytes().startswith(b"\x89PNG")


def test_what_cannot_be_explained_is_named(learnt):
    run = learnt[0]
    for node, keywords, message in [
        ("nobody", {}, "no node 'nobody'"),
        (["n001", "n002"], {}, "the id of one node"),
        ("n001", {"label": "odd"}, "no 'odd'; name one such as 'risk', 'safe'"),
        ("n001", {"at": "2024-01-01"}, "reads no times"),
        ("n001", {"figure": "why.svg"}, r"\.png or \.pdf"),
    ]:
        with pytest.raises(HubwarpError, match=message):
            run.explain(node, **keywords)
    for kind, asked, keywords, message in [
        ("links", "n01", {}, "predicts links; give only `node`, with the ids of a source and"),
        ("links", ("n01", "nobody"), {}, "no node 'nobody'"),
        ("links", ("n01", "n02"), {"label": 1}, "leave `label` out"),
        ("links", {"n01", "n02"}, {}, "`node` is a set"),
        ("edges", "n01", {}, "the labels of edges"),
        ("edges", ("n01", "n40"), {"at": day(9)}, "no edge from 'n01' to 'n40' by that time"),
    ]:
        with pytest.raises(HubwarpError, match=message):
            case(kind, "relational", "auto", directed=True).run().explain(asked, **keywords)


def test_labelled_edges_have_the_importance_of_their_columns(tmp_path):

    log = event_log(bipartite=False)
    is_flipped = np.random.default_rng(0).random(len(log)) < 0.2
    log["stars"] = np.where((log["channel"] == "app") ^ is_flipped, 1, 2)
    text = "model: {name: relational}, train: {epochs: 8, lr: 0.03}"
    importance = importance_of(fitted(tmp_path, events_source("edges", log, tmp_path), text))
    assert importance.index[0] == "edges.channel"
    assert {"edges.amount", "edges.label"} <= set(importance.index)


def score_of(run, source, target, **keywords):
    pair = pd.DataFrame({"source": [source], "target": [target]})
    return run.predict(pairs=pair, **keywords)["score"][0]


def test_a_link_is_explained_by_the_planted_column_and_by_the_friend_who_has_it(tmp_path):
    """Links stay within a club. Only one node in two has told which club it is in."""
    rng = np.random.default_rng(0)
    club = np.arange(NODES) % 6
    ends = rng.integers(NODES, size=(9000, 2))
    ends = ends[club[ends[:, 0]] == club[ends[:, 1]]]
    nodes = pd.DataFrame(rng.normal(size=(NODES, 3)).round(3)).add_prefix("noise")
    nodes = nodes.assign(id=range(NODES), club=np.where(rng.random(NODES) < 0.5, club, 6))
    # Node 300 has not told. One of its two friends has told club 0, and the other has not told.
    told = nodes["id"][nodes["club"] == 0].tolist()
    silent = pd.DataFrame({"id": [300, 301], "club": 6}).reindex(columns=[*nodes], fill_value=0)
    links = pd.DataFrame(ends, columns=["source", "target"]).query("source != target")
    links["split"] = rng.choice(["train", "valid", "test"], len(links), p=[0.8, 0.1, 0.1])
    friends = pd.DataFrame({"source": 300, "target": [told[0], 301], "split": "train"})
    given = {
        "edges": pd.concat([links, friends]),
        "features": (pd.concat([nodes, silent]), {"id": "id", "categorical": "club"}),
    }
    text = "model: {name: sage, dropout: 0}, train: {epochs: 6, lr: 0.02, metric: roc_auc}"
    folder = fitted(tmp_path, {"task": "links", **written(tmp_path, given)}, text)
    run = hubwarp.load_run(folder, device="cpu")

    table = run.explain((300, told[1]))
    score = score_of(run, 300, told[1])
    assert table.attrs["subject"] == f"the link from 300 to {told[1]} has a score of {score:.3f}"
    assert effects(table, "feature").idxmax() == "club"
    assert effects(table, "neighbour").idxmax() == f"source: {told[0]}"
    importance = importance_of(folder)
    assert importance.index[0] == "club"
    assert importance.iloc[0] > 4 * importance.iloc[1]

    out = tmp_path / "why.csv"
    command = ["explain", str(folder), "--pair", "300", str(told[1]), "--out", str(out)]
    assert CliRunner().invoke(app, command).exit_code == 0
    pd.testing.assert_frame_equal(pd.read_csv(out), table, check_dtype=False)


@pytest.mark.parametrize(
    ("model", "keys"),
    [("gcn", {}), ("sage", {"directed": True}), ("two_tower", {"bipartite": True})],
)
def test_a_neighbours_importance_is_what_a_link_loses_without_that_edge(tmp_path, model, keys):
    nodes, edges, _ = planted()
    edges["split"] = np.resize(["train"] * 8 + ["valid", "test"], len(edges))
    given = {"edges": edges, "features": (nodes, {"categorical": "town"})}
    if keys.get("bipartite"):
        del given["features"]
    text = f"model: {{name: {model}}}, evaluate: {{fanouts: -1}}, train: {{metric: roc_auc}}"
    folder = fitted(tmp_path, {"task": "links", **written(tmp_path, given), **keys}, text)
    run = hubwarp.load_run(folder, device="cpu")
    trained = edges[edges["split"] == "train"].drop(columns="split")
    source = trained["source"][trained["source"].isin(trained["target"])].mode()[0]
    target = trained["target"][trained["source"] == source].iloc[0]

    rows = {}  # The pair is a training link, which the source lists if both ends read it.
    for end, node in [("target", target), ("source", source)]:
        for own, other in [("target", "source"), ("source", "target")]:
            reads = {"gcn": True, "sage": own == "target", "two_tower": own == end == "source"}
            if reads[model]:
                rows |= dict((f"{end}: " + trained[other][trained[own] == node]).items())
    neighbours = effects(run.explain((source, target)), "neighbour")
    assert sorted(neighbours.index) == sorted(rows.values())
    graph = {"features": nodes} if "features" in given else {}
    whole = score_of(run, source, target)
    for row in [min(rows), trained.index[joins(trained, source, target)][0]]:
        found = whole - score_of(run, source, target, edges=trained.drop(row), **graph)
        assert neighbours[rows[row]] == pytest.approx(found, abs=1e-5) != 0


@pytest.mark.parametrize(
    ("kind", "model", "keys"),
    [
        ("links", "relational", {"directed": True}),
        ("links", "two_tower", {"bipartite": True}),
        ("edges", "relational", {}),
    ],
)
def test_an_events_importance_is_what_a_pair_loses_without_its_row(tmp_path, kind, model, keys):
    log = event_log(keys.get("bipartite", False))[:400].drop_duplicates(["payer", "payee", "paid"])
    text = f"model: {{name: {model}}}, evaluate: {{fanouts: -1}}"
    if kind == "links":
        text += ", train: {metric: roc_auc}"
    run = hubwarp.load_run(fitted(tmp_path, events_source(kind, log, tmp_path, **keys), text))
    ordered = log.sort_values("paid")
    asked = ordered[ordered.duplicated(["payer", "payee"]) & (ordered["paid"] < day(60))][-1:]
    source, target, at = asked.iloc[0][["payer", "payee", "paid"]]

    def value(events):
        row = run.predict(pairs=asked, edges=events).iloc[0]
        if kind == "links":
            return row["score"]
        return np.log(row["probability_1"] / (row["probability_2"] + row["probability_3"]))

    if kind == "links":
        table = run.explain((source, target), at=at)
    else:  # An edge is asked as of its own time, whatever later time the caller gives.
        table = run.explain((source, target), at=f"{at}T12:00", label=1)
    assert table.attrs["subject"].endswith(f"as of {at}")
    past = log[log["paid"] < at]
    rows = {}
    for end, node in [("target", target), ("source", source)][model == "two_tower" :]:
        for own, other, way in [("payer", "payee", "to "), ("payee", "payer", "from ")]:
            events = past[past[own] == node]
            start = f"{end}: {way if keys.get('directed') else ''}"
            rows |= dict((start + events[other] + " at " + events["paid"]).items())
    neighbours = effects(table, "neighbour")
    assert sorted(neighbours.index) == sorted(rows.values())
    is_between = (past["payer"] == source) & (past["payee"] == target)
    for row in [min(rows), max(rows), past.index[is_between][0]]:
        found = value(log) - value(log.drop(row))
        assert neighbours[rows[row]] == pytest.approx(found, abs=1e-5) != 0


def test_an_edge_without_a_time_is_explained_as_predict_scores_it():
    trained = case("edges", "relational", timed=False, directed=True)
    edge = trained.known.drop_duplicates(["payer", "payee"], keep=False)[:1].drop(columns="paid")
    row = trained.run().predict(pairs=edge).iloc[0]
    table = trained.run().explain((row["source"], row["target"]))
    statement = f"is '{row['prediction']}' with a probability of {row['probability']:.3f}"
    assert table.attrs["subject"] == f"the edge from {row['source']} to {row['target']} {statement}"
    assert f"source: to {row['target']}" not in set(table["name"])
