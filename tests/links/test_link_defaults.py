"""The metric and the batch size that a small synthetic graph gets, and metrics that are refused."""

import re

import numpy as np
import pandas as pd
import pytest
import torch

from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.prediction.evaluate import evaluate
from hubwarp.runs.records import SCORES
from hubwarp.runtime.group import HostGroup
from hubwarp.runtime.world import World
from hubwarp.store.links import LinkExamples
from hubwarp.tasks import new_task
from links.graphs import edge_table, link_store
from support import batches_of, train

CPU = torch.device("cpu")


def shop(folder, items, share):
    """Each of 100 users has about that share of the items."""
    users, bought = np.nonzero(np.random.default_rng(0).random((100, items)) < share)
    return link_store(folder, pd.DataFrame({"source": users, "target": bought}), bipartite=True)


def task_on(store, metric):
    task = new_task(Settings.parse({"task": "links", "train": {"metric": metric}}), store, CPU)
    task.training_examples()
    return task


def scores_of_two_models(task, store):
    """Returns the validation scores of random embeddings, and of ones that know the links."""
    nodes = store.meta.nodes
    random = np.random.default_rng(0).standard_normal((nodes, 16)).astype(np.float32)
    perfect = np.diag(store.node_types).astype(np.float32)
    perfect[*LinkExamples(store).pairs["valid"].T] = 1
    scored = task.scored_rows("valid")
    return [task.score("valid", each[scored]) for each in (random, perfect)]


@pytest.mark.parametrize(
    ("items", "share", "metric"),
    [(12, 0.4, "ndcg@20"), (80, 0.85, "ndcg@20"), (80, 0.1, "recall@20")],
)
def test_the_default_metric_tells_models_apart(tmp_path, items, share, metric):
    store = shop(tmp_path, items, share)
    task = task_on(store, "auto")
    random, perfect = scores_of_two_models(task, store)
    assert random < 0.7 and perfect == pytest.approx(1)
    assert task.metric.name == metric


@pytest.mark.parametrize("metric", ["recall@20", "hits@100"])
def test_a_metric_that_gives_every_model_1_is_refused_with_a_cut_off_that_works(tmp_path, metric):
    store = shop(tmp_path, 12, 0.4)
    with pytest.raises(HubwarpError, match=f"{metric} cannot tell models apart") as refusal:
        task_on(store, metric)
    advised = re.search(r"set train.metric to (\w+@\d+)$", str(refusal.value))[1]
    random, perfect = scores_of_two_models(task_on(store, advised), store)
    assert random < 0.7 and perfect > 0.95


def test_a_useless_metric_is_refused_before_the_first_epoch(make_job, tmp_path):
    store = shop(tmp_path, 12, 0.4)
    job = make_job("task: links, train: {metric: hits@100}", store=store.folder)
    with pytest.raises(HubwarpError, match=r"has only \d+ negatives"):
        train(job)
    assert not (job.out / "epochs.csv").exists()


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("", "an eighth"),
        ("sampler: {batch_size: 600}", 600),
        ("sampler: {hide_links: false}", "all"),
        ("model: {name: mlp}", "an eighth"),
        ("model: {name: mlp, counts: false}", "all"),
    ],
)
def test_the_default_batch_leaves_most_of_a_small_graph_in_sight(make_job, tmp_path, text, size):
    store = link_store(tmp_path)
    links = store.meta.examples.counts.train
    job = make_job(f"task: links, {text}", store=store.folder)
    batches = batches_of(job, World(CPU, HostGroup(0, 1)), store)
    assert batches.batch_size == {"an eighth": -(-links // 8), "all": links}.get(size, size)


def test_unchecked_training_negatives_do_not_keep_a_model_from_learning_a_dense_graph(
    make_job, tmp_path
):
    """Two groups are nearly complete, so over a third of the training negatives are links."""
    store = link_store(tmp_path, edge_table(nodes=80, edges=6000, groups=2))
    text = "task: links, model: {name: lightgcn}, train: {epochs: 8, lr: 0.03}"
    train(job := make_job(text, store=store.folder))
    evaluate(store.folder, job.out)
    assert SCORES.read(job.out).test_score > 0.95
