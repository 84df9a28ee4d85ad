"""Training on links, on synthetic graphs: the batches, the step, leaks and predictions."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import roc_auc_score
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from hubwarp.config.dataset import Dataset
from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.prediction.evaluate import evaluate
from hubwarp.prediction.predict import predict
from hubwarp.runs.records import SCORES
from hubwarp.runtime.group import HostGroup
from hubwarp.runtime.world import World
from hubwarp.sampling.draws import CpuSampler
from hubwarp.store.store import GraphStore
from hubwarp.tasks import new_task
from links.graphs import KINDS, edge_table, link_store, names, pairs_of, rows_of, unordered
from stepping import assert_close, fit
from support import batches_of, edge_pairs, train

CPU = torch.device("cpu")
LIGHTGCN = "task: links, model: {name: lightgcn, embedding: 16}, sampler: {batch_size: 256}"


@pytest.mark.parametrize("kind", KINDS)
def test_a_batch_hides_its_links_both_ways_and_nothing_else(tmp_path, kind):
    edges = (edge_table().assign(weight=np.arange(1500) % 7 / 3), {"repeats": "sum"})
    store = link_store(tmp_path, edges, **KINDS[kind])
    settings = Settings.parse({"task": "links", "sampler": {"negatives": 3}})
    links = new_task(settings, store, CPU).training_examples()
    weights, seen = dict(zip(edge_pairs(store.csr), store.csr.weights, strict=True)), []
    for numbers in np.array_split(
        np.random.default_rng(0).permutation(store.meta.examples.counts.train), 3
    ):
        targets, fields, hidden, _ = links.batch(numbers, 500, (1, 2))
        sources, ends, *negatives = targets[fields["ends"][:, : len(numbers)]]
        seen += (pairs := list(zip(sources.tolist(), ends.tolist(), strict=True)))
        assert (np.array(negatives) != sources).all() and len(set(targets)) == len(targets)
        assert len(store.meta.node_types) == 1 or store.node_types[[ends, *negatives]].all()

        draw = CpuSampler(store.csr, store.csr, 1).draw(targets, [-1], (), hidden)
        gone, rows = unordered(pairs), set(targets)
        visible = [pair for pair in weights if pair[1] in rows and frozenset(pair) not in gone]
        assert sorted(edge_pairs(draw.hops[0], draw.nodes)) == sorted(visible)
        total = np.bincount(
            [v for _, v in visible], [weights[p] for p in visible], store.meta.nodes
        )
        assert draw.in_weight[: len(targets)] == pytest.approx(total[targets], abs=1e-4)
        assert np.array_equal(draw.degree[: len(targets)], draw.hops[0].in_degree())
    assert len(seen) == len(set(seen)) and set(seen) <= set(weights)
    assert unordered(seen) == unordered(weights)


@pytest.mark.parametrize("shuffle", ["local", "global"])
@pytest.mark.parametrize("steps", ["null", 3])
def test_the_ranks_take_no_link_twice_in_an_epoch(make_job, links_dir, shuffle, steps):
    text = f"task: links, sampler: {{batch_size: 99, shuffle: {shuffle}, steps: {steps}}}"
    job, store = make_job(f"{text}, train: {{ranks: 3}}", store=links_dir), GraphStore(links_dir)
    ranks = [batches_of(job, World(CPU, HostGroup(rank, 3)), store) for rank in range(3)]
    first, second = (
        Counter(link for each in ranks for batch, _ in each.steps(epoch) for link in batch.tolist())
        for epoch in (1, 2)
    )
    assert (
        len(first) == first.total() == (9 * 99 if steps == 3 else store.meta.examples.counts.train)
    )
    assert max(first) < store.meta.examples.counts.train and (first != second) == (steps == 3)


@pytest.mark.parametrize("loss", ["binary", "bpr"])
def test_the_loss_and_its_gradient_are_torchs(links_dir, device, loss):
    given = {"task": "links", "sampler": {"negatives": 3}, "train": {"loss": loss}}
    task = new_task(Settings.parse(given), GraphStore(links_dir), CPU)
    targets, fields, *_ = task.training_examples().batch(np.arange(400), 600, (0,))
    fields = {name: torch.from_numpy(each).to(device) for name, each in fields.items()}
    outputs = torch.randn(len(targets) + 9, 16, device=device, requires_grad=True)
    rows = outputs.double()[fields["ends"][:, :400].long()]
    links, negatives = (rows[0] * rows[1]).sum(dim=1), (rows[0] * rows[2:]).sum(dim=2)
    expected = -logsigmoid(links - negatives).mean(dim=0).sum()
    if loss == "binary":
        expected = 400 * binary_cross_entropy_with_logits(links, torch.ones_like(links))
        expected += 400 * binary_cross_entropy_with_logits(negatives, torch.zeros_like(negatives))
    found = task.loss(outputs, fields)
    assert found.item() == pytest.approx(expected.item(), rel=1e-5)
    grads = (torch.autograd.grad(each, outputs) for each in (found, expected))
    torch.testing.assert_close(*grads, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        *("gcn", "sage, decoder: mlp, embedding: 6", "gat, norm: batch", "lightgcn"),
        *("gin, counts: true", "lightgcn, counts: true"),
    ],
)
def test_captured_padded_and_exact_steps_agree(make_job, links_dir, device, model, request):
    text = f"task: links, model: {{name: {model}}}, "
    text += "sampler: {fanouts: [3, 4], batch_size: 100, negatives: 2, steps: 9}"
    exact = fit(job := make_job(text, device, links_dir), pipeline=False)
    request.getfixturevalue("padded_everywhere")()
    assert_close(fit(job), exact)
    assert_close(squeezed := fit(job, squeeze=True, low_memory=True), exact)
    assert sum(epoch.slow_steps for epoch in squeezed[0])


def test_the_sampler_and_the_cache_change_no_bit(make_job, device, tmp_path):
    edges = edge_table(nodes=600, edges=4000).assign(weight=np.arange(4000) % 7 / 3)
    store = link_store(tmp_path, (edges, {"repeats": "sum"}), directed=True).folder
    text = "task: links, model: {embedding: 4}, sampler: {fanouts: 3, batch_size: 300%s}%s"

    def fitted(sampler="", more="", **layout):
        return fit(make_job(text % (sampler, more), device, store), **layout)[1]

    others = [
        fitted(resident=False, offsets=200, edges=999, cached=0),
        fitted(", device: cpu", ", cache: {policy: presample}"),
        fitted(", workers: 1", ", cache: {policy: vip}"),
    ]
    assert all(torch.equal(each, others[0]) for each in [fitted(), *others[1:]])


@pytest.mark.parametrize("hides", [False, True])
def test_on_a_random_graph_the_score_is_chance_and_so_is_the_loss_of_hidden_links(
    make_job, tmp_path, hides
):
    store = link_store(
        tmp_path, edge_table(nodes=1000, edges=8000, groups=1), split={"valid": 0.05, "test": 0.3}
    )
    text = "task: links, model: {name: lightgcn, embedding: 256}, "
    text += (
        f"sampler: {{fanouts: -1, hide_links: {hides}}}, train: {{epochs: 1, lr: 1e-9, loss: bpr}}"
    )
    _, epochs = train(job := make_job(text, store=store.folder))
    evaluate(store.folder, job.out)
    assert (epochs["loss"][0] == pytest.approx(np.log(2), abs=0.005)) == hides
    assert SCORES.read(job.out).test_score == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("kind", ["undirected", "directed bipartite"])
def test_other_held_out_links_change_no_bit_of_the_training(make_job, tmp_path, kind):
    edges, runs = edge_table(), []
    for name, shift in (("a", 1), ("b", 2)):
        (folder := tmp_path / name).mkdir()
        held = pd.DataFrame({"source": range(100), "target": np.arange(100) + shift})
        held[:40].to_csv(folder / "v.csv", index=False)
        held[40:].to_csv(folder / "t.csv", index=False)
        links = {"valid": str(folder / "v.csv"), "test": str(folder / "t.csv")}
        both = (pd.concat([held, edges, held]), {"repeats": "count"})
        store = link_store(folder, both, links=links, normalize="standard", **KINDS[kind])
        job = make_job("task: links, sampler: {fanouts: 3, batch_size: 200}", store=store.folder)
        runs.append(train(job)[1])
    assert runs[0]["loss"].tolist() == runs[1]["loss"].tolist()
    assert runs[0]["valid_score"].tolist() != runs[1]["valid_score"].tolist()


@pytest.mark.parametrize("kind", ["undirected", "bipartite"])
def test_a_model_learns_scores_pairs_and_recommends(make_job, device, tmp_path, kind):
    store = link_store(tmp_path, **KINDS[kind])
    text = f"{LIGHTGCN}, train: {{epochs: 15, lr: 0.03, metric: roc_auc}}"
    results, _ = train(job := make_job(text, device, store.folder))
    assert results.captured == (device == "cuda")
    evaluate(store.folder, job.out)
    table = pd.read_csv(job.out / "predictions.csv")
    assert list(table) == ["source", "target", "score", "split", "label"]
    valid, test = (table[table["split"] == split] for split in ("valid", "test"))
    assert roc_auc_score(valid["label"], valid["score"]) == pytest.approx(results.valid_score, 1e-3)
    assert roc_auc_score(test["label"], test["score"]) == pytest.approx(
        SCORES.read(job.out).test_score
    )
    assert SCORES.read(job.out).test_score > 0.9

    asked = table.sample(30, replace=True, random_state=0)
    asked[["target", "source"]].to_csv(tmp_path / "pairs.csv", index=False)
    predict(job.out, tmp_path / "scored.csv", pairs=tmp_path / "pairs.csv", device=device)
    scored = pd.read_csv(tmp_path / "scored.csv")
    assert list(scored) == ["source", "target", "score"]
    assert np.allclose(scored, asked[list(scored)], atol=1e-4)

    predict(job.out, tmp_path / "top.csv", top=5, embeddings=tmp_path / "e.csv", device=device)
    top, vectors = pd.read_csv(tmp_path / "top.csv"), pd.read_csv(tmp_path / "e.csv")
    assert list(top) == ["source", "rank", "target", "score"]
    assert top[["source", "rank"]].values.tolist() == [[u, 1 + r] for u, r in np.ndindex(120, 5)]
    known = unordered(pairs_of(store, "train") + pairs_of(store, "valid"))
    assert not unordered(rows_of(top, **KINDS[kind])) & known
    rows = vectors.filter(like="embedding").to_numpy()
    products = rows[:120][top["source"]] * rows[-120:][top["target"]]
    assert np.allclose(products.sum(axis=1), top["score"], atol=1e-4)
    assert len(rows) == len(names(store))


def test_what_predict_cannot_do_is_named_and_a_new_graph_is_scored(make_job, tmp_path):
    store = link_store(tmp_path)
    train(light := make_job(LIGHTGCN, store=store.folder))
    train(gcn := make_job("task: links, model: {decoder: mlp}", store=store.folder))
    train(classes := make_job(""))
    (pairs := tmp_path / "pairs.csv").write_text("source,target\n1,2\n3,carol\n")
    (narrow := tmp_path / "narrow.csv").write_text("source\n1\n")
    edges = {"format": "tables", "edges": str(tmp_path / "edges.csv")}
    source, out = Dataset.parse({"name": "new", "source": edges}).source, tmp_path / "out.csv"
    for job, given, message in [
        (light, {}, "give one of --pairs and --top"),
        (light, {"pairs": pairs, "top": 3}, "give one of"),
        (light, {"pairs": pairs}, "line 3: the graph has no node 'carol'; remove the row"),
        (light, {"pairs": narrow}, "a CSV file with the columns source and target"),
        (light, {"pairs": out}, "is an input"),
        (light, {"top": 3, "source": source}, "its own graph.*graph out, or train two_tower$"),
        (classes, {"top": 3}, "are for links"),
    ]:
        with pytest.raises(HubwarpError, match=message):
            predict(job.out, out, **given)
    predict(light.out, out, embeddings=tmp_path / "vectors.npy")
    assert np.load(tmp_path / "vectors.npy").shape == (120, 16) and not out.exists()
    predict(gcn.out, out, top=200, source=source)
    assert len(pd.read_csv(out)) == 120 * 119 - 2 * len(unordered(rows_of(edge_table())))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"train": {"metric": "accuracy"}}, "not for links; .* mrr, hits@K, recall@K, ndcg@K"),
        ({"train": {"metric": "recall"}}, "needs a cut-off from 1 to 999999, as in recall@20"),
        ({"train": {"metric": "hits@0"}}, "needs a cut-off"),
        ({"train": {"loss": "huber"}}, "huber is not for links"),
        ({"train": {"label_smoothing": 0.1}}, "is for classes"),
        ({"sampler": {"batch_size": "all"}}, "would hide every link"),
        ({"model": {"preaggregate": True}}, "sums the links that a step hides"),
        ({"task": "regression", "train": {"metric": "mrr"}}, "mrr is not for a regression"),
        ({"task": "classification", "train": {"loss": "bpr"}}, "bpr is not for a classification"),
        ({"task": "classification", "sampler": {"negatives": 2}}, "is for links"),
    ],
)
def test_settings_that_do_not_suit_the_task_are_refused(given, message):
    with pytest.raises(HubwarpError, match=message):
        Settings.parse({"task": "links"} | given)
