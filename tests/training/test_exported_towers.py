"""`hubwarp export` of two_tower, on a synthetic log of events."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import hubwarp
from event_runs import case, event_log, fitted, source_of
from hubwarp.errors import HubwarpError
from hubwarp.prediction.export import export
from tables_support import written


def inputs_of(log, sources, folder):
    """Prepares the program's inputs as docs/predictions.md says, with no help from hubwarp."""
    record = json.loads((folder / "model.json").read_text())
    row_of = {name: row for row, name in enumerate(pd.read_csv(folder / "targets.csv")["target"])}
    latest_first = log.sort_values("paid", kind="stable")[::-1]
    links = [latest_first[latest_first["payer"] == each] for each in sources]
    most = record["most_links"] if record["most_links"] > 0 else max(map(len, links))
    shape = (len(sources), most)
    inputs = {
        "targets": torch.full(shape, -1),
        "recency": torch.arange(float(most)).expand(shape).contiguous(),
        "age": torch.zeros(shape),
        "relation": torch.ones(shape),
        "link_features": torch.zeros(*shape, len(record["link_features"])),
        "degree": torch.tensor([float(len(each)) for each in links]),
    }
    for row, own in enumerate(each[:most] for each in links):
        inputs["targets"][row, : len(own)] = torch.tensor(own["payee"].map(row_of).values)
        ages = pd.Timestamp(log["paid"].max()) - pd.to_datetime(own["paid"])
        inputs["age"][row, : len(own)] = torch.tensor(ages.dt.total_seconds().values)
        for at, feature in enumerate(record["link_features"]):
            cells = own[feature["name"]]
            if feature["kind"] == "number":
                values = (cells - feature["mean"]) / feature["deviation"]
            else:
                values = cells == feature["category"]
            inputs["link_features"][row, : len(own), at] = torch.tensor(values.values)
    return {name: inputs[name] for name in record["inputs"]}


def assert_reproduces(top, log, vectors, folder):
    scores = vectors @ np.load(folder / "targets.npy").T
    ids = pd.read_csv(folder / "targets.csv")["target"]
    for own, (source, expected) in zip(scores, top.groupby("source"), strict=True):
        known = log.loc[log["payer"] == source, "payee"]
        best = pd.Series(own, ids).drop(known).nlargest(len(expected))
        assert list(best.index) == list(expected["target"])
        assert np.allclose(best, expected["score"], atol=1e-5)


@pytest.mark.parametrize("onnx", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_program_reproduces_the_recommendations(tmp_path, onnx):
    log = event_log(bipartite=True)
    source = source_of("links", log, tmp_path, bipartite=True, features=True)
    items = pd.DataFrame({"id": sorted(set(log["payee"]))})
    source |= written(tmp_path, {"target_features": items.assign(price=items.index % 7)})
    text = "model: {name: two_tower, counts: true}, sampler: {fanouts: 9}"
    run_dir = fitted(tmp_path, source, f"{text}, train: {{metric: roc_auc}}")
    export(run_dir, out := tmp_path / "out", onnx=onnx)
    program = torch.export.load(out / "model.pt2").module()
    if onnx:
        import onnxruntime

        session = onnxruntime.InferenceSession(out / "model.onnx")
    for sources in (["n01"], sorted(set(log["payer"]))):
        inputs = inputs_of(log, sources, out)
        vectors = program(**inputs).detach().numpy()
        if onnx:
            (vectors,) = session.run(None, {name: each.numpy() for name, each in inputs.items()})
        assert_reproduces(hubwarp.load_run(run_dir).predict(sources, top=5), log, vectors, out)


@pytest.mark.slow
def test_a_static_graphs_program_takes_the_targets_alone(tmp_path):
    log = event_log(bipartite=True).drop_duplicates(["payer", "payee"])
    source = {"task": "links", "bipartite": True}
    source |= written(tmp_path, {"edges": log[["payer", "payee"]]})
    run_dir = fitted(tmp_path, source, "model: {name: two_tower}, train: {metric: roc_auc}")
    export(run_dir, out := tmp_path / "out", onnx=False)
    new = log[:12].assign(payer=["ann", "bob", "bob"] * 4).drop_duplicates(["payer", "payee"])
    top = hubwarp.load_run(run_dir).predict(edges=new[["payer", "payee"]], attach=True, top=5)
    program = torch.export.load(out / "model.pt2").module()
    vectors = program(targets=inputs_of(new, ["ann", "bob"], out)["targets"])
    assert_reproduces(top, new, vectors.detach().numpy(), out)


def test_other_models_of_events_are_refused_by_name(tmp_path):
    given = case("nodes", "relational", "auto", directed=True)
    with pytest.raises(HubwarpError, match=r"relational was trained on events.*load_run"):
        export(given.folder, tmp_path / "out", onnx=False)
    assert not (tmp_path / "out").exists()
