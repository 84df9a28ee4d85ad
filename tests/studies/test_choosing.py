"""Searches, and the winner."""

import csv
import json
import re

import pandas as pd
import pytest
import yaml

from hubwarp.errors import HubwarpError
from hubwarp.planning.plan import Plan
from workflow.project import Project

SPACE = {
    "train.lr": {"log": ["1e-4", "1e-2"]},
    "model": {"dropout": {"uniform": [0, 0.7]}, "hidden": {"log": [8, 11]}, "layers": [2, 3]},
}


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
    assert f"Best by validation: trial {winner}, " in printed and "The graph helps" in " ".join(
        printed.split()
    )
    run_dirs = rows["run_dir"][rows["trial"] == winner].tolist()
    assert f"model:   {tmp_path / run_dirs[0]}\n" in printed  # The project has --directory.
    best = Plan(yaml.safe_load((tmp_path / "results/e/best.yaml").read_text()))
    (study,) = best.studies.values()
    assert [row["run_dir"] for row in study.rows] == run_dirs
    assert (tmp_path / "results/e/figures/by_train.lr.png").exists()


@pytest.mark.mirror
@pytest.mark.slow
def test_on_actor_the_graph_does_not_help(tmp_path):
    experiment = {"dataset": "actor", "baselines": True, "model": {"name": "sage", "hidden": 64}}
    experiment |= {"train": {"epochs": 30}}
    printed = Project(tmp_path, json.dumps({"experiments": {"e": experiment}})).snakemake()
    assert "The graph does not clearly help" in " ".join(printed.split())
