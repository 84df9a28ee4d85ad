"""Baselines against scikit-learn and brute force, searches, and the winner."""

import csv
import json
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from sklearn.metrics import roc_auc_score

from hubwarp.baselines import stage
from hubwarp.baselines.links import AdamicAdar
from hubwarp.baselines.margin import margin
from hubwarp.errors import HubwarpError
from hubwarp.graph.links import KnownLinks
from hubwarp.graph.store import GraphStore
from hubwarp.studies.plan import Plan
from hubwarp.studies.verdict import verdicts
from hubwarp.tasks.task import Metric
from links.graphs import link_store
from support import random_arrays, reordered_store, save_npz
from workflow.project import Project

SPACE = {
    "train.lr": {"log": ["1e-4", "1e-2"]},
    "model": {"dropout": {"uniform": [0, 0.7]}, "hidden": {"log": [8, 11]}, "layers": [2, 3]},
}


def scored(store, **settings):
    out = store.with_name("baselines.csv")
    stage.baselines([stage.Case.parse({"store": store, "dataset": "d", "settings": settings})], out)
    return pd.read_csv(out, index_col="baseline")


def test_the_graph_helps_on_a_synthetic_graph_with_communities(store_dir):
    table, store = scored(store_dir), GraphStore(store_dir)
    commonest = np.bincount(store.labels[store.nodes_in("train")]).argmax()
    scores = table["test_score"]
    assert scores["constant"] == pytest.approx(
        np.mean(store.labels[store.nodes_in("test")] == commonest)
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
    store = reordered_store(tmp_path, task=task, **save_npz(tmp_path, arrays))
    scores = scored(store, task=task, train={"metric": metric})["test_score"]
    assert scores["linear"] > 0.98 and scores["boosted trees"] > 0.9
    assert max(scores["constant"], scores["label propagation"]) < 0.6


def test_a_large_split_is_sampled_and_structural_features_count_as_the_graph(tmp_path, monkeypatch):
    monkeypatch.setattr(stage, "_MOST_SCORED", 50)
    arrays = random_arrays(nodes=600, edges=2000)
    del arrays["x"]
    table = scored(reordered_store(tmp_path, **save_npz(tmp_path, arrays)))
    assert set(table["tested"]) == {50} and table["sampled"].all()
    assert "linear on structural features" in table.index and "linear" not in table.index
    links = link_store(tmp_path / "links").folder
    assert scored(links, task="links")["sampled"].all()
    assert not scored(links, task="links", train={"metric": "hits@5"})["sampled"].any()


@pytest.mark.parametrize("directed", [False, True])
def test_the_rules_for_links_are_those_of_a_dense_matrix(tmp_path, directed):
    store = link_store(tmp_path, directed=directed)
    matrix = store.csr.adjacency().toarray()
    both = np.maximum(matrix, matrix.T)
    rules = {"popularity": np.tile(matrix.sum(axis=1), (120, 1))}
    rules["Adamic-Adar"] = both / np.log(both.sum(axis=1).clip(min=2)) @ both
    everyone = np.arange(120)
    assert np.allclose(
        AdamicAdar(store).against(everyone)(everyone), rules["Adamic-Adar"], atol=1e-5
    )
    links, negatives = store.links["test"], KnownLinks(store).negatives("test", 1)
    table, labels = scored(store.folder, task="links"), np.repeat([1, 0], len(links))
    for name, scores in rules.items():
        expected = roc_auc_score(labels, scores[*np.vstack([links, negatives]).T])
        assert table.loc[name, "test_score"] == pytest.approx(expected, abs=1e-3)
    assert table.loc["constant", "test_score"] == 0.5


@pytest.mark.parametrize("metric", ["recall@5", "ndcg@5"])
def test_a_ranking_baseline_keeps_all_links_of_the_sources_it_samples(
    tmp_path, metric, monkeypatch
):
    store, settings = link_store(tmp_path).folder, {"task": "links", "train": {"metric": metric}}
    whole = scored(store, **settings)
    monkeypatch.setattr(stage, "_MOST_SCORED", 10)
    pd.testing.assert_frame_equal(scored(store, **settings), whole)
    monkeypatch.setattr(stage, "_MOST_RANKED", 30)
    sampled = scored(store, **settings)
    assert sampled["sampled"].all() and set(sampled["tested"]) == {30}
    assert ((sampled["test_score"] - whole["test_score"]).abs() <= sampled["margin"] + 0.05).all()


def test_the_margin_covers_random_scores_of_a_rare_class(tmp_path):
    arrays, rng = random_arrays(nodes=3000, edges=2000), np.random.default_rng(0)
    arrays["y"] = (np.arange(3000) < 50).astype(int)
    store = GraphStore(reordered_store(tmp_path, **save_npz(tmp_path, arrays)))
    labels = store.labels[store.nodes_in("test")]
    deviation = np.std([roc_auc_score(labels, rng.random(len(labels))) for _ in range(200)])
    assert 1.5 * deviation < margin(0.5, Metric("roc_auc"), store, len(labels)) < 2.5 * deviation


@pytest.mark.parametrize(
    ("metric", "scores", "told"),
    [
        ("accuracy", (0.5, 0.7, 0.8), "graph adds 0.200 to linear .* adds 0.100 to label prop"),
        (
            "accuracy",
            (0.5, 0.52, 0.51),
            r"the graph does not help; the network \(0.510\) adds nothing",
        ),
        ("accuracy", (0.5, 0.4, 0.8), "does not help any baseline; .* adds 0.300 to linear"),
        ("rmse", (50, 40, 45), "graph adds 10.000 to linear .* is below label prop"),
        ("rmse", (5, 4, 90), "graph adds 1.000 to linear .* is below label prop"),
        ("rmse", (5e-4, 4e-4, 3e-4), r"adds 0.000100 to linear \(0.000500\)"),
    ],
)
def test_the_verdict_chooses_by_validation_and_ignores_noise(metric, scores, told):
    def row(score, test=None, **more):
        return {
            "dataset": "d",
            "metric": metric,
            "valid_score": score,
            "test_score": test or score,
        } | more

    worst = 99 if metric == "rmse" else 0.01
    rules = [row(scores[0], baseline="linear"), row(scores[1], baseline="label propagation")]
    rules.append(row(worst, 0.99, baseline="boosted trees"))
    runs = [row(scores[2], variant="a"), row(worst, 0.99, variant="b")]
    (line,) = verdicts(runs, [each | {"margin": scores[0] / 15} for each in rules])
    assert pd.Series([line]).str.contains(told).all(), line


def plan_of(**experiment):
    return Plan({"experiments": {"e": {"dataset": "cora", **experiment}}})


def test_trials_lie_in_the_space_and_more_of_them_leave_the_first_alone():
    few, many = (plan_of(search={"trials": n, "space": SPACE}) for n in (5, 200))
    assert many.studies["e"].runs[:5] == few.studies["e"].runs
    rows = pd.DataFrame(many.studies["e"].rows)
    assert rows["trial"].tolist() == list(range(1, 201))
    assert rows["train.lr"].between(1e-4, 1e-2).all() and 70 < (rows["train.lr"] < 1e-3).sum() < 130
    assert rows["model.dropout"].between(0, 0.7).all() and rows["model.dropout"].nunique() > 100
    assert (set(rows["model.hidden"]), set(rows["model.layers"])) == ({8, 9, 10, 11}, {2, 3})
    assert not plan_of(search={"trials": 5, "space": SPACE, "seed": 1}).runs.keys() & few.runs
    assert (
        len(plan_of(search={"trials": 30, "space": {"model.layers": [1, 2]}}).studies["e"].rows)
        == 2
    )


@pytest.mark.parametrize(
    ("space", "more", "message"),
    [
        ({"train.rate": [1]}, {}, r"search.space.train.rate: unknown key"),
        ({"train.lr": {"log": [0, 1]}}, {}, "for log begin above 0"),
        ({"train.lr": {"normal": [0, 1]}}, {}, "normal: unknown key"),
        (
            {"model.dropout": {"uniform": [2, 3]}},
            {},
            "model.dropout: reaches 2, but should be less",
        ),
        ({"model.dropout": {"uniform": [0, 1.01]}}, {}, "model.dropout: reaches 1.01"),
        ({"train.lr": {"loguniform": [1, 2]}}, {}, "did you mean 'log'"),
        ({"train.lr": [1], "train": {"lr": [2]}}, {}, "sets train.lr twice"),
        ({"train": {}, "model.layers": [1, 2]}, {}, "space.train: give one of uniform and log"),
        ({"model.heads": [2, 8]}, {}, "it is only for gat"),
        ({"task": ["links", "classification"]}, {}, "different tasks on one data set"),
        ({"model.dropout": [2]}, {}, "with drawn model.dropout = 2"),
        ({"model.hidden": {"log": [1e-300, 1e300]}}, {}, "model.hidden: reaches"),
        ({"train.lr": [1]}, {"sweep": {"train.lr": [1]}}, "is swept too"),
        ({"evaluate.negatives": [1, 9]}, {"task": "links"}, "cannot be compared"),
    ],
)
def test_a_wrong_space_is_named(space, more, message):
    with pytest.raises(HubwarpError, match=message):
        plan_of(search={"trials": 20, "space": space}, **more)


def test_a_swept_key_may_end_in_a_dot_as_in_the_first_release():
    plain, dotted = (plan_of(sweep={key: [0.1, 0.2]}) for key in ("train.lr", "train.lr."))
    assert len(plain.runs) == 2 and dotted.studies["e"].runs == plain.studies["e"].runs


def test_a_trial_ignores_the_keys_of_other_models_and_can_be_skipped():
    space = {"model.name": ["gcn", "gat"], "model.heads": [2, 8], "model.dropout": [0]}
    assert len(plan_of(search={"trials": 50, "space": space}).runs) == 3
    for seed in range(4):  # Whichever model comes first.
        assert plan_of(search={"trials": 1, "space": space, "seed": seed}).runs
    space = {"model.dropout": {"uniform": [0, 1]}}
    every, some = (plan_of(search={"trials": 3, "space": space, "skip": s}) for s in ([], [2]))
    assert some.studies["e"].runs == every.studies["e"].runs[::2]
    with pytest.raises(HubwarpError, match="leaves no trial"):
        plan_of(search={"trials": 1, "space": space, "skip": [1]})


@pytest.mark.slow
def test_a_search_goes_on_without_a_diverged_trial_and_every_best_config_runs(tmp_path):
    search = {"trials": 9, "space": {"train.lr": [0.01, 1e30]}}
    shared = {"dataset": "d", "train": {"epochs": 5}}
    swept = {"sweep": {"model.name": ["sage", "gat"]}, "model": {"heads": 2, "aggr": "max"}}
    config = {
        "keep_runs": True,
        "datasets": {"d": {"format": "synthetic", "nodes": 600, "classes": 3, "features": 8}},
        "experiments": {"e": shared | {"search": search}, "swept": shared | swept},
    }
    project = Project(tmp_path, json.dumps(config))
    (trial,) = re.findall(r"trial (\d) of e diverged", project.snakemake(status=1))
    project.edit("config.yaml", '"trials": 9', f'"trials": 9, "skip": [{trial}]')
    project.snakemake()
    assert pd.read_csv(tmp_path / "results/e/summary.csv")["train.lr"].tolist() == [0.01]
    text = (tmp_path / "results/swept/best.yaml").read_text()
    assert "trained again" in text and Plan(yaml.safe_load(text)).config.keep_runs


@pytest.mark.slow
def test_the_workflow_names_the_winner_and_its_config_trains_nothing(tmp_path):
    experiment = {"dataset": "d", "baselines": True, "train": {"epochs": 3}, "seeds": [0, 1]}
    experiment["search"] = {"trials": 3, "space": SPACE}
    source = {"format": "synthetic", "nodes": 600, "classes": 3, "features": 8}
    config = {"datasets": {"d": source}, "experiments": {"e": experiment}}
    printed = Project(tmp_path, json.dumps(config)).snakemake()
    with (tmp_path / "results/e/summary.csv").open() as file:
        rows = pd.DataFrame(csv.DictReader(file)).astype({"valid_score": float})
    winner = rows.groupby("trial")["valid_score"].mean().idxmax()
    assert f"best on d, by validation: trial {winner}, " in printed and "the graph adds" in printed
    assert f"model:   {rows['run_dir'][rows['trial'] == winner].iloc[0]}\n" in printed
    best = Plan(yaml.safe_load((tmp_path / "results/e/best.yaml").read_text()))
    (study,) = best.studies.values()
    assert [row["run_dir"] for row in study.rows] == rows["run_dir"][
        rows["trial"] == winner
    ].tolist()
    assert (tmp_path / "results/e/figures/by_train.lr.png").exists()


@pytest.mark.mirror
@pytest.mark.slow
def test_on_actor_the_graph_does_not_help(tmp_path):
    experiment = {"dataset": "actor", "baselines": True, "model": {"name": "sage", "hidden": 64}}
    experiment |= {"train": {"epochs": 30}}
    assert (
        "the graph does not help;"
        in Project(tmp_path, json.dumps({"experiments": {"e": experiment}})).snakemake()
    )
