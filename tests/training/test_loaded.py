"""`load_run`. The graphs are synthetic."""

import logging
import pickle

import numpy as np
import pandas as pd
import pytest
import torch

import hubwarp
from hubwarp.errors import HubwarpError
from hubwarp.prediction.predict import predict
from hubwarp.store.store import GraphStore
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
        ({"top": 2.5}, "ask for a whole number"),
        ({"nodes": [3], "pairs": top}, "leave `nodes` out"),
        ({"pairs": [(3, 9)]}, "pairs is a list; give a DataFrame"),
        ({}, "give one of `pairs` and `top`"),
        ({"nodes": [], "top": 4}, "`nodes` is empty"),
        ({"nodes": np.ones(60, bool), "top": 4}, "`nodes` is a mask"),
    ]:
        with pytest.raises(HubwarpError, match=message):
            run.predict(**question)


def test_an_id_in_another_spelling_gets_its_row(make_job, tmp_path):
    ids = ["=sum", "Ren\u00e9", "New York", "3", *(f"n{each}" for each in range(56))]
    rng = np.random.default_rng(0)
    edges = pd.DataFrame({"source": ids, "target": np.roll(ids, 1)})
    labels = pd.DataFrame({"id": ids, "label": rng.integers(2, size=60)})
    source = written(tmp_path, {"edges": edges, "labels": labels})
    train(job := make_job("", "cpu", reordered_store(tmp_path, **source)))
    run = hubwarp.load_run(job.out)
    respelt = ["'=sum", "Rene\u0301", "New\u00a0York", 3.0]
    assert run.predict(respelt)["node"].tolist() == ids[:4]
    assert run.embeddings(respelt).index.tolist() == ids[:4]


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
    with pytest.raises(HubwarpError, match="the graph has no node 'n99'"):
        run.predict(["n99"], edges=edges[is_new], features=nodes[-NEW:], attach=True)
    with pytest.raises(HubwarpError, match="give its features"):
        run.predict(edges=edges[is_new], attach=True)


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


def test_frames_as_pandas_makes_them_give_the_files_result(shop, logged):
    run, nodes, edges = shop
    for features in (
        nodes.astype({"zip": int}).assign(paid=nodes["paid"] == "true"),
        nodes.astype({"zip": float}).assign(paid=(nodes["paid"] == "true") * 1),
        nodes.assign(zip=nodes["zip"].where(nodes["id"] < 30, nodes["zip"].str.lstrip("0"))),
        nodes.assign(joined=pd.to_datetime(nodes["joined"], dayfirst=True)),
        nodes.assign(unused=pd.cut(nodes["id"], 3)),
        nodes.drop(columns="id").sort_values("zip"),
        nodes.drop(columns="id")[::-1],
    ):
        found = run.embeddings(edges=edges.set_index(["source", "target"]), features=features)
        assert np.allclose(found, run.embeddings(), atol=1e-5)
    assert not warnings_in(logged)


def test_a_category_that_is_new_or_lost_is_warned_of(shop, tmp_path, logged):
    run, nodes, edges = shop
    run.predict(edges=edges, features=pd.read_csv(tmp_path / "features.csv"))
    run.predict(edges=edges, features=nodes.replace("01", "03"))
    lost, new = warnings_in(logged)
    assert "'land' has empty cells, and lacks the category 'NA'" in lost
    assert "a category that no training node had, such as '03'" in new


def warnings_in(logged):
    return [each.getMessage() for each in logged.records if each.levelno >= logging.WARNING]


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
