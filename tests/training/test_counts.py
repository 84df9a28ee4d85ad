"""`model.counts`, on synthetic graphs. test_modern.py compares its layers with a float64 twin."""

import numpy as np
import pandas as pd
import pytest
import torch

import hubwarp
from hubwarp.config.settings import Settings
from hubwarp.graph.csr import Csr
from hubwarp.models.build import new_model
from hubwarp.prediction.evaluate import evaluate
from hubwarp.runs.records import SCORES
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import CpuSampler
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore
from hubwarp.tasks import new_task
from links.graphs import link_store, pairs_of
from support import ROOT, edge_pairs, reordered_store, train
from tables_support import written

OWN = f"{ROOT}/examples/own_model.py:Normed"
MODELS = ["gcn", "sage", "gin", "gat", "gatv2", "transformer", "mlp", "lightgcn", OWN]


@pytest.fixture(scope="module")
def shoppers(tmp_path_factory):
    """A user's label says whether they bought 20 items or more. Their age says nothing."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("shoppers")
    bought = rng.integers(12, 28, 400)
    orders = pd.DataFrame(
        {
            "user": np.arange(400).repeat(bought),
            "item": np.concatenate([rng.choice(80, count, replace=False) for count in bought]),
        }
    )
    users = pd.DataFrame({"id": range(400), "age": rng.normal(size=400)})
    labels = pd.DataFrame({"id": range(400), "label": bought >= 20})
    tables = {"edges": orders, "features": users, "labels": labels}
    return reordered_store(folder, bipartite=True, **written(folder, tables))


@pytest.mark.parametrize("counts", [False, True])
@pytest.mark.parametrize("name", ["sage", "gat", "mlp"])
def test_only_with_counts_does_a_model_tell_how_many_neighbours_there_are(
    make_job, device, shoppers, name, counts
):
    model = f"model: {{name: {name}, norm: layer, head: true, counts: {counts}}}"
    text = f"{model}, sampler: {{fanouts: 5, batch_size: 60}}, train: {{epochs: 10}}"
    results, _ = train(job := make_job(text, device, shoppers))
    evaluate(shoppers, job.out)
    score = SCORES.read(job.out).test_score
    assert score > 0.98 if counts else score < 0.8
    assert results.captured == (device == "cuda")


@pytest.mark.parametrize("name", MODELS, ids=lambda name: name.rpartition(":")[2])
def test_a_step_gives_what_a_graph_without_its_links_would(tmp_path, name):
    store = link_store(tmp_path)
    settings = Settings.parse({"task": "links", "model": {"name": name, "counts": True}})
    model = new_model(settings, 3, settings.model.width, nodes=store.meta.nodes).eval()
    for weight in model.counts.weights:
        torch.nn.init.normal_(weight)
    links = new_task(settings, store, torch.device("cpu")).training_examples()
    targets, fields, hidden, _ = links.batch(np.arange(200), 200, (0,))
    gone = set(map(frozenset, targets[fields["ends"][:2]].T.tolist()))
    left = np.array([pair for pair in edge_pairs(store.csr) if frozenset(pair) not in gone])
    x = torch.randn(store.meta.nodes, 3)

    def outputs(csr, *hidden):
        fanouts = [0 if name == "mlp" else -1] * 2
        draw = CpuSampler(csr, csr, 1).draw(targets, fanouts, (), *hidden)
        vectors = model.vectors_of(torch.from_numpy(draw.nodes))
        return model(x[draw.nodes], blocks_of(draw, torch.device("cpu")), vectors=vectors)

    expected = outputs(Csr.of_edges(*left.T, store.meta.nodes))
    torch.testing.assert_close(outputs(store.csr, hidden), expected)
    assert not torch.allclose(outputs(store.csr), expected, atol=1e-2)


def test_a_loaded_model_of_ones_own_counts_as_its_run_did(make_job, shoppers):
    train(job := make_job(f"model: {{name: '{OWN}', counts: true}}", store=shoppers))
    store, run = GraphStore(shoppers), hubwarp.load_run(job.out, device="cpu")
    degrees = np.log1p(store.csr.in_degree()[NodeExamples.of(store).nodes_in("train")])
    assert run.model.counts.mean.item() == pytest.approx(degrees.mean())
    assert all(weight.any() for weight in run.model.counts.weights)
    outputs = run.model(torch.tensor(store.features), torch.tensor(edge_pairs(store.csr)).T)
    found = outputs.softmax(dim=1).max(dim=1).values.detach().sort().values
    assert np.allclose(found, np.sort(run.predict()["probability"]), atol=1e-4)


@pytest.mark.parametrize(
    "name", ["gcn", "sage", "gin", OWN], ids=lambda name: name.rpartition(":")[2]
)
def test_links_without_features_get_counts_and_nothing_that_knows_a_degree(
    make_job, tmp_path, name
):
    """Targets are drawn by their popularity, which is all that there is to learn."""
    rng = np.random.default_rng(0)
    targets = (rng.random(3000) ** 3 * 400).astype(int)
    edges = pd.DataFrame({"source": rng.integers(400, size=3000), "target": targets})
    store = link_store(tmp_path, edges, directed=True, normalize="standard")
    assert np.unique(store.features, axis=0).tolist() == [[1]]
    text = f"task: links, model: {{name: '{name}', decoder: mlp}}, sampler: {{batch_size: 200}}"
    results, _ = train(job := make_job(text, store=store.folder))
    assert results.valid_score > 0.65
    plain = make_job(text.replace("decoder: mlp", "decoder: dot"), store=store.folder)
    assert train(plain)[0].valid_score > 0.6

    run, new = hubwarp.load_run(job.out), pd.DataFrame({"source": [1, 900], "target": [900, 2]})
    trained_on = pd.DataFrame(pairs_of(store, "train"), columns=["source", "target"])
    whole = run.embeddings(edges=pd.concat([trained_on, new]))
    assert np.allclose(run.embeddings(edges=new, attach=True), whole.loc[[900]], atol=1e-4)
