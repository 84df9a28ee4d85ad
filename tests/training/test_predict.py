import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.prediction.evaluate import evaluate
from hubwarp.progress import log
from support import reordered_store, train
from tables_support import shop

NAMES = ["007", "NA", "=1+1", "é, x", *(f"n{number}" for number in range(76))]


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(log, "handlers", [])

    def call(*arguments):
        CliRunner().invoke(app, ["predict", *map(str, arguments)], catch_exceptions=False)
        return read("predictions.csv")

    return call


def read(path):
    return pd.read_csv(path, dtype={"node": str}, keep_default_na=False).set_index("node")


@pytest.fixture
def job(make_job, device, tmp_path):
    rng = np.random.default_rng(0)
    nodes = pd.DataFrame(
        {"id": NAMES, "size": rng.normal(50, 9, 80), "town": rng.choice([*"abc"], 80)}
    )
    nodes.to_csv(tmp_path / "nodes.csv", index=False)
    labels = {"id": NAMES[:60], "kind": np.where(nodes["size"][:60] > 50, "-big", "small")}
    pd.DataFrame(labels).to_csv(tmp_path / "labels.csv", index=False)
    edges = np.vstack([rng.choice(NAMES[:40], (90, 2)), rng.choice(NAMES[40:-3], (90, 2))])
    pd.DataFrame(edges, columns=["source", "target"]).to_csv(tmp_path / "edges.csv", index=False)
    files = {"edges": "edges.csv", "labels": "labels.csv", "path": str(tmp_path)}
    files["features"] = {"path": "nodes.csv", "categorical": ["town"]}
    store = reordered_store(tmp_path, format="tables", normalize="standard", **files)
    train(job := make_job("model: {name: sage}, train: {epochs: 20}", device, store))
    evaluate(store, job.out)
    return job


def test_the_runs_own_graph_gets_its_predictions_with_every_probability(job, command):
    table, stored = command(job.out, "--embeddings", "e.npy"), read(job.out / "predictions.csv")
    pd.testing.assert_frame_equal(table[stored.columns], stored, rtol=1e-4)
    assert set(table.index) == {*NAMES, "'=1+1"} - {"=1+1"}
    assert set(table["prediction"]) == {"'-big", "small"}
    chances = table[["probability_-big", "probability_small"]]
    assert np.allclose(chances.sum(axis=1), 1)
    assert chances.max(axis=1).equals(table["probability"])

    command(job.out, "--embeddings", "e.csv")
    hidden = np.load("e.npy")
    assert np.allclose(read("e.csv").loc[table.index], hidden)
    # A node without edges gets its logits from its own embedding alone.
    lone = ~table.index.isin(pd.read_csv("edges.csv", keep_default_na=False).to_numpy().ravel())
    lone &= table.index != "'=1+1"
    state = torch.load(job.out / "model.pt")
    logits = (
        torch.tensor(hidden[lone]) @ state["convs.1.lin_r.weight"].T + state["convs.1.lin_l.bias"]
    )
    assert lone.any()
    assert np.allclose(logits.softmax(dim=1), chances[lone], atol=1e-5)


def test_a_new_graph_is_prepared_as_the_training_graph_was(job, command):
    whole = command(job.out)
    shutil.rmtree(job.store)
    # Half of the graph, which no edge joins to the rest, in another order of rows and columns.
    nodes, edges = (
        pd.read_csv(f"{n}.csv", dtype=str, keep_default_na=False) for n in ("nodes", "edges")
    )
    nodes[:40][::-1][["town", "id", "size"]].to_csv("new nodes.tsv", sep="\t", index=False)
    edges[:90].to_csv("new edges.csv", index=False)
    half = command(job.out, "--edges", "new edges.csv", "--features", "new nodes.tsv")
    assert len(half) == 40
    assert set(half["split"]) == {"none"}
    expected = whole.loc[half.index].drop(columns="split").assign(label="")
    pd.testing.assert_frame_equal(half.drop(columns="split"), expected, rtol=1e-4)
    entry = "{format: tables, edges: new edges.csv, features: new nodes.tsv}"
    assert command(job.out, "--dataset", entry).equals(half)

    nodes[["id", "town"]].to_csv("narrow.csv", index=False)
    for arguments, message in [
        (("--edges", "edges.csv", "--features", "narrow.csv"), "size"),
        (("--edges", "labels.csv", "--features", "nodes.csv"), "such a key: .* --dataset"),
        (("--edges", "edges.csv"), "trained on features, and none are given"),
        (("--features", "nodes.csv"), "give a new graph as --edges"),
        (("--edges", "edges.csv", "--out", "edges.csv"), "is an input"),
        (("--out", job.out / "predictions.csv"), "already has a use"),
        (("--embeddings", "e.txt"), r"name a \.csv or \.npy or \.parquet file"),
        (("--device", "gpu"), "'gpu' is not valid"),
        ((), "is gone; name its folder with --store"),
    ]:
        with pytest.raises(HubwarpError, match=message):
            command(job.out, *arguments)
    assert not list(job.store.parent.glob(".hubwarp-*"))


def test_a_run_without_the_newer_records_finds_its_store_in_the_workflow(job, command, tmp_path):
    expected, record = command(job.out), json.loads((job.out / "run.json").read_text())
    del record["store_dir"], record["results"]["thresholds"], record["settings"]["model"]["options"]
    (job.out / "run.json").write_text(json.dumps(record))
    (job.out / "store.json").unlink()
    run = shutil.move(job.out, tmp_path / "results/_runs/a")
    shutil.move(job.store, tmp_path / "results/_stages/reorder/b")
    assert command(run).equals(expected)
    anew = command(run, "--edges", "edges.csv", "--features", "nodes.csv")
    assert anew["prediction"].equals(expected["prediction"])


def test_a_bipartite_graphs_outputs_keep_the_ids_and_say_the_side(make_job, command, tmp_path):
    for name, table in zip(("orders", "users", "items"), shop(), strict=True):
        table.to_csv(tmp_path / f"{name}.csv", index=False)
    files = {"edges": "orders.csv", "features": "users.csv", "path": str(tmp_path)}
    files["target_features"] = {"path": "items.csv", "categorical": "shelf"}
    files["labels"] = {"path": "users.csv", "column": "left"}
    store = reordered_store(tmp_path, format="tables", bipartite=True, **files)
    train(job := make_job("model: {name: sage}", store=store))
    evaluate(store, job.out)
    stored = read(job.out / "predictions.csv")
    assert stored.index.tolist() == [str(n) for n in (*range(24), *range(9))]
    assert stored["side"].tolist() == ["source"] * 24 + ["target"] * 9
    flags = "--edges orders.csv --features users.csv --target-features items.csv --embeddings e.csv"
    columns, new = ["side", "prediction", "probability"], command(job.out, *flags.split())
    pd.testing.assert_frame_equal(new[columns], stored[columns], rtol=1e-4)
    assert read("e.csv")["side"].equals(stored["side"])
