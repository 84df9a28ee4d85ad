"""Nodes that are attached to a run's graph. The graphs are synthetic."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import hubwarp
from event_runs import fitted
from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.store.store import GraphStore
from runs_support import NEW, tables, trained
from support import reordered_store, train
from tables_support import written


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ("gcn, layers: 3", {}),
        ("gcn, preaggregate: true", {"directed": True, "task": "regression"}),
        ("sage, norm: batch, jumping: cat", {"bipartite": True, "unknown_nodes": "add"}),
        ("sage", {"unknown_nodes": "add"}),
        ("sage", {"unknown_nodes": "add", "wide": True, "normalize": "rows"}),
        ("sage", {"unknown_nodes": "drop", "bipartite": True, "normalize": "rows"}),
        ("gin", {"wide": True, "normalize": "none"}),
        ("gat", {"features": False, "directed": True}),
        ("gcn", {"features": False, "bipartite": True}),
        ("mlp", {}),
        ("sage, counts: true", {"directed": True}),
    ],
)
def test_attached_nodes_get_the_result_of_the_merged_graph(make_job, tmp_path, model, keys):
    job, nodes, edges, is_new = trained(make_job, tmp_path, f"model: {{name: {model}}}", **keys)
    run, new, whole = hubwarp.load_run(job.out), {"edges": edges[is_new]}, {"edges": edges}
    if keys.get("features", True):
        new["features"], whole["features"] = nodes[-NEW:], nodes
        whole |= {"target_features": nodes} if "bipartite" in keys else {}
    found = run.embeddings(attach=True, **new)
    assert len(found) >= NEW and (GraphStore(job.store).meta.nonzeros is None) != ("wide" in keys)
    assert np.allclose(found, run.embeddings(**whole).loc[found.index], atol=1e-4)
    found = run.predict(attach=True, **new)
    expected = run.predict(**whole).merge(found.filter(["node", "side"]))
    pd.testing.assert_frame_equal(found, expected, atol=1e-4)


@pytest.mark.parametrize("unknown_nodes", [None, "add", "drop"])
@pytest.mark.parametrize(
    "roles", [["features"], ["target_features"], ["features", "target_features"]]
)
def test_so_do_those_of_either_side_with_features_or_without(
    make_job, tmp_path, roles, unknown_nodes
):
    nodes, edges, _, labels = tables()
    is_old = edges[["source", "target"]].isin(set(nodes["id"][:50])).all(axis=1)
    described, spec = (
        nodes.drop([2, 57] if unknown_nodes else []),
        {"missing": "mean", "categorical": "town"},
    )
    given = {"edges": (edges[is_old], {"repeats": "sum"}), "labels": labels[3:50]}
    given |= dict.fromkeys(roles, (described.loc[:49], spec))
    keys = {"bipartite": True, "unknown_nodes": unknown_nodes, "normalize": "standard"}
    train(job := make_job("", "cpu", reordered_store(tmp_path, **written(tmp_path, given), **keys)))
    run = hubwarp.load_run(job.out)
    found = run.embeddings(
        edges=edges[~is_old], attach=True, **dict.fromkeys(roles, described.loc[50:])
    )
    merged = run.embeddings(edges=edges, **dict.fromkeys(roles, described))
    assert len(found) >= 18 and np.allclose(found, merged.loc[found.index], atol=1e-4)


@pytest.mark.parametrize("bipartite", [False, True])
def test_new_nodes_need_no_edges(make_job, tmp_path, bipartite):
    job, nodes, edges, is_new = trained(
        make_job, tmp_path, "model: {name: gcn}", bipartite=bipartite
    )
    run, targets = hubwarp.load_run(job.out), {"target_features": nodes} if bipartite else {}
    whole = run.predict(edges=edges[~is_new], features=nodes, **targets)
    (tmp_path / "none.csv").write_text("source,target\n")
    for none in (edges[:0], pd.DataFrame([]), tmp_path / "none.csv"):
        found = run.predict(edges=none, features=nodes[-NEW:], attach=True)
        assert len(found) == NEW
        pd.testing.assert_frame_equal(found, whole.merge(found.filter(["node", "side"])), atol=1e-4)


def test_the_command_attaches_on_samples_and_names_what_is_wrong(make_job, tmp_path, monkeypatch):
    text = "model: {name: gcn}, evaluate: {fanouts: 3}"
    job, nodes, edges, is_new = trained(make_job, tmp_path, text)
    monkeypatch.chdir(tmp_path)

    def attach(edges, nodes):
        edges.to_csv("e.csv", index=False)
        nodes.to_csv("x.csv", index=False)
        arguments = ["predict", str(job.out), "--attach", "--edges=e.csv", "--features=x.csv"]
        CliRunner().invoke(app, arguments, catch_exceptions=False)
        return pd.read_csv("predictions.csv")

    table = attach(edges[is_new], nodes[-NEW:])
    assert table["node"].tolist() == nodes["id"][-NEW:].tolist()
    assert table.equals(attach(edges[is_new][::-1], nodes[-NEW:][::-1]))
    for given, message in [
        ((edges[is_new], nodes), "the graph has the node 'n00' already"),
        ((edges[is_new], nodes[-1:]), "the graph has no node 'n5.'; give its features"),
        ((edges[is_new].drop(columns="weight"), nodes[-NEW:]), "add a column named weight"),
    ]:
        with pytest.raises(HubwarpError, match=message):
            attach(*given)


def test_a_sampled_score_does_not_depend_on_the_rest_of_the_call(make_job, tmp_path):
    text = "model: {name: gin}, evaluate: {fanouts: 2}"
    job, nodes, edges, is_new = trained(make_job, tmp_path, text)
    run, new = hubwarp.load_run(job.out), {"edges": edges[is_new], "features": nodes[-NEW:]}
    others = {
        "edges": pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"], "weight": 1}),
        "features": nodes[:3].assign(id=[*"abc"]),
    }
    more = {role: pd.concat([others[role], table]) for role, table in new.items()}
    alone = run.embeddings(attach=True, **new)
    assert np.allclose(run.embeddings(alone.index, attach=True, **more), alone, atol=1e-5)


def test_a_new_id_stays_text_in_a_graph_of_text(make_job, tmp_path):
    job, nodes, *_ = trained(make_job, tmp_path, "")
    edges = pd.DataFrame({"source": ["12"], "target": ["n01"], "weight": 1})
    new = {"edges": edges, "features": nodes[:1].assign(id="12"), "attach": True}
    assert hubwarp.load_run(job.out).predict(["12"], **new)["node"].tolist() == ["12"]


def test_a_model_that_reads_no_weights_asks_for_none(make_job, tmp_path):
    job, nodes, edges, is_new = trained(make_job, tmp_path, "model: {name: sage}")
    run, plain = hubwarp.load_run(job.out), edges.drop(columns="weight")
    whole = run.embeddings(edges=edges, features=nodes)
    assert np.allclose(run.embeddings(edges=plain, features=nodes), whole)
    found = run.embeddings(edges=plain[is_new], features=nodes[-NEW:], attach=True)
    assert np.allclose(found, whole[-NEW:], atol=1e-5)


@pytest.mark.parametrize(
    ("repeats", "keys"),
    [("sum", {}), ("max", {"directed": True}), ("count", {"bipartite": True}), ("mean", {})],
)
def test_edges_between_known_nodes_merge_with_the_graphs_own(tmp_path, repeats, keys):
    _, edges, _, labels = tables()
    spec = {"repeats": repeats} | ({"weight": False} if repeats == "count" else {})
    given = written(tmp_path, {"edges": (edges[:380], spec), "labels": labels[:40]})
    source = {"task": "classification", **given, **keys}
    run = hubwarp.load_run(fitted(tmp_path, source, "model: {name: gcn}"))
    new = pd.concat([edges[380:], edges[:9].assign(weight=0.5)]).query("source != target")
    if repeats == "mean":
        with pytest.raises(HubwarpError, match="in the graph already, with another weight"):
            run.predict(edges=new, attach=True)
        return
    found = run.embeddings(edges=new, attach=True)
    merged = run.embeddings(edges=pd.concat([edges[:380], new]))
    assert set(found.index.get_level_values("node")) == {*new["source"], *new["target"]}
    assert np.allclose(found, merged.loc[found.index], atol=1e-4)
    known = run.predict(["n01"], edges=new, attach=True)[["node", "split", "label"]]
    assert known.equals(run.predict(["n01"])[list(known)])


@pytest.mark.parametrize("model", ["two_tower", "sage", "lightgcn"])
def test_a_new_user_gets_recommendations_on_a_static_graph(tmp_path, model):
    edges = tables(text=False)[1].drop(columns="weight").drop_duplicates()
    parts = {"edges": edges[:300], "valid": edges[300:330], "test": edges[330:360]}
    source = written(tmp_path, parts)
    source["links"] = {split: source.pop(split) for split in ("valid", "test")}
    source |= {"task": "links", "bipartite": True}
    text = f"model: {{name: {model}}}, train: {{metric: roc_auc}}"
    run = hubwarp.load_run(fitted(tmp_path, source, text))
    new = pd.DataFrame({"source": ["ann"] * 3 + ["bob"] * 2, "target": [0, 3, 6, 9, 12]})
    if model == "lightgcn":
        with pytest.raises(HubwarpError, match="cannot score others, such as 'ann'"):
            run.predict(edges=new, attach=True, top=5)
        assert (
            6
            not in run.predict(edges=new[2:3].assign(source=0), attach=True, top=99)[
                "target"
            ].values
        )
        return
    found = run.predict(edges=new, attach=True, top=5)
    merged = pd.concat([parts["edges"].astype({"source": str}), new])
    expected = run.predict(["ann", "bob"], edges=merged, top=5)
    pd.testing.assert_frame_equal(found, expected, atol=1e-5)
    assert not np.allclose(found["score"][:5], found["score"][5:])
    scored = run.predict(edges=new, attach=True, pairs=found[["source", "target"]])
    assert np.allclose(scored["score"], found["score"], atol=1e-5)
