"""With all neighbours at the other hops, a preaggregated model is the ordinary one."""

import shutil

import numpy as np
import pandas as pd
import pytest

from hubwarp.cache import preaggregate
from hubwarp.cache.preaggregate import preaggregated
from hubwarp.cache.storage import stored_features
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.prediction.evaluate import evaluate
from hubwarp.prediction.predict import predict
from hubwarp.store.store import GraphStore
from stepping import fit
from support import relative_error, train
from training.test_sparse import dense, sparse  # noqa: F401

MODELS = [
    "gcn",
    "gcn, residual: linear, norm: batch",
    "sage, residual: linear, norm: layer, head: true",
    "sage, aggr: sum, hidden: 256, residual: identity",
    "gin, residual: linear, jumping: cat",
]


@pytest.fixture(params=["dense", "sparse"])
def store(request):
    return request.getfixturevalue(request.param)


@pytest.mark.parametrize("kind", ["mean", "sum", "gcn"])
def test_the_sums_are_those_of_float64(store, kind, monkeypatch):
    monkeypatch.setattr("hubwarp.store.arrays.BLOCK_BYTES", 100_000)
    graph = GraphStore(store)
    x, weighted = np.asarray(graph.features, np.float64), graph.csr.adjacency().toarray()
    edges, looped = (weighted > 0).astype(float), weighted + np.eye(500)
    scale = looped.sum(axis=1) ** -0.5
    matrix = {
        "sum": edges,
        "mean": edges / edges.sum(axis=1, keepdims=True).clip(min=1),
        "gcn": scale[:, None] * looped * scale,
    }[kind]
    rows = np.asarray(preaggregated(graph, kind).rows)
    assert np.allclose(rows[:, :512], np.hstack([matrix @ x, x]), atol=1e-5)

    monkeypatch.setattr(preaggregate, "_write", None)
    assert np.array_equal(np.asarray(preaggregated(GraphStore(store), kind).rows), rows)


def test_sums_that_are_computed_again_are_narrowed_again(tmp_path, dense, monkeypatch):  # noqa: F811
    graph = GraphStore(
        shutil.copytree(dense, tmp_path / "store", ignore=shutil.ignore_patterns("sums-*"))
    )
    rows = preaggregate._dense_rows
    with monkeypatch.context() as earlier_version:
        earlier_version.setattr(
            preaggregate, "_dense_rows", lambda *given: (2 * each for each in rows(*given))
        )
        stored_features(preaggregated(graph, "mean"), "fp16")
    monkeypatch.setattr(preaggregate, "is_current", lambda *_: False)
    sums = preaggregated(graph, "mean")
    assert np.array_equal(stored_features(sums, "fp16"), sums.rows.astype(np.float16))


@pytest.mark.parametrize("model", MODELS)
def test_it_trains_as_a_first_layer_with_all_neighbours(make_job, store, device, model, request):
    text = "model: {name: %s, dropout: 0%s}, sampler: {fanouts: [3, %d], batch_size: 100}"
    expected = fit(make_job(text % (model, "", -1), device, store), pipeline=False)
    job = make_job(text % (model, ", preaggregate: true", 2), device, store)
    exact = fit(job, pipeline=False)
    request.getfixturevalue("padded_everywhere")()
    for epochs, weights in (exact, fit(job)):
        assert [e.loss for e in epochs] == pytest.approx([e.loss for e in expected[0]], rel=1e-4)
        assert relative_error(weights, expected[1]) < 2e-3
        assert epochs[0].inputs < expected[0][0].inputs


@pytest.mark.parametrize("way", ["{}", "{fanouts: [500, 1]}"])
def test_it_is_evaluated_and_predicts_as_the_ordinary_model(make_job, store, device, way, tmp_path):
    text = "model: {name: sage, dropout: 0%s}, sampler: {fanouts: -1}, evaluate: %s"
    tables = []
    for given in (("", "{}"), (", preaggregate: true", way)):
        train(job := make_job(text % given, device, store))
        evaluate(job.store, job.out)
        tables.append(pd.read_csv(job.out / "predictions.csv"))
    predict(job.out, tmp_path / "again.csv", device=device)
    for found in (tables[1], pd.read_csv(tmp_path / "again.csv")):
        assert np.allclose(found["probability"], tables[0]["probability"], atol=1e-3)


@pytest.mark.parametrize(
    ("model", "named"),
    [
        ({"name": "gat"}, "name: gat"),
        ({"name": "mlp"}, "name: mlp"),
        ({"name": "net.py:Net"}, "name: net.py:Net"),
        ({"name": "sage", "aggr": "max"}, "aggr: max"),
        ({"encoder": True}, "encoder"),
        ({"input_dropout": 0.1}, "input_dropout"),
    ],
)
def test_what_it_cannot_serve_is_refused_by_name(model, named):
    with pytest.raises(HubwarpError, match=f"model.preaggregate: cannot serve `{named}`"):
        Settings.parse({"model": model | {"preaggregate": True}})
