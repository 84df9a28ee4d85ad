"""Regression from tables to predictions, against scikit-learn and torch."""

import numpy as np
import pandas as pd
import pytest
import torch
import yaml
from sklearn import metrics

from hubwarp.config.dataset import Dataset
from hubwarp.config.settings import Settings
from hubwarp.data.stage import import_dataset
from hubwarp.errors import HubwarpError
from hubwarp.planning.plan import Plan
from hubwarp.prediction.evaluate import evaluate
from hubwarp.prediction.predict import predict
from hubwarp.reports.summarize import summarize
from hubwarp.runs.records import SCORES
from hubwarp.store.examples import NodeExamples
from hubwarp.store.reorder import reorder
from hubwarp.store.store import GraphStore
from hubwarp.tasks import new_task
from stepping import SAMPLER, assert_close, fit
from support import train
from tables_support import starter_config

SCORERS = {
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "r2": metrics.r2_score,
}


def write_shop(folder):
    """`spend` grows with a feature's exponential, and `balance`, which has gaps, with another."""
    rng = np.random.default_rng(0)
    x, ids = rng.standard_normal((600, 4)), [f"u{n}" for n in range(600)]
    pd.DataFrame(x, ids, list("abcd")).to_csv(folder / "nodes.csv", index_label="id")
    pd.DataFrame(rng.choice(ids, (1500, 2)), columns=["source", "target"]).to_csv(
        folder / "edges.csv", index=False
    )
    labels = pd.DataFrame({"spend": np.exp(5 + x[:, 0]), "balance": 1e6 * x[:, 1]}, ids)
    labels.iloc[::3, 1] = labels.iloc[::10] = np.nan
    labels[::-1].to_csv(folder / "labels.csv", index_label="id")
    return labels


def source_in(folder, **labels):
    tables = {
        "edges": "edges.csv",
        # The labels are functions of single columns, which import keeps only if they are listed.
        "features": {"path": "nodes.csv", "columns": list("abcd")},
        "labels": {"path": "labels.csv"} | labels,
    }
    return {"format": "tables", "path": str(folder), **tables}


def stored(folder, task="regression", **labels):
    dataset = {"name": "shop", "task": task, "source": source_in(folder, **labels)}
    import_dataset(Dataset.parse(dataset), folder / "imported")
    reorder(folder / "imported", folder / "store")
    return folder / "store"


@pytest.mark.parametrize(
    ("metric", "loss"), [("rmse", "squared"), ("mae", "absolute"), ("r2", "huber")]
)
def test_several_targets_with_gaps_are_learnt_and_scored(make_job, device, tmp_path, metric, loss):
    labels, store = write_shop(tmp_path), stored(tmp_path, column=["spend", "balance"])
    text = "task: regression, model: {name: sage, hidden: 32, dropout: 0}, "
    text += f"train: {{epochs: 40, lr: 0.03, metric: {metric}, loss: {loss}}}"
    results, epochs = train(job := make_job(text, device, store))
    best = epochs["valid_score"].max() if metric == "r2" else epochs["valid_score"].min()
    assert results.valid_score == pytest.approx(best) and results.best_epoch > 10

    evaluate(store, job.out)
    table = pd.read_csv(job.out / "predictions.csv", index_col="node").loc[labels.index]
    assert np.allclose(table[["label_spend", "label_balance"]], labels, equal_nan=True)
    assert (table["split"][::10] == "none").all()
    test = table[table["split"] == "test"]
    pairs = [test[[f"label_{name}", f"prediction_{name}"]].dropna().T.values for name in labels]
    expected = np.mean([SCORERS[metric](*pair) for pair in pairs])
    assert SCORES.read(job.out).test_score == pytest.approx(expected)
    assert metrics.r2_score(*pairs[1]) > 0.8

    row = {"experiment": "e", "variant": "v", "dataset": "d", "seed": 0, "run_dir": job.out}
    summarize([row], tmp_path / "e")
    assert ("lower is better" in (tmp_path / "e/scores.md").read_text()) == (metric != "r2")


def test_a_logarithm_is_learnt_and_scored_but_not_predicted(make_job, tmp_path):
    labels, store = write_shop(tmp_path), stored(tmp_path, column="spend", transform="log")
    text = "task: regression, model: {name: sage, dropout: 0}, train: {epochs: 60, metric: r2}"
    train(job := make_job(text, store=store))
    evaluate(store, job.out)
    table = pd.read_csv(job.out / "predictions.csv")
    assert list(table) == ["node", "prediction", "split", "label"]
    test = np.log1p(table[table["split"] == "test"][["label", "prediction"]].T.values)
    assert SCORES.read(job.out).test_score == pytest.approx(metrics.r2_score(*test))
    assert metrics.r2_score(*test) > 0.9

    trained = np.log1p(labels["spend"][table["node"][table["split"] == "train"]])
    assert GraphStore(store).meta.examples.measures.mean == [pytest.approx(trained.mean())]
    source = Dataset.parse({"name": "new", "source": source_in(tmp_path, column="spend")}).source
    predict(job.out, tmp_path / "new.csv", source=source)
    assert np.allclose(pd.read_csv(tmp_path / "new.csv")["prediction"], table["prediction"], 1e-4)


@pytest.mark.parametrize("loss", ["squared", "absolute", "huber"])
def test_the_loss_is_torchs_on_the_known_labels(tmp_path, loss):
    write_shop(tmp_path)
    store = GraphStore(stored(tmp_path, column=["spend", "balance"]))
    settings = Settings.parse({"task": "regression", "train": {"loss": loss}})
    task, outputs = (
        new_task(settings, store, torch.device("cpu")),
        torch.randn(50, 2).requires_grad_(),
    )
    labels = torch.from_numpy(task.training_labels(task.rows_in["train"][:40], 50))
    known, modules = ~labels.isnan(), torch.nn
    theirs = {"squared": modules.MSELoss, "absolute": modules.L1Loss, "huber": modules.HuberLoss}
    expected = theirs[loss](reduction="sum")(outputs[known], labels[known]) / 2
    found = task.loss(outputs, {"labels": labels})
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(*(torch.autograd.grad(each, outputs) for each in (found, expected)))


def test_a_captured_step_equals_an_exact_one(make_job, device, tmp_path, request):
    write_shop(tmp_path)
    store = stored(tmp_path, column=["spend", "balance"])
    job = make_job(f"task: regression, {SAMPLER % ''}", device, store)
    exact = fit(job, pipeline=False)
    request.getfixturevalue("padded_everywhere")()
    assert_close(fit(job), exact)


def test_init_picks_it_for_a_measure_and_the_plan_imports_numbers(tmp_path, monkeypatch):
    write_shop(tmp_path)
    monkeypatch.chdir(tmp_path)
    files = (tmp_path / f"{name}.csv" for name in ("edges", "nodes", "labels"))
    config = yaml.safe_load(starter_config(*files, label_column="spend"))
    assert config["experiments"]["baseline"]["task"] == "regression"
    (graph,) = Plan(config).graphs.values()
    assert yaml.safe_load(graph.dataset)["task"] == "regression"


@pytest.mark.parametrize(
    ("cell", "keys", "message"),
    [
        ("many", {}, "line 2: column 'y' is 'many', which is not a number"),
        ("-3", {"transform": "log"}, "but one is -3; remove the key"),
        ("1\nu1,7", {}, "this node has another label on line 3"),
        ("1", {"positive": 1}, "are for classes"),
        ("1", {"transform": "log", "task": "classification"}, "`task: regression`"),
    ],
)
def test_bad_labels_are_named(tmp_path, cell, keys, message):
    write_shop(tmp_path)
    rows = "".join(f"u{n},{n}\n" for n in range(1, 50))
    (tmp_path / "labels.csv").write_text(f"id,y\nu0,{cell}\n{rows}")
    with pytest.raises(HubwarpError, match=message):
        stored(tmp_path, **keys)


def test_listed_cells_mean_no_label_and_equal_labels_are_refused(tmp_path):
    write_shop(tmp_path)
    rows = "".join(f"u{n},{-n}\n" for n in range(2, 50))
    (tmp_path / "labels.csv").write_text(f"id,y\nu0,unknown\nu1,-999\n{rows}")
    store = GraphStore(stored(tmp_path, missing=["unknown", -999]))
    assert sorted(-NodeExamples.of(store).labels[~np.isnan(NodeExamples.of(store).labels)]) == list(
        range(2, 50)
    )
    (tmp_path / "labels.csv").write_text("id,y\n" + "".join(f"u{n},4\n" for n in range(50)))
    with pytest.raises(HubwarpError, match="fewer than two different values of 'y'"):
        stored(tmp_path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"train": {"metric": "r2"}}, "r2 is not for a classification"),
        ({"train": {"loss": "huber"}}, "huber is not for a classification"),
        ({"task": "regression", "train": {"metric": "accuracy"}}, "take auto, rmse, mae, r2"),
        ({"task": "regression", "train": {"class_weight": "balanced"}}, "is for classes"),
    ],
)
def test_a_setting_of_another_task_is_refused(given, message):
    with pytest.raises(HubwarpError, match=message):
        Settings.parse(given)


def test_a_store_of_classes_is_refused(make_job):
    with pytest.raises(HubwarpError, match="was not imported for a regression"):
        train(make_job("task: regression"))
