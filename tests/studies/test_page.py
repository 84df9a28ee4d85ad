"""An experiment's report.html, from a run of an earlier release that is evaluated again."""

import datetime
import html
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from hubwarp.baselines.stage import Case, baselines
from hubwarp.errors import HubwarpError
from hubwarp.planning.plan import Plan, inline_json
from hubwarp.prediction.evaluate import evaluate
from hubwarp.reports.figures.stage import plot_experiment
from hubwarp.reports.means import read_rows
from hubwarp.reports.page.findings import findings
from hubwarp.reports.page.stage import write_report
from hubwarp.reports.paths import without_folders
from hubwarp.reports.summarize import summarize
from hubwarp.reports.verdict import verdicts_on
from hubwarp.runs.records import TRAINED_ON, find_store
from release.observe import Release
from workflow.test_report import MARKUP, Page


def test_the_page_is_one_file_of_text_that_names_no_folder_of_the_users(tmp_path, monkeypatch):
    monkeypatch.chdir(Release("f86fce1").copy_to(tmp_path / "project"))
    run_dir = Path(read_rows(Path("results/models/summary.csv"))[0]["run_dir"]).absolute()
    store = find_store(run_dir)
    evaluate(store, run_dir)
    first_class = json.dumps(TRAINED_ON.read(run_dir).examples.classes[0])
    record = run_dir / TRAINED_ON.file_name
    record.write_text(record.read_text().replace(first_class, json.dumps(MARKUP)))
    row = {"experiment": "e", "dataset": "d", "seed": 0, "run_dir": run_dir}
    out = Path("e")
    summarize([row | {"variant": name} for name in (MARKUP, "other")], out)
    baselines([Case(store=store, dataset="d")], out / "baselines.csv")
    plot_experiment(out)
    source = {"format": "tables", "edges": str(tmp_path / "private/edges.csv")}
    source["labels"] = {"path": str(Path("labels.csv").absolute()), "column": MARKUP}
    config = {"datasets": {"d": source}, "experiments": {"e": {"dataset": "d"}}}
    write_report(out, config, out / "baselines.csv")

    page = (out / "report.html").read_text()
    assert Page(page).tags.isdisjoint({"blink", "script", "link", "a"})
    assert set(re.findall(r' src="(\w+)', page)) == {"data"} and page.count("<img") == 3
    assert str(tmp_path) not in page and "private" not in page
    text = html.unescape(re.sub("<[^>]*>", "", page))
    assert f"what is “{MARKUP}”: “{MARKUP}”, " in text
    (verdict,) = verdicts_on(read_rows(out / "summary.csv"), read_rows(out / "baselines.csv"))
    assert verdict in text and "chance explains" in verdict
    shown = yaml.safe_load(html.unescape(re.search("(?s)<pre>(.*?)</pre>", page)[1]))
    source |= {"edges": "edges.csv", "labels": {"path": "labels.csv", "column": MARKUP}}
    assert shown == config

    shutil.rmtree("results/_stages")
    write_report(out)
    (out / "report.html").write_text("my notes")
    with pytest.raises(HubwarpError, match="did not write"):
        write_report(out)
    assert (out / "report.html").read_text() == "my notes"


def test_text_that_only_looks_like_a_path_stays():
    values = ["/checkout", "/shop/cart", "a / b", 3, None]
    assert without_folders({"key": values}) == {"key": values}


def test_the_pages_config_holds_only_its_experiment_and_may_have_dates():
    source = {"format": "tables", "edges": {"path": "edges.csv", "time": "at"}}
    source["split"] = {"valid": datetime.date(2024, 1, 1), "test": datetime.date(2024, 6, 1)}
    experiments = {"e": {"dataset": "d", "task": "links"}, "f": {"dataset": "cora"}}
    given = {"mirror": "/mirror", "datasets": {"d": source}, "experiments": experiments}
    studies = Plan(given, only_draws=True).studies
    assert studies["f"].config == {"experiments": {"f": experiments["f"]}}
    again = Plan(json.loads(inline_json(studies["e"].config)), only_draws=True)
    assert again.studies["e"].runs == studies["e"].runs


def test_the_findings_name_the_worst_in_the_metrics_direction():
    degrees = {"least_degree": [0, 2, 8], "most_degree": [1, 7, 9]}
    degrees |= {"count": [30, 40, 4], "score": [3, 5, 9]}
    confusion = {"label": ["a", "a", "b"], "prediction": ["a", "b", "a"], "count": [9, 2, 4]}
    mistake, by_degree = findings({"by_degree": degrees, "confusion": confusion}, "rmse")
    assert "predict “a” where the label is “b”. That is 4 of the 6 mistakes on 15" in mistake
    assert by_degree.startswith("At worst the error is 5.000 on the 40 examples of degree 2 to 7")
    assert findings({"by_degree": degrees}, "r2")[0].startswith("At worst the score is 3.000")


def test_the_findings_give_the_errors_apart_from_a_label_that_most_examples_have():
    labels = np.array([0.0] * 90 + [50.0] * 10)
    predicted = np.linspace(0.1, 0.2, 100).astype(np.float32)
    table = {"target": ["y"] * 100, "logarithm": [False] * 100, "predicted": predicted.tolist()}
    table["residual"] = (labels.astype(np.float32) - predicted).tolist()
    overall, others = findings({"residuals": table}, "rmse")
    assert "off by at most 0.150" in overall
    assert others.startswith("However, 90% of") and "half are off by at most 49.805" in others
