"""Learnt vectors and LightGCN, against torch's SparseAdam and PyG."""

import numpy as np
import pytest
import torch
from torch_geometric.nn import LightGCN

from hubwarp.cache.preaggregate import input_features
from hubwarp.cache.storage import feature_store, host_features
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.inference.chunked import ChunkedInference
from hubwarp.inference.inference import Readout
from hubwarp.inference.resident import ResidentInference
from hubwarp.inference.sampled import SampledInference
from hubwarp.models.build import new_model
from hubwarp.prediction.evaluate import evaluate
from hubwarp.runs.records import SCORES
from hubwarp.runtime.world import World, join
from hubwarp.store.store import GraphStore
from hubwarp.training.embedding import RowOptimizer
from hubwarp.training.optimizer import adam_step
from hubwarp.training.trainer import Trainer
from links.graphs import edge_table, link_store
from support import ROOT, edge_pairs, relative_error, train


def weights_of(job):
    return torch.load(job.out / "checkpoint.pt")["model"]


def test_the_rows_move_as_under_sparse_adam(device):
    theirs = torch.nn.Embedding(50, 6, sparse=True, device=device)
    table, reference = theirs.weight.detach().clone(), torch.optim.SparseAdam([theirs.weight], 0.1)
    optimizer, last = RowOptimizer(table, None, World(table.device)), table[-1].clone()
    for _ in range(8):
        nodes, gradient = torch.randperm(49, device=device)[:9], torch.randn(9, 6, device=device)
        optimizer.step(nodes.int(), gradient.clone(), torch.tensor(0.1, device=device))
        reference.zero_grad()
        theirs(nodes).backward(gradient)
        reference.step()
    assert relative_error(table, theirs.weight) < 1e-5 and torch.equal(table[-1], last)


@pytest.mark.parametrize("pads", [False, True])
def test_repeated_rows_move_as_under_sparse_adam_with_padding_too(device, pads):
    theirs = torch.nn.Embedding(50, 6, sparse=True, device=device)
    table, reference = theirs.weight.detach().clone(), torch.optim.SparseAdam([theirs.weight], 0.1)
    optimizer = RowOptimizer(table, None, World(table.device))
    optimizer._pads = pads
    for count in (9, 1, 40, 3000, 9):
        nodes = (torch.rand(count, device=device) ** 4 * 30).int()
        gradient, rate = torch.randn(count, 6, device=device), torch.tensor(0.1, device=device)
        optimizer.step(nodes, gradient.clone(), rate, repeats=True)
        reference.zero_grad()
        theirs(nodes).backward(gradient)
        reference.step()
    assert relative_error(table, theirs.weight) < 1e-5


def test_nodes_that_no_step_reads_change_no_shape_and_no_bit(device, monkeypatch):
    nodes = (torch.rand(3000, device=device) ** 4 * 30).int()
    gradient, rate = torch.randn(3000, 4, device=device), torch.tensor(0.1, device=device)
    updated = []

    def recording(values, grads, *others):
        updated.append(grads[0].clone())
        adam_step(values, grads, *others)

    monkeypatch.setattr("hubwarp.training.embedding.adam_step", recording)
    tables = [torch.ones(length, 4, device=device) for length in (30, 90, 5000)]
    for table in tables:
        optimizer = RowOptimizer(table, 1.0, World(table.device))
        optimizer._pads = True
        optimizer.step(nodes, gradient.clone(), rate, repeats=True)
    for table, summed in zip(tables, updated, strict=True):
        assert torch.equal(summed, updated[0]) and torch.equal(table[:30], tables[0])


def test_a_step_penalizes_the_rows_that_it_read_and_leaves_the_others(make_job, store_dir):
    text = "model: {embedding: 4}, sampler: {fanouts: 2, batch_size: 20}, "
    job = make_job(text + "train: {embedding_penalty: 1e+9, lr: 0.001}")
    with (
        join(job.settings, distributed=False) as world,
        Trainer(job, world, GraphStore(store_dir), 0, None) as trainer,
    ):
        before = trainer.model.node_vectors.clone()
        read = trainer.run_epoch(1, most_steps=1).inputs
        moved = trainer.model.node_vectors - before
    assert moved.any(dim=1).sum() == read < 200
    torch.testing.assert_close(moved[moved != 0], -0.001 * before[moved != 0].sign())


@pytest.mark.parametrize("layers", [1, 3])
def test_lightgcn_is_pygs_in_every_kind_of_inference(tmp_path, device, layers):
    store, world = link_store(tmp_path), World(torch.empty(0, device=device).device)
    given = {"task": "links", "model": {"name": "lightgcn", "embedding": 8, "layers": layers}}
    model = new_model(Settings.parse(given), store.meta.width, 8, nodes=120)
    theirs = LightGCN(120, 8, layers)
    theirs.embedding.weight.data = model.node_vectors.data.clone()
    expected = theirs.get_embedding(torch.tensor(edge_pairs(store.csr)).T)[::3]
    readout, nodes = Readout(model.to(device)), np.arange(0, 120, 3, dtype=np.int32)
    features = feature_store(
        host_features(input_features(store, None), "fp32", world.device), np.arange(120)
    )
    for inference in (
        ResidentInference(store.csr, readout, nodes, world.device),
        ChunkedInference(store.csr, readout, nodes, world, chunk_bytes=3000),
        SampledInference(store.csr, readout, nodes, world, [200] * layers, 2**30),
    ):
        found = torch.from_numpy(inference.run(features, tmp_path).outputs)
        assert relative_error(found, expected) < 1e-5


@pytest.mark.parametrize("name", ["sage", "lightgcn", f"{ROOT}/examples/own_model.py:Residual"])
def test_vectors_classify_nodes_in_any_model(make_job, store_dir, device, name):
    text = f"model: {{name: '{name}', embedding: 8}}, sampler: {{batch_size: 200}}, "
    train(job := make_job(text + "train: {epochs: 12, lr: 0.03}", device))
    evaluate(store_dir, job.out)
    assert SCORES.read(job.out).test_score > 0.7


@pytest.mark.parametrize("model", ["lightgcn", "sage, embedding: 4, decoder: mlp"])
def test_a_resumed_run_equals_an_unbroken_one(make_job, device, tmp_path, model):
    store = link_store(tmp_path).folder
    text = f"task: links, model: {{name: {model}}}, sampler: {{batch_size: 200}}, train: "
    train(short := make_job(text + "{epochs: 2}", device, store))
    train(whole := make_job(text + "{epochs: 4}", device, store))
    _, epochs = train(
        resumed := make_job(text + "{epochs: 4}", device, store, resume_from=short.out)
    )
    assert (short.out / "epochs.csv").read_text() in (resumed.out / "epochs.csv").read_text()
    assert len(epochs) == 4
    torch.testing.assert_close(weights_of(resumed), weights_of(whole), rtol=0, atol=0)


@pytest.mark.slow
def test_ranks_sum_their_rows_as_one_rank_would(make_job, device):
    text = (
        "model: {name: sage, embedding: 4, dropout: 0}, sampler: {fanouts: -1, batch_size: all}, "
    )
    text += "train: {embedding_penalty: 0, ranks: %d}"
    one, two = (make_job(text % ranks, device) for ranks in (1, 2))
    assert train(two)[1]["loss"].tolist() == pytest.approx(train(one)[1]["loss"].tolist(), 1e-4)
    assert relative_error(*(weights_of(job)["node_vectors"] for job in (one, two))) < 1e-2


@pytest.mark.slow
def test_links_are_learnt_on_ranks_with_unequal_parts(make_job, device, tmp_path):
    store = link_store(
        tmp_path, edge_table().assign(target=lambda e: e["target"] % 30), bipartite=True
    )
    text = "task: links, model: {name: lightgcn}, sampler: {batch_size: 32}, "
    text += "train: {ranks: 2, epochs: 6, lr: 0.03, loss: bpr, metric: roc_auc}"
    results, epochs = train(make_job(text, device, store.folder))
    assert (
        set(epochs["targets"]) == {store.meta.examples.counts.train} and results.valid_score > 0.9
    )


def test_a_table_too_large_is_refused_with_its_size(make_job):
    job = make_job("model: {embedding: 65536}, train: {memory_limit: 1GiB}")
    with pytest.raises(HubwarpError, match=r"1,500 vectors of width 65536 take 1\.1\d* GiB"):
        train(job)
