"""`hubwarp clean --delete`, in a folder that a release wrote. The graphs are synthetic."""

import itertools
import json
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

from hubwarp.cli import app
from hubwarp.files import new_file
from hubwarp.folders import empty_folder
from hubwarp.hashing import sha256
from hubwarp.partition.stage import partition
from hubwarp.progress import log
from hubwarp.reports.summarize import summarize
from hubwarp.runs.records import RUN, find_store
from hubwarp.store.reorder import reorder
from release.observe import Release
from workflow.project import SHOP

RELEASE = Release("b4c0496")
RUNS = {name: Path(run["folder"]) for name, run in RELEASE.expected("runs").items()}


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    shutil.copytree(RELEASE.folder, tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setattr(log, "handlers", [])
    Path("shop.yaml").write_text(SHOP)  # It plans none of the runs that are there.


def clean(config="shop.yaml"):
    result = CliRunner().invoke(app, ["clean", config, "--delete"], catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def forget_the_tables():
    for name in ("models", "swept"):
        shutil.rmtree(f"results/{name}")


def runs_left():
    return set(Path("results/_runs").iterdir())


def test_after_a_data_file_has_changed_the_models_that_tables_name_stay():
    run, out = RUNS["tables"], Path("results/shop")
    row = {"experiment": "shop", "variant": "v", "dataset": "shop", "seed": 0, "run_dir": str(run)}
    summarize([row], out, {})
    with Path("data/edges.csv").open("a") as file:
        file.write(Path("data/edges.csv").read_text().splitlines()[-1] + "\n")
    clean("config.yaml")
    assert (run / "model.pt").exists() and find_store(run)

    (out / "summary.csv").unlink()
    shutil.rmtree(out / "diagnostics", ignore_errors=True)
    clean("config.yaml")
    assert (run / "model.pt").exists() and find_store(run)  # best.yaml names it too.

    shutil.rmtree(out)
    store = find_store(run)
    clean("config.yaml")
    assert not run.exists() and not store.exists()


def test_the_runs_that_a_kept_run_started_from_stay_with_their_stores():
    tables = [pd.read_csv(f"results/{name}/summary.csv") for name in ("models", "swept")]
    named = set(map(Path, pd.concat(tables)["run_dir"]))
    chain = [min(named), RUNS["tables"], *sorted(runs_left() - named - {RUNS["tables"]})[-1:]]
    for run, start in itertools.pairwise(chain):
        record = json.loads((run / "run.json").read_text())
        record["settings"]["train"]["init_from"] = str(start)
        record["own_code"]["train.init_from"] = sha256(start / "model.pt")
        (run / "run.json").write_text(json.dumps(record))
    chain[-1] = chain[-1].rename(f"{chain[-1]}.replaced-1")
    assert runs_left() > named | set(chain)
    clean()
    assert runs_left() == named | set(chain) and all(map(find_store, chain))


def test_a_users_files_stay_and_all_of_hubwarps_go():
    forget_the_tables()
    store = Path("results/_stages/reorder/new-0123456789ab")
    reorder(find_store(RUNS["sage"]), store)
    empty_folder(run := Path("results/_runs/new-0123456789ab"), RUN)
    for name in ("model.pt", "of-a-later-version.bin", "edited.csv"):
        with new_file(run / name) as draft:
            draft.write_text("hubwarp's")
    RUN.write(run, RUN.read(RUNS["sage"]))
    users = {run / "edited.csv", run / "predictions.parquet", store / "mine.npy"}
    users |= {RUNS["own"] / "notes.txt"}
    for path in users:
        path.write_text("A user's.")
    Path("results/_stages/import/.killed.partial").mkdir()
    Path("results/_stages/import/.killed.partial/indices.npy").touch()
    clean()
    left = {*Path("results/_runs").rglob("*"), *Path("results/_stages").glob("*/*/**/*")}
    left = {path for path in left if path.is_file() and path.name != ".hubwarp"}
    assert {path for path in left if "shop-" not in str(path)} == users
    assert runs_left() == {run, RUNS["own"]}
    assert "nothing to delete" in clean()


def test_after_a_kill_at_any_deletion_the_stages_and_clean_go_on(monkeypatch):
    forget_the_tables()
    store = shutil.copytree(find_store(RUNS["own"]), "store")
    clean()
    parts = Path("results/_stages/partition/unused-0123456789ab")
    for step in itertools.count():
        shutil.copytree(RELEASE.folder / RUNS["own"], RUNS["own"])
        partition(Path(store), parts, 1, 2, "auto")
        with monkeypatch.context() as patch:
            kill_at_deletion(step, patch)
            try:
                clean()
                break
            except Killed:
                pass
        if RUNS["own"].exists():
            empty_folder(Path(shutil.copytree(RUNS["own"], f"run-{step}")), RUN)
        if parts.exists():
            partition(Path(store), Path(shutil.copytree(parts, f"parts-{step}")), 1, 2, "auto")
        clean()
        assert not RUNS["own"].exists() and not parts.exists()
    assert step > 15


def kill_at_deletion(step, patch):
    count = itertools.count()

    def killing(delete):
        def until_the_kill(*arguments, **options):
            delete(*arguments, **options)
            if next(count) == step:
                raise Killed

        return until_the_kill

    for name in ("unlink", "rmdir"):
        patch.setattr(os, name, killing(getattr(os, name)))
