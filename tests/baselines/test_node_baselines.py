"""The baselines of nodes, on synthetic graphs whose labels follow a planted rule."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from baselines.scoring import scored
from hubwarp.baselines.fitting import rough_margin
from hubwarp.config.settings import Settings
from hubwarp.store.examples import NodeExamples
from hubwarp.store.store import GraphStore
from hubwarp.tasks import new_task
from support import random_arrays, reordered_store, save_npz


def stored(folder, arrays, **keys):
    return reordered_store(folder, **save_npz(folder, arrays), **keys)


def test_the_graph_helps_on_a_synthetic_graph_with_communities(store_dir):
    table, store = scored(store_dir), GraphStore(store_dir)
    commonest = np.bincount(
        NodeExamples.of(store).labels[NodeExamples.of(store).nodes_in("train")]
    ).argmax()
    scores = table["test_score"]
    assert scores["constant"] == pytest.approx(
        np.mean(NodeExamples.of(store).labels[NodeExamples.of(store).nodes_in("test")] == commonest)
    )
    for name in ("linear", "boosted trees"):
        assert (
            scores["constant"] + 0.1 < scores[name] < scores[f"{name} with neighbour means"] - 0.1
        )
    assert scores["label propagation"] > 0.85 and not table["sampled"].any()


@pytest.mark.parametrize(
    ("task", "labels", "metric"),
    [
        ("regression", lambda x: np.where(x[:, 2:4] > 1, np.nan, 50 + 9 * x[:, :2]), "r2"),
        ("classification", lambda x: np.where(x[:, 2:4] > 1, -1, x[:, :2] > 0), "roc_auc"),
    ],
)
def test_several_targets_with_gaps_follow_from_the_features(tmp_path, task, labels, metric):
    arrays = random_arrays(nodes=600, edges=2000)
    arrays["y"] = labels(arrays["x"])
    store = stored(tmp_path, arrays, task=task, honest_columns=[1, 2])
    scores = scored(store, task=task, train={"metric": metric})["test_score"]
    assert scores["linear"] > 0.98 and scores["boosted trees"] > 0.9
    assert max(scores["constant"], scores["label propagation"]) < 0.6


def test_structural_features_count_as_the_graph_and_each_fit_is_reported(
    tmp_path, monkeypatch, logged
):
    monkeypatch.setattr("hubwarp.progress._SECONDS_BETWEEN_LINES", 0)
    arrays = random_arrays(nodes=200, edges=600, classes=2)
    del arrays["x"]
    table = scored(stored(tmp_path, arrays))
    assert "linear on structural features" in table.index and "linear" not in table.index
    assert "linear on structural features: 5 fits" in logged.text


def test_the_neighbours_degrees_are_read_beside_features_that_tell_nothing(tmp_path):
    arrays = random_arrays(nodes=600, edges=1500)
    linked = np.zeros((600, 600), bool)
    linked[tuple(arrays["edge_index"])] = True
    linked = (linked | linked.T) & ~np.eye(600, dtype=bool)
    arrays["y"] = ((linked * linked.sum(axis=1)).max(axis=1) > 8).astype(int)
    scores = scored(stored(tmp_path, arrays), train={"metric": "accuracy"})["test_score"]
    assert scores["boosted trees on structural features"] > 0.97
    assert scores["boosted trees with neighbour means"] < 0.85


def test_all_training_nodes_are_fitted_and_all_test_nodes_are_scored(tmp_path):
    """Each of 12 categories has one training node, among 40,000 that have no category."""
    nodes, train, categories = 92_000, 40_000, 12
    told = np.r_[:categories, train:nodes]
    features = np.zeros((nodes, categories), np.float32)
    features[told, told % categories] = 1
    arrays = {"x": features, "y": np.arange(nodes) % 2, "edge_index": np.array([[0], [1]])}
    split = np.digitize(np.arange(nodes), [train, train + 1000])
    for code, name in enumerate(["train_mask", "val_mask", "test_mask"]):
        arrays[name] = split == code
    table = scored(stored(tmp_path, arrays))
    assert table.loc["linear", "test_score"] == 1
    assert set(table["tested"]) == {51_000} and not table["sampled"].any()


@pytest.mark.parametrize("sparse", [False, True])
def test_the_trees_find_one_faint_column_among_hundreds(tmp_path, sparse):
    rng = np.random.default_rng(0)
    features = rng.standard_normal((300, 400 if sparse else 260)).astype(np.float32)
    if sparse:
        features *= rng.random(features.shape) < 0.05
    features[:, -1] = 0.01 * rng.choice([-1, 0, 0, 1], 300)
    arrays = random_arrays(nodes=300, edges=1) | {"x": features, "y": features[:, -1] != 0}
    store = stored(tmp_path, arrays, honest_columns=[features.shape[1]])
    assert (GraphStore(store).meta.nonzeros is not None) == sparse
    assert scored(store).loc["boosted trees", "test_score"] > 0.99


@pytest.mark.parametrize("counted", ["in-edges", "out-edges", "weight"])
def test_the_baselines_that_use_the_graph_can_count(tmp_path, counted):
    arrays = random_arrays(nodes=400, edges=1, width=1)
    linked = np.random.default_rng(0).random((400, 400)) < 0.05
    np.fill_diagonal(linked, False)
    weights = linked * np.random.default_rng(1).exponential(size=linked.shape) ** 2
    arrays["edge_index"] = np.stack(linked.nonzero())
    count = linked.sum(axis=1 if counted == "out-edges" else 0)
    if counted == "weight":
        arrays["edge_weight"] = weights[linked]
        count = weights.sum(axis=0)
    arrays["y"] = count > np.median(count)
    scores = scored(stored(tmp_path, arrays, directed=True))["test_score"]
    assert scores["linear with neighbour means"] > 0.98
    assert scores["boosted trees with neighbour means"] > 0.98
    assert scores["linear"] < 0.7


@pytest.mark.parametrize("by_weight", [False, True])
def test_neighbour_means_are_exact_with_and_without_the_weights(tmp_path, by_weight):
    rng = np.random.default_rng(0)
    arrays = random_arrays(nodes=300, width=1)
    linked = (rng.random((300, 300)) < 0.6) & ~np.eye(300, dtype=bool)
    weights = linked * rng.exponential(size=linked.shape)
    shares = weights if by_weight else linked
    arrays["edge_index"] = np.stack(linked.nonzero())
    arrays["edge_weight"] = weights[linked]
    arrays["y"] = arrays["x"][:, 0] @ shares / shares.sum(axis=0)
    store = stored(tmp_path, arrays, task="regression", directed=True)
    scores = scored(store, task="regression", train={"metric": "r2"})["test_score"]
    assert scores["linear with neighbour means"] > 0.999


def test_under_the_absolute_error_the_baselines_aim_at_the_median(tmp_path):
    arrays = random_arrays(nodes=300, edges=1, width=1)
    outliers = 100 * (np.arange(300) % 5 == 0)
    arrays["y"] = 10 * arrays["x"][:, 0] + outliers
    store = GraphStore(stored(tmp_path, arrays, task="regression"))
    scores = scored(store.folder, task="regression", train={"metric": "mae"})["test_score"]
    train, test = (NodeExamples.of(store).nodes_in(split) for split in ("train", "test"))
    median = np.median(NodeExamples.of(store).labels[train])
    assert scores["constant"] == pytest.approx(
        np.abs(NodeExamples.of(store).labels[test] - median).mean()
    )
    least = outliers[store.ids[test]].mean()
    assert scores["linear"] < least + 1 and scores["boosted trees"] < least + 8


def test_under_macro_f1_the_baselines_weigh_a_rare_class_up(tmp_path):
    """The rare class is never the likelier one, so without weights it is never predicted."""
    arrays = random_arrays(nodes=1000, edges=1)
    at_risk = np.arange(1000) < 200
    arrays["x"] = at_risk[:, None].astype(np.float32)
    arrays["y"] = at_risk & (np.arange(1000) % 3 == 0)
    scores = scored(stored(tmp_path, arrays), train={"metric": "macro_f1"})["test_score"]
    assert min(scores["linear"], scores["boosted trees"]) > scores["constant"] + 0.15


def test_the_rough_margin_covers_random_validation_scores_of_a_rare_class(tmp_path):
    arrays, rng = random_arrays(nodes=3000, edges=2000), np.random.default_rng(0)
    arrays["y"] = (np.arange(3000) < 50).astype(int)
    # The test has far more of the class than validation has, and must have no say.
    store = GraphStore(stored(tmp_path, arrays, split={"train": 0.2, "valid": 0.2, "test": 0.6}))
    labels = NodeExamples.of(store).labels[NodeExamples.of(store).nodes_in("valid")]
    deviation = np.std([roc_auc_score(labels, rng.random(len(labels))) for _ in range(200)])
    task = new_task(Settings.parse({"train": {"metric": "roc_auc"}}), store, torch.device("cpu"))
    assert 1.5 * deviation < rough_margin(0.5, task) < 2.5 * deviation
