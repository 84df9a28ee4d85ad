"""`hubwarp export`. The graphs are synthetic."""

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
from hubwarp.evaluation.export import export
from hubwarp.graph.store import GraphStore
from runs_support import tables, trained
from support import ROOT, edge_pairs, reordered_store, train
from tables_support import written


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
    for name in ("model.onnx", "model.pt2"):
        assert str(ROOT).encode() not in (out / name).read_bytes()
    program = torch.export.load(out / "model.pt2").module()
    found = program(**{name: torch.from_numpy(each) for name, each in inputs.items()})
    assert np.allclose(found.detach(), expected, atol=1e-4)


def prepared(record, tables, ids, sides):
    """`x`, by docs/predictions.md alone. `tables` has the features of each side, by id."""
    columns = []
    for entry in record["features"]:
        kind, table = entry["kind"], tables[entry.get("side", "source")]
        if kind in ("is_target", "is_added"):
            known = [
                node in [*tables.values()][side].index
                for node, side in zip(ids, sides, strict=True)
            ]
            columns.append(sides if kind == "is_target" else np.logical_not(known))
            continue
        cells = table[entry["name"]]
        values = {
            "number": lambda cell, _: cell,
            "dates": lambda cell, _: pd.Timestamp(cell).timestamp(),
            "vectors": lambda cell, entry: float(cell.split()[entry["element"]]),
            "categorical": lambda cell, entry: cell == entry["category"],
            "multi_hot": lambda cell, entry: entry["category"] in cell.split("|"),
            "missing": lambda cell, _: pd.isna(cell),
        }
        found = cells.apply(values[kind], args=(entry,)).astype(float).fillna(entry.get("fill", 0))
        found = (found - entry.get("mean", 0)) / entry.get("deviation", 1)
        columns.append(
            found.reindex(ids, fill_value=0) * (sides == (entry.get("side") == "target"))
        )
    x = np.column_stack(columns).astype(float)
    if record["normalize"] == "rows":
        own = [entry["kind"] not in ("is_target", "is_added") for entry in record["features"]]
        x[:, own] /= np.abs(x[:, own]).sum(axis=1, keepdims=True).clip(1e-30)
    return x


@pytest.mark.parametrize(("normalize", "atol"), [("standard", 1e-5), ("rows", 0)])
@pytest.mark.parametrize("bipartite", [False, True])
def test_an_export_says_how_to_prepare_every_column(make_job, tmp_path, normalize, atol, bipartite):
    nodes, edges, _, labels = tables()
    rng = np.random.default_rng(1)
    nodes = nodes[3:].assign(
        tags=rng.choice(["x|y", "y", "z|x"], 57),
        seen=[f"2024-03-01 12:00:{second:02}" for second in rng.integers(60, size=57)],
        place=[f"{a:.3f} {b:.3f}" for a, b in rng.random((57, 2))],
    )
    kinds = {"categorical": "town", "multi_hot": "tags", "dates": "seen", "vectors": "place"}
    given = {"edges": (edges, {"repeats": "max"}), "labels": labels}
    given["features"] = (nodes, {"missing": "mean", **kinds})
    given |= {"target_features": nodes[["id"]].assign(price=rng.random(57))} if bipartite else {}
    keys = {"normalize": normalize, "bipartite": bipartite, "unknown_nodes": "add"}
    train(job := make_job("", "cpu", reordered_store(tmp_path, **written(tmp_path, given), **keys)))
    export(job.out, tmp_path / "out", onnx=False)
    record, store = json.loads((tmp_path / "out/model.json").read_text()), GraphStore(job.store)
    by_side = {"source": nodes, "target": given.get("target_features", nodes)}
    by_side = {side: table.set_index("id") for side, table in by_side.items()}
    x = prepared(record, by_side, store.ids, store.sides if bipartite else np.zeros(60, int))
    assert np.allclose(x, store.features, rtol=1e-4, atol=atol) and record["repeats"] == "max"


@pytest.mark.parametrize("bipartite", [False, True])
def test_an_export_names_structural_features(make_job, tmp_path, bipartite):
    job, *_ = trained(make_job, tmp_path, "", features=False, bipartite=bipartite)
    export(job.out, tmp_path / "out", onnx=False)
    features = json.loads((tmp_path / "out/model.json").read_text())["features"]
    store, first = GraphStore(job.store), features[0]
    assert [each["kind"] for each in features] == ["structural"] * 6 + ["is_target"] * bipartite
    expected = (np.log1p(store.csr.in_degree()) - first["mean"]) / first["deviation"]
    assert first["name"] == "in_degree" and np.allclose(store.features[:, 0], expected, atol=1e-5)


def test_an_exported_program_needs_no_hubwarp(make_job, tmp_path):
    train(job := make_job(""))
    CliRunner().invoke(app, ["export", str(job.out), "--no-onnx", f"--out={tmp_path / 'out'}"])
    code = """if True:
        import sys, torch
        sys.modules["hubwarp"] = None
        model = torch.export.load("out/model.pt2").module()
        print(list(model(x=torch.ones(1, 16), edge_index=torch.zeros(2, 0).long()).shape))"""
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path) == b"[1, 4]\n"
