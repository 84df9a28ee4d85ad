"""Scores against ogb and scikit-learn, and rankings against a whole matrix. Many scores tie."""

import numpy as np
import pytest
import torch
from sklearn.metrics import ndcg_score, roc_auc_score

from hubwarp.config.settings import Settings
from hubwarp.store.links import LinkExamples
from hubwarp.tasks import link_metrics, new_task
from hubwarp.tasks.decoders import MlpDecoder
from hubwarp.tasks.ranking import Ranking
from links.graphs import KINDS, link_store


def by_ogb(name, links, negatives):
    from ogb.linkproppred import Evaluator

    given = {"y_pred_pos": torch.tensor(links), "y_pred_neg": torch.tensor(negatives)}
    return Evaluator(name).eval(given)


@pytest.mark.parametrize("levels", [1, 4, 1000])
@pytest.mark.parametrize("count", [49, 50, 300])
def test_scores_against_negatives(levels, count):
    rng = np.random.default_rng(levels)
    links, own = (rng.integers(levels, size=size).astype("f") for size in (70, (70, count)))
    shared, labels = own[0], np.r_[np.ones(70), np.zeros(count)]
    expected = roc_auc_score(labels, np.r_[links, shared])
    assert link_metrics.roc_auc(links, shared) == pytest.approx(expected)
    expected = by_ogb("ogbl-collab", links, shared)["hits@50"]
    assert link_metrics.hits(links, shared, 50) == pytest.approx(expected)
    for negatives, rows in ((own, own), (shared, np.tile(shared, (70, 1)))):
        expected = by_ogb("ogbl-citation2", links, rows)["mrr_list"].mean()
        assert link_metrics.mrr(links, negatives) == pytest.approx(expected)


def ranked(tmp_path, kind, device, metric="recall@20"):
    """A task, a scorer that takes several blocks, all scores, and each split's matrix of links."""
    store = link_store(tmp_path, **KINDS[kind])
    nodes, settings = store.meta.nodes, {"task": "links", "train": {"metric": metric}}
    task = new_task(Settings.parse(settings), store, torch.empty(0, device=device).device)
    vectors = np.random.default_rng(0).integers(-2, 3, (nodes, 16)).astype("f")
    scorer = task.scorer(np.arange(nodes), vectors)
    scorer.block_bytes = 20_000
    linked = {"train": store.csr.adjacency().T.toarray() > 0}
    for split in ("valid", "test"):
        linked[split] = matrix = np.zeros((nodes, nodes), bool)
        matrix[*LinkExamples(store).pairs[split].T] = True
        matrix |= matrix.T & (kind == "undirected")
    allowed = ~np.eye(nodes, dtype=bool)
    if len(store.meta.node_types) > 1:
        allowed = store.node_types[:, None] < store.node_types
    return task, scorer, vectors @ vectors.T, linked, allowed


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("metric", ["recall@1", "recall@20", "ndcg@5", "ndcg@500"])
def test_scores_over_all_candidates(tmp_path, device, kind, metric):
    task, scorer, scores, linked, allowed = ranked(tmp_path, kind, device, metric)
    cut_off, allowed = int(metric.split("@")[1]), allowed & ~linked["train"]
    for split in ("valid", "test"):
        each = []
        for source in np.flatnonzero(linked[split].any(axis=1)):
            wanted, found = (matrix[source, allowed[source]] for matrix in (linked[split], scores))
            if "ndcg" in metric:
                each.append(ndcg_score([wanted], [found], k=cut_off))
                continue
            order = np.argsort(-found)  # Each place in the top holds a hit with its tie's chance.
            chances = [wanted[found == found[at]].mean() for at in order[:cut_off]]
            each.append(sum(chances) / wanted.sum())
        assert task.score_by(split, scorer) == pytest.approx(np.mean(each))
        allowed &= ~linked[split]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("count", [1, 7, 500])
def test_recommendations_are_the_best_new_candidates(tmp_path, device, kind, count):
    task, scorer, scores, linked, allowed = ranked(tmp_path, kind, device)
    sources, allowed = np.flatnonzero(allowed.any(axis=1)), allowed & ~linked["train"]
    ranking = Ranking(scorer, task.examples.candidates, [task.examples.by_source("train")])
    blocks = list(ranking.recommend(sources, count))
    assert len(blocks) > 2
    rows, ranks, targets, found = map(np.concatenate, zip(*blocks, strict=True))
    assert allowed[rows, targets].all() and np.array_equal(found, scores[rows, targets])
    for source in sources:
        best = np.sort(scores[source, allowed[source]])[::-1][:count]
        assert np.array_equal(found[own := rows == source], best)
        assert ranks[own].tolist() == list(range(1, 1 + len(set(targets[own]))))


@pytest.mark.parametrize("ordered", [False, True])
def test_the_mlp_scores_all_pairs_as_it_scores_each(monkeypatch, ordered):
    monkeypatch.setattr("hubwarp.tasks.decoders._VALUES_AT_ONCE", 200)
    decoder, x = MlpDecoder(8, ordered=ordered), torch.randn(9, 8)
    scores = decoder.all_pairs(x, x)
    torch.testing.assert_close(scores.flatten(), decoder(x.repeat_interleave(9, 0), x.repeat(9, 1)))
    assert torch.allclose(scores, scores.T) != ordered
