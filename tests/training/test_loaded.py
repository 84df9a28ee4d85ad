"""`load_run`, and nodes that are attached to a run's graph. The graphs are synthetic."""

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import hubwarp
from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.evaluation.predict import predict
from hubwarp.graph.store import GraphStore
from runs_support import NEW, trained


def test_a_loaded_run_gives_the_commands_tables(make_job, device, tmp_path):
    job, nodes, edges, is_new = trained(make_job, tmp_path, "model: {name: sage}", device=device)
    predict(job.out, tmp_path / "p.csv", embeddings=tmp_path / "e.csv", device=device)
    state, run = torch.get_rng_state(), hubwarp.load_run(str(job.out), device=device)
    table, hidden = (
        pd.read_csv(tmp_path / "p.csv", dtype={"prediction": str, "label": str}),
        run.embeddings(),
    )
    pd.testing.assert_frame_equal(run.predict(), table, check_dtype=False, atol=1e-5)
    assert np.allclose(hidden, pd.read_csv(tmp_path / "e.csv", index_col="node"), atol=1e-5)
    assert torch.equal(state, torch.get_rng_state()) and not run.model.training
    assert run.model.state_dict().keys() == torch.load(job.out / "model.pt").keys()

    asked = ["n31", "n02", "n31"]
    expected = table.set_index("node").loc[asked].reset_index()
    pd.testing.assert_frame_equal(run.predict(asked), expected, check_dtype=False, atol=1e-5)
    assert np.allclose(run.embeddings(asked), hidden.loc[asked], atol=1e-5)
    again = run.predict(edges=edges[~is_new], features=nodes[:-NEW].set_index("id"))
    assert np.allclose(again["probability"], table["probability"], atol=1e-5)
    with pytest.raises(HubwarpError, match="the graph has no node 'n99'"):
        run.predict(["n01", "n99"])


def test_a_loaded_run_of_links_scores_a_frame_and_recommends_to_some(make_job, tmp_path):
    text = "model: {name: gcn}"
    job, nodes, edges, is_new = trained(make_job, tmp_path, text, task="links", bipartite=True)
    run = hubwarp.load_run(job.out)
    top = run.predict(np.array([9, 3]), top=4)
    everyones = run.predict(top=4)
    pd.testing.assert_frame_equal(top, everyones.set_index("source").loc[[9, 3]].reset_index())
    assert np.allclose(
        run.predict(pairs=top[["source", "target"]])["score"], top["score"], atol=1e-5
    )
    assert run.embeddings(3).index.tolist() == [(3, "source"), (3, "target")]
    new = {"edges": edges[is_new], "features": nodes[-NEW:], "attach": True}
    assert run.embeddings(**new).shape == (NEW, 16)
    assert run.embeddings(177, **new).index.tolist() == [(177, "source")]
    for question, message in [
        ({"top": 4, **new}, "gives only --embeddings"),
        ({"top": 2.5}, "ask for a whole number"),
        ({"nodes": [3], "pairs": top}, "leave `nodes` out"),
        ({"pairs": [(3, 9)]}, "pairs is a list; give a DataFrame"),
    ]:
        with pytest.raises(HubwarpError, match=message):
            run.predict(**question)


def test_frames_of_any_index_give_the_plain_ones_result(make_job, tmp_path, monkeypatch):
    job, nodes, edges, is_new = trained(make_job, tmp_path, "model: {name: gcn}")
    monkeypatch.chdir(job.out.parent)
    run = hubwarp.load_run(job.out.name)
    monkeypatch.chdir("/")
    summed = edges.groupby(["source", "target"]).sum()
    sparse = nodes.astype({"size": pd.SparseDtype(float)}).set_index("id", drop=False)
    plain = run.predict(edges=summed.reset_index(), features=nodes)
    pd.testing.assert_frame_equal(run.predict(edges=summed, features=sparse), plain)
    assert len(run.predict(["n01"])) == 1
    with pytest.raises(HubwarpError, match="the new nodes have no node 'n01'"):
        run.predict(["n01"], edges=edges[is_new], features=nodes[-NEW:], attach=True)
    with pytest.raises(HubwarpError, match="give its features"):
        run.predict(edges=edges[is_new], attach=True)


@pytest.mark.parametrize(
    ("model", "keys"),
    [
        ("gcn, layers: 3", {}),
        ("gcn, preaggregate: true", {"directed": True, "task": "regression"}),
        ("sage, norm: batch, jumping: cat", {"bipartite": True, "unknown_nodes": "add"}),
        ("gin", {"wide": True, "normalize": "none"}),
        ("gat", {"features": False, "directed": True}),
        ("gcn", {"features": False, "bipartite": True}),
        ("mlp", {}),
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


@pytest.mark.parametrize("attach", [False, True])
def test_errors_name_the_frame_and_no_temporary_file(make_job, tmp_path, attach):
    job, nodes, edges, is_new = trained(make_job, tmp_path, "model: {name: gcn}")
    run, given = hubwarp.load_run(job.out), {"edges": edges[is_new], "features": nodes[-NEW:]}
    for wrong, message in [
        ({"features": nodes.drop(columns="size")}, "^the features DataFrame has no column 'size'"),
        (
            {"edges": edges[is_new].assign(weight=-1)},
            "^the edges DataFrame, row 1: the weight -1 .*\nload_run takes no such key",
        ),
    ]:
        with pytest.raises(HubwarpError, match=message):
            run.predict(**given | wrong, attach=attach)


def test_the_command_attaches_on_samples_and_names_what_is_wrong(make_job, tmp_path, monkeypatch):
    text = "model: {name: sage}, evaluate: {fanouts: 3}"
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
        ((edges, nodes[-NEW:]), "line 4: both ends are in the graph already"),
        ((edges[is_new], nodes), "the graph has the node 'n00' already"),
        ((edges[is_new], nodes[-1:]), "the graph has no node 'n5.'; give its features"),
        ((edges[is_new].drop(columns="weight"), nodes[-NEW:]), "add a column named weight"),
    ]:
        with pytest.raises(HubwarpError, match=message):
            attach(*given)
