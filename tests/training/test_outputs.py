"""No command writes over a user's data, and damage is called damage."""

import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.partition.stage import partition
from hubwarp.prediction.evaluate import evaluate
from hubwarp.prediction.export import export
from hubwarp.prediction.predict import predict
from hubwarp.progress import log
from hubwarp.training.checkpoint import Checkpoint
from support import reordered_store, train

TABLE = "id,a\n1,2\n"


@pytest.fixture
def job(make_job, tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", rng.random((60, 3)))
    np.savetxt(tmp_path / "edges.csv", rng.integers(60, size=(200, 2)), "%d", ",")
    pd.DataFrame({"id": range(60), "label": ["a", "b"] * 30}).to_csv(
        tmp_path / "y.csv", index=False
    )
    files = {"edges": "edges.csv", "features": "x.npy", "labels": "y.csv"}
    store = reordered_store(tmp_path, format="tables", path=str(tmp_path), **files)
    train(job := make_job("train: {epochs: 1}", store=store))
    return job


def test_predict_replaces_its_own_tables_and_no_others(job, tmp_path):
    (tmp_path / "edited.csv").write_text(TABLE)
    pd.read_csv(tmp_path / "edited.csv").to_parquet(tmp_path / "other.parquet")
    (tmp_path / "link.csv").symlink_to("y.csv")
    for name in ("y.csv", "edges.csv", "link.csv", "edited.csv", "other.parquet", "x.npy"):
        before, path = (tmp_path / name).read_bytes(), tmp_path / name
        with pytest.raises(HubwarpError, match=r"is an input|did not write"):
            predict(job.out, tmp_path / "p.csv", embeddings=path)
        with pytest.raises(HubwarpError, match=r"is an input|did not write|name a \.csv"):
            predict(job.out, path)
        assert path.read_bytes() == before
    (tmp_path / "p.csv").touch()
    for out, embeddings in [("p.csv", "e.parquet"), ("p.parquet", "e.csv"), ("p.csv", "e.npy")] * 2:
        predict(job.out, tmp_path / out, embeddings=tmp_path / embeddings)
    assert len(pd.read_csv(tmp_path / "p.csv")) == 60


@pytest.mark.parametrize(
    "command",
    [
        ["list-runs", ".", "--out", "summary.csv"],
        ["summarize", "{run_dir: a}", "--out", "."],
        ["benchmark", ".", "--settings", "{kind: epoch}", "--out", "summary.csv"],
        ["baselines", "{}", "--out", "summary.csv"],
        ["--log", "summary.csv", "doctor"],
    ],
)
@pytest.mark.parametrize("table", [TABLE, "dataset,experiment,note\n1,2,3\n", "2026-01-01 a,b\n"])
def test_nor_do_the_stages(tmp_path, monkeypatch, command, table):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(log, "handlers", [])
    (tmp_path / "summary.csv").write_text(table)
    with pytest.raises(HubwarpError, match=r"summary\.csv holds something that this command"):
        CliRunner().invoke(app, command, catch_exceptions=False)
    assert (tmp_path / "summary.csv").read_text() == table


@pytest.mark.parametrize("name", ["features.npy", "indices.npy", "ids.npy", "meta.json"])
def test_a_cut_file_of_the_store_is_called_damaged(job, tmp_path, name):
    (path := job.store / name).write_bytes(path.read_bytes()[:150])
    with pytest.raises(HubwarpError, match=f"{name} is .*damaged; delete its folder and run again"):
        predict(job.out, tmp_path / "p.csv")


def contents(folder):
    """The bytes of each file, and None for each folder."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def add_users_files(folder):
    (folder / ".git/refs/heads").mkdir(parents=True)
    (folder / ".git/HEAD").write_text("ref: refs/heads/main")
    (folder / "serve.py").write_text("print('mine')")
    names = (".git", "serve.py")
    return {name: held for name, held in contents(folder).items() if name.startswith(names)}


@pytest.fixture
def hubwarp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(log, "handlers", [])
    return lambda *words: CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)


def test_no_header_or_ending_makes_a_users_file_one_of_predicts(job, tmp_path):
    np.save(array := tmp_path / "mine.npy", np.arange(5))
    (ratings := tmp_path / "ratings.csv").write_text("source,target,score,comment\n1,2,5,good\n")
    predict(job.out, edited := tmp_path / "edited.csv")
    edited.write_text(edited.read_text().replace(",a,", ",b,", 1))
    before = contents(tmp_path)
    for out, embeddings in [(tmp_path / "p.csv", array), (ratings, None), (edited, None)]:
        with pytest.raises(HubwarpError, match="did not write"):
            predict(job.out, out, embeddings=embeddings)
    assert contents(tmp_path) == before


def test_the_stages_repeat_themselves_until_a_user_edits_what_they_wrote(job, hubwarp, tmp_path):
    evaluate(job.store, job.out)
    row = {"experiment": "e", "variant": "v", "dataset": "d", "seed": 0, "run_dir": str(job.out)}
    commands = {
        "e/scores.md": ["summarize", json.dumps(row), "--out", "e"],
        "runs.csv": ["list-runs", job.out.parent, "--out", "runs.csv"],
        "f.pdf": ["figure", "e/summary.csv", "--x", "seed", "--y", "test_score", "--out", "f"],
        "my.log": ["--log", "my.log", "list-runs", job.out.parent, "--out", "other.csv"],
    }
    for name, command in commands.items():
        assert hubwarp(*command).exit_code == hubwarp(*command).exit_code == 0
        with (tmp_path / name).open("ab") as file:
            file.write(b"A note.")
        before = contents(tmp_path)
        with pytest.raises(HubwarpError, match=f"{name} holds something"):
            hubwarp(*command)
        assert contents(tmp_path) == before
    with pytest.raises(HubwarpError, match="holds something"):  # It is a table, and not a log.
        hubwarp("--log", "other.csv", "doctor")


def test_a_second_export_replaces_only_the_first_ones_files(job, tmp_path):
    export(job.out, out := tmp_path / "exported", onnx=False)
    users = add_users_files(out)
    (out / "model.pt2").unlink()
    export(job.out, out, onnx=False)
    assert contents(out).items() >= users.items()
    assert set(contents(out)) - set(users) == {".hubwarp", "model.json", "model.pt2"}

    (out / "model.json").write_text("{}")
    before = contents(out)
    with pytest.raises(HubwarpError, match=r"model\.json holds something"):
        export(job.out, out, onnx=False)
    assert contents(out) == before


def test_stages_that_run_again_keep_a_users_files_in_their_folders(make_job, monkeypatch):
    job, save = make_job("train: {tensorboard: true}"), Checkpoint.save
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Checkpoint, "save", lambda self, to: (save(self, to), 1 / (self.epoch - 2)))
        train(job)
    users = add_users_files(job.out)
    train(job)
    evaluate(job.store, job.out)
    (job.out / "predictions.csv").write_text("Edited.")
    evaluate(job.store, job.out)
    assert contents(job.out).items() >= users.items()
    assert [path.read_text() for path in job.out.glob("*.kept-*")] == ["Edited."]
    assert len(list((job.out / "tensorboard").iterdir())) == 1

    partition(job.store, job.partition, 2, 2, "auto")
    users = add_users_files(job.partition)
    partition(job.store, job.partition, 1, 2, "auto")
    assert contents(job.partition).items() >= users.items()
    assert not (job.partition / "part-1").exists() and not [*job.partition.rglob("*.kept-*")]


def run_hubwarp(prelude, *words):
    code = f"{prelude}\nfrom hubwarp.cli import main\nmain()"
    # Without -B, a limit on the size of files would leave Python's cached bytecode cut short.
    command = [sys.executable, "-B", "-c", code, *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.slow
def test_what_a_killed_predict_leaves_goes_with_the_next(job, tmp_path):
    kill = """if True:
        import os, hubwarp.prediction.writing as predictions
        predictions._as_csv = lambda table: os.kill(os.getpid(), 9)"""
    out = tmp_path / "out"
    killed = run_hubwarp(kill, "predict", job.out, "--out", out / "first.csv")
    assert killed.returncode == -signal.SIGKILL and [*out.glob(".hubwarp-*")]
    predict(job.out, out / "second.csv")
    assert set(contents(out)) - {".hubwarp"} == {"second.csv"}


@pytest.mark.slow
def test_an_export_onto_a_full_disk_gives_one_line_and_loses_nothing(job, tmp_path):
    export(job.out, out := tmp_path / "served/exported", onnx=False)
    before = contents(out.parent)
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))"
    done = run_hubwarp(limit, "export", job.out, "--no-onnx", "--out", out)
    assert done.returncode == 1 and len(done.stderr.splitlines()) == 1, done.stderr
    assert "the disk or its quota is full" in done.stderr
    assert contents(out.parent) == before
