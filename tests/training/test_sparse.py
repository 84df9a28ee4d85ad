"""Sparse features against the same ones stored dense, through every path of a batch."""

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from hubwarp.cache.preaggregate import input_features
from hubwarp.cache.storage import feature_store, host_features
from hubwarp.cli import app
from hubwarp.config.settings import Settings
from hubwarp.data.columns import feature_files
from hubwarp.errors import HubwarpError
from hubwarp.inference.chunked import ChunkedInference
from hubwarp.inference.inference import Readout
from hubwarp.inference.resident import ResidentInference
from hubwarp.inference.sampled import SampledInference
from hubwarp.models.build import new_model
from hubwarp.ops.sparse_rows import SparseRows
from hubwarp.prediction.evaluate import evaluate
from hubwarp.progress import log
from hubwarp.runtime.world import World, join
from hubwarp.store.store import GraphStore
from hubwarp.training.probe import plan_layout
from hubwarp.training.trainer import Trainer
from stepping import SAMPLER, assert_close, fit
from support import ROOT, random_arrays, relative_error, reordered_store, save_npz, train

MODELS = [
    "gcn",
    "gcn, residual: linear, norm: layer",
    "sage, residual: linear",
    "sage, aggr: sum",
    "sage, aggr: max, residual: linear",
    "sage, hidden: 256, residual: identity",
    "gin",
    "gat, attention_dropout: 0.3",
    "gatv2",
    "transformer, residual: linear",
    "gcn, encoder: true",
    "mlp, residual: linear",
    f"'{ROOT}/examples/own_model.py:Residual', dropout: 0",
]


def words(scale=1):
    """An empty row, a full one, and a column that nearly all rows have; on weighted edges."""
    arrays, rng = random_arrays(nodes=500, edges=3000, width=256), np.random.default_rng(1)
    arrays["x"] *= scale * (rng.random((500, 256)) < np.r_[0.9, [0.03] * 255])
    arrays["x"][3], arrays["x"][7] = 0, 0.1
    arrays["edge_index"] = np.unique(arrays["edge_index"], axis=1)
    return arrays | {"edge_weight": rng.random(arrays["edge_index"].shape[1])}


def stored(folder, arrays):
    return reordered_store(folder, **save_npz(folder, arrays), directed=True)


@pytest.fixture(scope="module")
def sparse(tmp_path_factory):
    store = stored(tmp_path_factory.mktemp("sparse"), words())
    assert GraphStore(store).meta.nonzeros
    return store


@pytest.fixture(scope="module")
def dense(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(feature_files, "SPARSE_WIDTH", 1000)
        store = stored(tmp_path_factory.mktemp("dense"), words())
    assert GraphStore(store).meta.nonzeros is None
    return store


def rows_of(store, ids, device, cached=None):
    host = host_features(
        input_features(GraphStore(store), None), "fp32", torch.empty(0, device=device).device
    )
    return feature_store(host, cached).read(np.int32(ids))


@pytest.mark.usefixtures("poison")
@pytest.mark.parametrize("count", [0, 1, 500])
def test_the_product_and_its_gradient_are_those_of_float64(sparse, dense, device, count):
    ids = np.random.default_rng(0).permutation(500)[:count]
    x = torch.tensor(GraphStore(dense).features[ids], device=device)
    reading = rows_of(sparse, ids, device, cached=np.arange(0, 500, 2))
    assert reading.missed.tolist() == ids[ids % 2 == 1].tolist()
    assert torch.equal(reading.rows.collect(), x)
    weight = torch.randn(7, 256, device=device, requires_grad=True)
    out = reading.rows.times(weight)
    out.backward(grad := torch.randn_like(out))
    assert relative_error(out, x.double() @ weight.double().T) < 1e-6
    assert relative_error(weight.grad, grad.double().T @ x.double()) < 1e-6


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.replace(str(ROOT), ""))
def test_sparse_and_dense_steps_agree(make_job, sparse, dense, device, model, request):
    text = f"model: {{name: {model}}}, {SAMPLER % ''}"
    expected = fit(make_job(text, device, dense), pipeline=False)
    assert_close(fit(job := make_job(text, device, sparse), pipeline=False), expected)
    request.getfixturevalue("padded_everywhere")()
    assert_close(fit(job), expected)


@pytest.mark.parametrize(
    "text",
    [
        SAMPLER % ", workers: 1",
        SAMPLER % ", device: cpu" + ", train: {capture: false}",
        SAMPLER % "" + ", train: {storage: bf16}",
        "sampler: {fanouts: [-1, -1], batch_size: all}, train: {storage: fp16}",
    ],
)
def test_they_agree_however_batches_come(make_job, sparse, dense, device, text):
    squeeze = "all" not in text
    ours, theirs = (fit(make_job(text, device, each), squeeze=squeeze) for each in (sparse, dense))
    assert_close(ours, theirs)


@pytest.mark.parametrize(
    "model", ["gcn", "sage, residual: linear", "gin", "gat", "gatv2", "transformer", "mlp"]
)
def test_they_agree_in_bf16(make_job, sparse, dense, device, model):
    text = f"model: {{name: {model}}}, {SAMPLER % ''}, train: {{precision: bf16}}"
    ours, theirs = (fit(make_job(text, device, each))[0] for each in (sparse, dense))
    assert ours[1].loss == pytest.approx(theirs[1].loss, rel=0.02)


@pytest.mark.parametrize("model", ["gcn", "sage, aggr: max", "gat, encoder: true"])
def test_resident_chunked_and_sampled_evaluation_agree_with_dense_rows(
    make_job, sparse, dense, device, model, tmp_path
):
    world, nodes = World(torch.empty(0, device=device).device), np.arange(500, dtype=np.int32)
    settings, csr = make_job(f"model: {{name: {model}}}").settings, GraphStore(sparse).csr
    readout = Readout(new_model(settings, 256, 3).to(world.device))
    ours, theirs = (
        feature_store(
            host_features(input_features(GraphStore(each), None), "fp32", world.device),
            np.arange(100),
        )
        for each in (sparse, dense)
    )
    resident = ResidentInference(csr, readout, nodes, world.device)
    expected = torch.tensor(resident.run(theirs, tmp_path).outputs)
    for inference in (
        resident,
        ChunkedInference(csr, readout, nodes, world, 2**15),
        SampledInference(csr, readout, nodes, world, [-1, -1], 2**30),
    ):
        assert relative_error(torch.tensor(inference.run(ours, tmp_path).outputs), expected) < 1e-5


def test_input_dropout_is_unbiased_and_keyed(sparse, device):
    settings = Settings.parse({"model": {"input_dropout": 0.25}})
    model, rows = new_model(settings, 256, 3), rows_of(sparse, range(500), device).rows
    keys = torch.arange(model.needs.keys, device=device)
    first, again, other = (model.encode(rows, each).values for each in (keys, keys, keys + 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert (first == 0).float().mean().item() == pytest.approx(0.25, abs=0.03)
    assert torch.allclose(first[first != 0], rows.values[first != 0] / 0.75)


def test_the_cache_padding_and_the_device_change_no_draw(make_job, sparse, device, request):
    text = f"model: {{input_dropout: 0.3}}, {SAMPLER % ''}"
    exact = fit(make_job(text, "cpu", sparse), pipeline=False)
    request.getfixturevalue("padded_everywhere")()
    assert_close(padded := fit(job := make_job(text, device, sparse)), exact)
    for cached in (0, 500):
        assert torch.equal(fit(job, cached=cached)[1], padded[1])


def state_of(trainer):
    return trainer.model_state(), trainer.step.state()


def test_a_restored_trainer_goes_on_with_the_same_bits(make_job, sparse, device):
    job = make_job(f"model: {{input_dropout: 0.3}}, {SAMPLER % ''}", device, sparse)
    store = GraphStore(sparse)
    with join(job.settings, distributed=False) as world:
        layout = plan_layout(job, world, store, row_bytes=80, allowed=2**30)
        with Trainer(job, world, store, 100, layout) as first:
            first.run_epoch(1)
            saved = state_of(first)
            first.run_epoch(2)
            with Trainer(job, world, store, 400, layout) as second:
                second.model.load_state_dict(saved[0])
                second.step.restore(saved[1])
                second.run_epoch(2)
                torch.testing.assert_close(state_of(second), state_of(first), rtol=0, atol=0)


@pytest.mark.slow
def test_two_ranks_share_a_cache_with_the_hits_of_dense_rows(make_job, sparse, dense, device):
    text = SAMPLER % "" + ", cache: {size: 20%, shared: true}, train: {ranks: 2}"
    (results, ours), (_, theirs) = (train(make_job(text, device, each)) for each in (sparse, dense))
    assert 0 < results.cache_hit_rate < 1 and (results.cache_shared or device == "cuda")
    assert ours["cache_hit_rate"].equals(theirs["cache_hit_rate"])
    assert np.allclose(ours[["loss", "valid_score"]], theirs[["loss", "valid_score"]], rtol=1e-4)
    assert (ours["link_bytes"] < theirs["link_bytes"] / 10).all()


@pytest.mark.parametrize("trained_sparse", [False, True])
def test_a_run_predicts_on_a_graph_of_the_other_form(
    make_job, sparse, dense, device, trained_sparse, tmp_path, monkeypatch
):
    job = make_job("model: {name: sage}", device, sparse if trained_sparse else dense)
    train(job)
    evaluate(job.store, job.out)
    monkeypatch.setattr(feature_files, "SPARSE_WIDTH", 1000 if trained_sparse else 256)
    monkeypatch.setattr(log, "handlers", [])
    command = [job.out, "--dataset", save_npz(tmp_path, words()), "--out", tmp_path / "p.csv"]
    CliRunner().invoke(app, ["predict", *map(str, command)], catch_exceptions=False)
    own, new = (
        pd.read_csv(path, index_col="node")["probability"].sort_index()
        for path in (job.out / "predictions.csv", tmp_path / "p.csv")
    )
    assert np.allclose(own, new, atol=1e-4)


def test_a_value_that_the_storage_cannot_hold_is_refused(tmp_path):
    store = GraphStore(stored(tmp_path, words(scale=1e5)))
    with pytest.raises(HubwarpError, match="fp16, which holds up to 65504"):
        host_features(input_features(store, None), "fp16", torch.device("cpu"))


@pytest.mark.parametrize("model", ["gcn", "sage", "gin", "gat", "gatv2", "transformer", "mlp"])
def test_no_layer_makes_the_rows_dense(make_job, sparse, device, model, monkeypatch):
    monkeypatch.setattr(SparseRows, "collect", lambda *_: pytest.fail("they were made dense"))
    text = f"model: {{name: {model}, residual: linear}}, {SAMPLER % ''}"
    first, second = fit(make_job(text, device, sparse))[0]
    assert second.loss < first.loss
