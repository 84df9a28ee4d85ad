"""One table holds all experiments on a data set."""

from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from hubwarp.reports import scoreboard as module
from hubwarp.reports.comparison import Scoring
from hubwarp.reports.scoreboard import scoreboard
from hubwarp.spreadsheet import write_table


@pytest.fixture(autouse=True)
def runs_without_records(tmp_path, monkeypatch):
    """A run's folder is named after its store."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(module, "scoring_of", lambda run_dir: Scoring(run_dir.parent.name, "", ""))
    monkeypatch.setattr(module, "verdicts_on", lambda runs, _: [f"Of {runs[0]['run_dir']}."])


def experiment(name, valid, store="s", **columns):
    runs = {"dataset": "g", "seed": 0, "metric": "rmse", "valid_score": valid}
    runs |= {"test_score": [9 - each for each in valid], "cache_hit_rate": 1, "epoch_seconds": 2}
    runs |= {"run_dir": [f"{store}/{name}{n}" for n in range(len(valid))]}
    Path(name).mkdir()
    table = pd.DataFrame(runs | {"synthetic": False, "device": "CPU"} | columns)
    write_table(table, Path(name, "summary.csv"))
    Path(name, "baselines.csv").touch()
    return Path(name)


def test_experiments_are_ranked_together_by_validation_and_the_best_has_the_verdict():
    folders = [experiment("a", [2.0]), experiment("b", [3.0, 1.0], variant=["x\x1b[2J", "y"])]
    Path("b/report.html").touch()
    assert scoreboard(folders, folders).splitlines()[1:] == [
        "g: RMSE (lower is better), trained on CPU",
        "  experiment  setting   valid  test   s/epoch",
        "  b           y         1.000  8.000  2.000",
        "  a                     2.000  7.000  2.000",
        "  b           x\\x1b[2J  3.000  6.000  2.000",
        "",
        "  Best by validation: b, y.",
        "",
        "  Experiment b: Of s/b1.",
        "",
        "  b",
        "    model:   s/b1",
        "    report:  b/report.html",
        "    files:   b",
        "  a",
        "    model:   s/a0",
        "    files:   a",
    ]


def test_every_path_leads_from_the_users_folder_to_another_working_directory():
    folder = experiment("a", [2.0])
    Path("a/report.html").touch()
    assert scoreboard([folder], workdir=Path("/else/where")).splitlines()[-3:] == [
        "  model:   /else/where/s/a0",
        "  report:  /else/where/a/report.html",
        "  files:   /else/where/a",
    ]


def test_a_history_is_told_with_the_experiments_that_have_it(monkeypatch):
    store = SimpleNamespace(examples=SimpleNamespace(timed=True), edge_arrays=[])
    monkeypatch.setattr(module, "TRAINED_ON", SimpleNamespace(find=lambda _: store))
    monkeypatch.setattr(module, "scoring_of", lambda run_dir: Scoring("s", run_dir.parent.name, ""))
    text = scoreboard([experiment("a", [1.0], "rolling"), experiment("b", [2.0], "frozen")])
    assert "its own time (a). Frozen history: " in text and "first time (b)." in text


def test_experiments_on_other_splits_have_no_winner_and_a_verdict_each():
    folders = [experiment("a", [2.0]), experiment("b", [1.0], store="other")]
    text = scoreboard(folders, folders)
    assert "Best" not in text and "Of s/a0." in text and "Of other/b0." in text


def test_the_cache_has_a_column_only_if_it_misses():
    folders = [experiment("a", [2.0]), experiment("b", [1.0], dataset="h", cache_hit_rate=0.25)]
    first, second = scoreboard(folders).split("\nh: ")
    assert "cache hits" not in first and "cache hits" in second and "25%" in second


def test_a_setting_that_the_race_has_stopped_is_named(monkeypatch):
    def record(run_dir):
        rival = "a0" if run_dir.name == "a1" else None
        return SimpleNamespace(results=SimpleNamespace(outpaced_by=rival))

    monkeypatch.setattr(module, "RUN", SimpleNamespace(find=record))
    text = scoreboard([experiment("a", [1.0, 9.0, 2.0], variant=["sage", "deep", "plain"])])
    assert "Best by validation: sage. Stopped early, as too slow to catch up: deep.\n" in text
