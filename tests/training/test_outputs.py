"""No command writes over a user's data, and damage is called damage."""

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.evaluation.predict import predict
from hubwarp.progress import log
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
        ["--log", "summary.csv", "doctor"],
    ],
)
def test_nor_do_the_stages(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(log, "handlers", [])
    (tmp_path / "summary.csv").write_text(TABLE)
    with pytest.raises(HubwarpError, match=r"summary\.csv holds something that this command"):
        CliRunner().invoke(app, command, catch_exceptions=False)
    assert (tmp_path / "summary.csv").read_text() == TABLE


@pytest.mark.parametrize("name", ["features.npy", "indices.npy", "ids.npy", "meta.json"])
def test_a_cut_file_of_the_store_is_called_damaged(job, tmp_path, name):
    (path := job.store / name).write_bytes(path.read_bytes()[:150])
    with pytest.raises(HubwarpError, match=f"{name} is .*damaged; delete its folder and run again"):
        predict(job.out, tmp_path / "p.csv")
