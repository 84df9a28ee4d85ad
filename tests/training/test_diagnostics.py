"""The tables of where a model is wrong, against scikit-learn; and what a run tells as it trains."""

import logging
import re

import numpy as np
import pandas as pd
import pytest
from sklearn import calibration, metrics
from typer.testing import CliRunner

from hubwarp.cli import app
from hubwarp.prediction.evaluate import evaluate
from hubwarp.progress import log
from hubwarp.reports.figures.diagnostics import draw_diagnostics
from hubwarp.reports.summarize import summarize
from hubwarp.store.store import GraphStore
from hubwarp.tasks import diagnostics
from hubwarp.tasks.metrics import score
from hubwarp.training import watching
from links.graphs import link_store
from support import random_arrays, reordered_store, save_npz, synthetic_store, train


def diagnosed(job):
    """The test's predictions, the run's summary, and the tables by name, once they are drawn."""
    train(job)
    evaluate(job.store, job.out)
    row = {"experiment": "e", "variant": "v", "dataset": "d", "seed": 0, "run_dir": job.out}
    summarize([row], out := job.out.with_name("e"))
    summary = pd.read_csv(out / "summary.csv")
    draw_diagnostics(out / "diagnostics", out / "diagnostics", summary)
    tables = {path.stem: pd.read_csv(path) for path in out.glob("diagnostics/*.csv")}
    test = pd.read_csv(job.out / "predictions.csv").query("split == 'test'")
    return test, summary.iloc[0], tables


def test_classes(make_job, store_dir):
    test, _, tables = diagnosed(make_job(""))
    assert set(tables) == {"by_class", "confusion", "calibration", "by_degree", "importance"}
    given = test["label"], test["prediction"]
    precision, recall, _, count = metrics.precision_recall_fscore_support(*given)
    assert np.allclose(
        tables["by_class"][["precision", "recall", "count"]].T, [precision, recall, count]
    )
    matrix = tables["confusion"].pivot(index="label", columns="prediction", values="count")
    assert np.array_equal(matrix.fillna(0), metrics.confusion_matrix(*given))
    right = test["label"] == test["prediction"]
    expected = calibration.calibration_curve(right, test["probability"], n_bins=10)
    assert np.allclose(tables["calibration"][["frequency", "probability"]].T, expected)
    store = GraphStore(store_dir)
    degree = pd.Series(store.csr.in_degree(), store.ids)[test["node"]].to_numpy()
    assert len(tables["by_degree"]) > 2
    for row in tables["by_degree"].itertuples():
        own = right[(row.least_degree <= degree) & (degree <= row.most_degree)]
        assert (row.count, row.score) == pytest.approx((len(own), own.mean()))


@pytest.mark.parametrize(
    ("degrees", "ranges"),
    [
        (
            [0] * 50 + [3, 9, 20] * 4 + [70] * 7 + [300] * 5,
            [(0, 0, 50), (2, 31, 12), (64, 511, 12)],
        ),
        ([1] * 10 + [2] * 10 + [900], [(1, 1, 10), (2, 1023, 11)]),
        ([0, 5], [(0, 7, 2)]),
    ],
)
def test_small_ranges_of_degrees_are_merged(degrees, ranges):
    degree = np.array(degrees)
    found = pd.DataFrame(diagnostics.by_degree(degree, lambda rows: degree[rows].mean()))
    assert list(found.iloc[:, :3].itertuples(index=False, name=None)) == ranges
    assert found["score"] @ found["count"] == pytest.approx(degree.sum())


def test_a_range_of_degrees_with_one_class_is_merged():
    degree = np.repeat([1, 2, 4], 20)
    labels = np.r_[[0] * 20, [0, 1] * 10, [1] * 20]
    logits = np.eye(2)[labels]
    found = diagnostics.by_degree(degree, lambda rows: score("roc_auc", labels[rows], logits[rows]))
    assert found == {"least_degree": [1], "most_degree": [7], "count": [60], "score": [1]}


def test_a_curve_has_scikit_learns_points_even_with_ties():
    rng = np.random.default_rng(0)
    yes, scores = rng.random(900) < 0.3, rng.integers(20, size=900)
    curve = diagnostics.threshold_curve(yes, scores + 4 * yes)["thresholds"]
    false_rate, recall, _ = metrics.roc_curve(yes, scores + 4 * yes, drop_intermediate=False)
    assert np.allclose(
        [curve["false_positive_rate"], curve["recall"]], [false_rate[1:], recall[1:]]
    )
    precision = metrics.precision_recall_curve(yes, scores + 4 * yes)[0]
    assert np.allclose(curve["precision"], precision[-2::-1])


def test_two_classes_several_labels_and_numbers(make_job, tmp_path):
    store = synthetic_store(tmp_path / "two", nodes=900, classes=2, signal=0.1)
    _, summary, tables = diagnosed(make_job("", store=store))
    area = metrics.auc(tables["thresholds"]["false_positive_rate"], tables["thresholds"]["recall"])
    assert area == pytest.approx(summary["test_score"], abs=0.01)

    arrays = random_arrays(nodes=400)
    several = save_npz(tmp_path, arrays | {"y": arrays["x"][:, :3] > 0})
    several["honest_columns"] = [1, 2, 3]
    _, _, tables = diagnosed(make_job("", store=reordered_store(tmp_path / "several", **several)))
    assert len(tables["by_class"]) == 3 and "thresholds" in tables and "confusion" not in tables

    numbers = save_npz(tmp_path, arrays | {"y": arrays["x"][:, 0]}) | {"honest_columns": [1]}
    store = reordered_store(tmp_path / "numbers", task="regression", **numbers)
    test, _, tables = diagnosed(make_job("task: regression", store=store))
    assert np.allclose(
        sorted(tables["residuals"]["residual"]), sorted(test["label"] - test["prediction"])
    )


@pytest.mark.parametrize("metric", ["recall@20", "hits@20", "mrr"])
def test_links(make_job, device, tmp_path, metric):
    text = f"task: links, model: {{name: lightgcn}}, train: {{metric: {metric}}}"
    _, summary, tables = diagnosed(make_job(text, device, link_store(tmp_path).folder))
    curve = tables["ranking"].set_index("k")["recall"]
    found = (curve.diff().fillna(curve[1]) / curve.index).sum() if metric == "mrr" else curve[20]
    assert found == pytest.approx(summary["test_score"], abs=0.01)
    assert ("thresholds" in tables) == (metric == "hits@20")
    mean = np.average(tables["by_degree"]["score"], weights=tables["by_degree"]["count"])
    assert mean == pytest.approx(summary["test_score"], abs=0.05)


def test_a_run_tells_how_it_goes_and_a_resumed_one_has_all_its_events(
    make_job, monkeypatch, capsys
):
    events = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    train(short := make_job("train: {tensorboard: true}"))
    job = make_job("train: {tensorboard: true, epochs: 5}", resume_from=short.out)
    monkeypatch.setattr(watching, "_SECONDS_BETWEEN_LINES", {False: 0, True: 0})
    monkeypatch.setattr(
        log, "handlers", [logging.FileHandler(job.out.with_name("log"), delay=True)]
    )
    _, epochs = train(job)
    told = re.findall(
        r"run: epoch (\d) of 5, loss (.*), valid accuracy .*, \d\d:\d\d left",
        capsys.readouterr().out,
    )
    assert told == [(str(n + 1), f"{epochs['loss'][n]:.4f}") for n in (3, 4)]
    found = events.EventAccumulator(str(job.out / "tensorboard")).Reload().Scalars("valid_score")
    assert [each.value for each in found] == pytest.approx(epochs["valid_score"].tolist())


def test_the_version_and_the_help_of_run():
    assert re.fullmatch(r"hubwarp \d+\.\d+\.\d+\n", CliRunner().invoke(app, ["--version"]).output)
    text = CliRunner().invoke(app, ["run", "--help"]).output
    assert text.count("\n") <= 24 and "snakemake --help" in text
