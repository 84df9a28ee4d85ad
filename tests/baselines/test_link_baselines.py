"""The baselines of links against dense matrices, and the growth of their work."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import torch
from sklearn.metrics.pairwise import cosine_similarity

from baselines.scoring import ease_weights, scored
from hubwarp.baselines import ease
from hubwarp.config.settings import Settings
from hubwarp.store.links import LinkExamples
from hubwarp.tasks import new_task
from links.graphs import KINDS, edge_table, link_store


class ByMatrix:
    """A `Scorer` that holds the scores of all pairs."""

    block_bytes = 2**20

    def __init__(self, scores, digits=6):
        self.scores = scores.round(digits)

    def pairs(self, pairs):
        return self.scores[*pairs.T]

    def against(self, targets):
        return lambda sources: torch.from_numpy(self.scores[np.ix_(sources, targets)])


def with_hubs():
    rng = np.random.default_rng(0)
    spokes = [
        pd.DataFrame({"source": rng.permutation(120)[:80], "target": hub}) for hub in range(3)
    ]
    return pd.concat([edge_table(edges=400), *spokes], ignore_index=True)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("weighted", [False, True])
def test_the_rules_score_as_their_dense_matrices_do(tmp_path, monkeypatch, kind, weighted):
    monkeypatch.setattr(ease, "PENALTIES", (10, 300))
    edges = with_hubs()
    if weighted:
        within = (edges["source"] - edges["target"]) % 6 == 0
        edges = (edges.assign(weight=1 + 7 * within), {"repeats": "sum"})
    store = link_store(tmp_path, edges, **KINDS[kind])
    weights = store.csr.adjacency().toarray().astype(float)
    ones = np.ones_like(weights)
    rules = {"constant": [ones], "popularity": [], "Adamic-Adar": []}
    for matrix in (np.sign(weights), weights):
        both = np.maximum(matrix, matrix.T)
        rules["popularity"].append(ones * matrix.sum(axis=1))
        degree = np.count_nonzero(both, axis=1)
        rules["Adamic-Adar"].append(both / np.log(degree.clip(min=2)) @ np.sign(both))
    if len(store.meta.node_types) > 1:
        del rules["Adamic-Adar"]
    links = np.sign(weights.T) * (store.node_types == store.meta.relation.target)
    eased = [links @ ease_weights(links, penalty) for penalty in ease.PENALTIES]
    for metric in ("roc_auc", "mrr", "recall@3", "ndcg@200"):
        settings = {"task": "links", "train": {"metric": metric}}
        table = scored(store.folder, **settings)
        task = new_task(Settings.parse(settings), store, torch.device("cpu"))
        has_ease = task.ranks_all or "Adamic-Adar" not in rules
        assert list(table.index) == [*rules, *["EASE"] * has_ease]
        if has_ease:
            scorers = [ByMatrix(each.clip(min=0) if task.ranks_all else each, 9) for each in eased]
            best = max(scorers, key=lambda each: task.score_by("valid", each))
            expected = task.score_by("test", best)
            assert table.loc["EASE", "test_score"] == pytest.approx(expected, abs=1e-3)
        for name, matrices in rules.items():
            best = max(map(ByMatrix, matrices), key=lambda each: task.score_by("valid", each))
            expected = [task.score_by(split, best) for split in ("valid", "test")]
            found = table.loc[name, ["valid_score", "test_score"]].tolist()
            assert found == pytest.approx(expected, abs=2e-4), (metric, name)


@pytest.mark.parametrize("width", [6, 300])
@pytest.mark.parametrize("metric", ["roc_auc", "recall@5"])
def test_a_baseline_reads_the_features_that_the_network_reads(tmp_path, width, metric):
    features = np.zeros((120, width))
    features[np.arange(120), np.arange(120) % 6] = 1
    features[:, :6] += np.random.default_rng(0).random((120, 6)) / 4
    table = pd.DataFrame(features).add_prefix("x").assign(id=range(120))
    store = link_store(tmp_path, tables={"features": table})
    assert (store.meta.nonzeros is not None) == (width == 300)
    settings = {"task": "links", "train": {"metric": metric}}
    task = new_task(Settings.parse(settings), store, torch.device("cpu"))
    expected = task.score_by("test", ByMatrix(cosine_similarity(features[store.ids])))
    found = scored(store.folder, **settings)["test_score"]
    assert found["feature similarity"] == pytest.approx(expected, abs=1e-3)
    assert found["feature similarity"] > found["constant"] + 0.3


def values_made(store, metric, monkeypatch):
    """Counts the values in all SciPy matrices and torch rankings that the baselines make."""
    count = 0
    construct, unflatten = scipy.sparse.csr_array.__init__, torch.Tensor.unflatten

    def counted_matrix(matrix, *arguments, **keys):
        nonlocal count
        construct(matrix, *arguments, **keys)
        count += matrix.nnz

    def counted_ranking(scores, *arguments):
        nonlocal count
        count += scores.numel()
        return unflatten(scores, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(scipy.sparse.csr_array, "__init__", counted_matrix)
        patch.setattr(torch.Tensor, "unflatten", counted_ranking)
        scored(store.folder, task="links", train={"metric": metric})
    return count


@pytest.mark.parametrize(
    ("kind", "metric"),
    [("undirected", "roc_auc"), ("undirected", "recall@20"), ("bipartite", "recall@20")],
)
def test_beside_two_hubs_the_work_grows_as_the_links_do(tmp_path, monkeypatch, kind, metric):
    monkeypatch.setattr(ease, "_SIDE", 32)
    work = []
    for nodes in (500, 2000):
        spokes = [pd.DataFrame({"source": range(nodes), "target": hub}) for hub in (0, 1)]
        edges = pd.concat([edge_table(nodes, 2 * nodes, groups=1), *spokes])
        store = link_store(tmp_path / str(nodes), edges, **KINDS[kind])
        work.append(values_made(store, metric, monkeypatch))
    assert 3 < work[1] / work[0] < 5


@pytest.mark.parametrize("metric", ["roc_auc", "recall@20"])
def test_a_large_split_is_scored_whole(tmp_path, monkeypatch, metric):
    monkeypatch.setattr(ease, "_SIDE", 32)
    edges = edge_table(nodes=30_000, edges=70_000, groups=1)
    split = {"train": 0.19, "valid": 0.01, "test": 0.8}
    store = link_store(tmp_path, edges, bipartite=True, split=split)
    links = LinkExamples(store).pairs["test"]
    table = scored(store.folder, task="links", train={"metric": metric})
    assert set(table["tested"]) == {len(links if metric == "roc_auc" else set(links[:, 0]))}
