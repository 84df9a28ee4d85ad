"""A trained model's ways out: `load_run`, attached nodes, and export. The graphs are synthetic."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

import hubwarp
from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.evaluation.export import export
from hubwarp.evaluation.predict import predict
from hubwarp.graph.store import GraphStore
from support import ROOT, edge_pairs, reordered_store, train
from tables_support import written

NEW = 6


def tables(bipartite=False, text=True, wide=False):
    """Of 60 nodes, or 60 on each side. The last few sources, and their edges, are the new ones."""
    rng = np.random.default_rng(0)
    ids = np.array([f"n{n:02}" for n in range(60)]) if text else np.arange(60) * 3
    nodes = pd.DataFrame(
        {"id": ids, "size": rng.normal(50, 9, 60), "town": rng.choice([*"abc"], 60)}
    )
    nodes.loc[::7, "size"] = np.nan
    if wide:
        nodes["town"] = ["|".join(map(str, rng.choice(9000, 19))) for _ in ids]
    ends = rng.integers(60, size=(400, 2))
    edges = pd.DataFrame(ids[ends], columns=["source", "target"]).assign(weight=rng.random(400))
    is_new = (ends[:, : 2 - bipartite] >= 60 - NEW).any(axis=1)
    labels = pd.DataFrame({"id": ids, "label": rng.integers(3, size=60)})[:-NEW]
    return nodes, edges, is_new, labels


def trained(make_job, folder, text, *, features=True, device="cpu", task="classification", **keys):
    shape = {name: keys.pop(name) for name in ("wide",) if name in keys}
    nodes, edges, is_new, labels = tables(keys.get("bipartite", False), task != "links", **shape)
    given = {"edges": (edges[~is_new], {"repeats": "sum"}), "labels": labels}
    if features:
        spec = {"multi_hot" if shape else "categorical": "town", "missing": "mean"}
        given["features"] = (nodes[:-NEW], spec)
        given |= {"target_features": (nodes, spec)} if keys.get("bipartite") else {}
    if task == "regression":
        given["labels"] = (labels, {"transform": "log"})
    keys = {"normalize": "standard"} | keys
    store = reordered_store(folder, task=task, **written(folder, given) | keys)
    train(job := make_job(f"task: {task}, {text}", device, store))
    return job, nodes, edges, is_new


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


@pytest.mark.parametrize(
    ("model", "task"),
    [
        ("gcn, norm: batch, residual: linear, jumping: cat, preaggregate: true", "classification"),
        ("transformer, norm: batch", "classification"),
        ("gat, norm: layer, residual: identity, encoder: true, activation: gelu", "regression"),
        ("sage, aggr: max, decoder: mlp", "links"),
        ("gin, activation: leaky_relu", "classification"),
        (f"'{ROOT}/examples/own_model.py:Normed'", "classification"),
    ],
)
def test_an_exported_model_predicts_the_same_in_onnxruntime(make_job, tmp_path, model, task):
    runtime = pytest.importorskip("onnxruntime")
    job, *_ = trained(make_job, tmp_path, f"model: {{name: {model}}}", task=task)
    export(job.out, out := tmp_path / "out")
    store, run = GraphStore(job.store), hubwarp.load_run(job.out)
    edge_index = np.array(edge_pairs(store.csr)).T
    arrays = {"x": np.array(store.features), "edge_index": edge_index}
    arrays |= {"edge_weight": np.array(store.csr.weights), "pairs": edge_index[:, ::9]}
    record = json.loads((out / "model.json").read_text())
    inputs = {name: arrays[name] for name in record["inputs"]}
    if task == "links":
        pairs = pd.DataFrame(store.ids[arrays["pairs"].T], columns=["source", "target"])
        expected = run.predict(pairs=pairs)["score"]
    else:
        expected = run.predict(store.ids).filter(like="probability_" if task[0] == "c" else "pred")
    (found,) = runtime.InferenceSession(out / "model.onnx").run([record["output"]], inputs)
    assert found.shape == expected.shape and np.allclose(found, expected, atol=1e-4)
    program = torch.export.load(out / "model.pt2").module()
    found = program(**{name: torch.from_numpy(each) for name, each in inputs.items()})
    assert np.allclose(found.detach(), expected, atol=1e-4)
    assert record["graph"]["categories"] == {"town": [*"abc"]}


def test_an_exported_program_needs_no_hubwarp(make_job, tmp_path):
    train(job := make_job(""))
    CliRunner().invoke(app, ["export", str(job.out), "--no-onnx", f"--out={tmp_path / 'out'}"])
    code = """if True:
        import sys, torch
        sys.modules["hubwarp"] = None
        model = torch.export.load("out/model.pt2").module()
        print(list(model(x=torch.ones(1, 16), edge_index=torch.zeros(2, 0).long()).shape))"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"[1, 4]\n"
