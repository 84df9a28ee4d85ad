"""`load_run`, and nodes that are attached to a run's graph. The graphs are synthetic."""

import logging
import pickle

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
from hubwarp.progress import log
from runs_support import NEW, trained
from support import edge_pairs, reordered_store, train
from tables_support import written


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
        ({"top": 4, **new}, "gives only `embeddings`"),
        ({"top": 2.5}, "ask for a whole number"),
        ({"nodes": [3], "pairs": top}, "leave `nodes` out"),
        ({"pairs": [(3, 9)]}, "pairs is a list; give a DataFrame"),
        ({}, "give one of `pairs` and `top`"),
        ({"nodes": [], "top": 4}, "`nodes` is empty"),
        ({"nodes": np.ones(60, bool), "top": 4}, "`nodes` is a mask"),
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
        ("sage", {"unknown_nodes": "add"}),
        ("sage", {"unknown_nodes": "add", "wide": True, "normalize": "rows"}),
        ("sage", {"unknown_nodes": "drop", "bipartite": True, "normalize": "rows"}),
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


@pytest.fixture
def shop(make_job, tmp_path):
    """A run on ids from 0, with columns that pandas reads otherwise than they are written."""
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame(
        {
            "id": range(60),
            "zip": rng.choice(["01", "02", "10"], 60),
            "land": rng.choice(["NA", "DE"], 60),
            "paid": rng.choice(["true", "false"], 60),
            "joined": [f"{day:02}/03/2024" for day in rng.integers(1, 29, 60)],
        }
    )
    edges = pd.DataFrame(rng.integers(60, size=(300, 2)), columns=["source", "target"])
    kinds = {"categorical": ["zip", "land", "paid"], "dates": "joined", "date_format": "%d/%m/%Y"}
    labels = pd.DataFrame({"id": range(60), "label": rng.integers(3, size=60)})
    source = written(tmp_path, {"edges": edges, "features": (nodes, kinds), "labels": labels})
    train(job := make_job("", "cpu", reordered_store(tmp_path, normalize="standard", **source)))
    return hubwarp.load_run(job.out), nodes, edges


def test_frames_as_pandas_makes_them_give_the_files_result(shop, warned):
    run, nodes, edges = shop
    for features in (
        nodes.astype({"zip": int}).assign(paid=nodes["paid"] == "true"),
        nodes.astype({"zip": float}).assign(paid=(nodes["paid"] == "true") * 1),
        nodes.assign(joined=pd.to_datetime(nodes["joined"], dayfirst=True)),
        nodes.assign(unused=pd.cut(nodes["id"], 3)),
        nodes.drop(columns="id").sort_values("zip"),
        nodes.drop(columns="id")[::-1],
    ):
        found = run.embeddings(edges=edges.set_index(["source", "target"]), features=features)
        assert np.allclose(found, run.embeddings(), atol=1e-5)
    assert not warned


def test_a_category_that_is_new_or_lost_is_warned_of(shop, tmp_path, warned):
    run, nodes, edges = shop
    run.predict(edges=edges, features=pd.read_csv(tmp_path / "features.csv"))
    run.predict(edges=edges, features=nodes.replace("01", "03"))
    lost, new = warned
    assert "'land' has empty cells, and lacks the category 'NA'" in lost
    assert "a category that no training node had, such as '03'" in new


@pytest.fixture
def warned(shop, monkeypatch):
    """The warnings after training."""
    handler = logging.Handler(logging.WARNING)
    handler.emit = lambda record: messages.append(record.getMessage())
    monkeypatch.setattr(log, "handlers", [handler])
    return (messages := [])


@pytest.mark.parametrize("model", ["gcn, preaggregate: true", "gat, embedding: 4"])
def test_the_model_takes_a_whole_graph(make_job, tmp_path, model):
    job, *_ = trained(make_job, tmp_path, f"model: {{name: {model}}}")
    run, store = hubwarp.load_run(job.out, device="cpu"), GraphStore(job.store)
    x, edge_index = torch.tensor(store.features), torch.tensor(edge_pairs(store.csr)).T
    with torch.no_grad():
        logits = run.model(x, edge_index, edge_weight=torch.tensor(store.csr.weights))
    expected = run.predict(store.ids).filter(like="probability_")
    assert np.allclose(logits.softmax(dim=1), expected, atol=1e-5)


def test_a_run_opens_under_a_tilde_pickles_and_reads_an_npz(make_job, tmp_path, monkeypatch):
    train(job := make_job(""))
    monkeypatch.setenv("HOME", str(job.out.parent))
    run, store = hubwarp.load_run(f"~/{job.out.name}"), GraphStore(job.store)
    expected = run.embeddings()
    assert np.allclose(pickle.loads(pickle.dumps(run)).embeddings(), expected)
    arrays = {"x": store.features, "edge_index": np.array(edge_pairs(store.csr)).T}
    path = hubwarp.save_dataset(tmp_path / "graph.npz", ids=store.ids, **arrays)
    assert np.allclose(run.embeddings(edges=path), expected, atol=1e-5)
    assert run.embeddings(torch.tensor(3)).index.tolist() == [3]
    with pytest.raises(HubwarpError, match="holds no finished run; name a run_dir"):
        hubwarp.load_run(tmp_path)
