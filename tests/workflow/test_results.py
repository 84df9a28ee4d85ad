"""Finished runs through upgrades, copies, edits, stops and kills. All graphs are synthetic."""

import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from hubwarp.cli import app
from hubwarp.errors import HubwarpError
from hubwarp.planning.folder import check_writable
from hubwarp.prediction.predict import predict
from release.observe import Release
from support import ROOT
from workflow.project import (
    SHOP,
    Project,
    assert_predicts_as_stored,
    files_in,
    jobs_in,
    stop,
    wait_until,
)

pytestmark = pytest.mark.xdist_group("results")  # They share one finished folder.
RELEASE = Release("b4c0496")

# With it, training waits before its third epoch for as long as there is a file named `hold`.
HOLD = """
import os, time
_run_epoch = Trainer.run_epoch
def _held(self, number, **options):
    while number == 3 and os.path.exists("hold"):
        time.sleep(0.01)
    return _run_epoch(self, number, **options)
Trainer.run_epoch = _held
"""

OWN_RULE = f"""
include: "{ROOT}/Snakefile"

rule count:
    input: expand(rules.evaluate.output.predictions, run=PLAN.runs)
    output: "count.txt"
    shell: "wc -l < {{input}} > {{output}}"
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("finished"), SHOP)
    shutil.copytree(RELEASE.folder / "data", project.folder / "data")
    project.snakemake()
    return project


@pytest.fixture
def project(finished, tmp_path, monkeypatch):
    """The working directory: a copy as `cp -a` makes it, without `.snakemake/`."""
    for name in ("data", "results"):
        shutil.copytree(finished.folder / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path, SHOP)


def runs_of(project, experiment="e"):
    table = pd.read_csv(project.folder / f"results/{experiment}/summary.csv")
    return [project.folder / each for each in table["run_dir"]]


def hold_training(project):
    with (project.package / "training/train.py").open("a") as file:
        file.write(HOLD)
    (project.folder / "hold").touch()


def held_tables(project):
    tables = project.folder.glob("results/_runs/*/epochs.csv")
    return [path for path in tables if path.read_text().count("\n") == 3]


def clean(*arguments):
    return CliRunner().invoke(app, ["clean", *arguments], catch_exceptions=False).output


@pytest.mark.slow
def test_file_times_train_nothing(project):
    before = [files_in(run) for run in runs_of(project)]
    order = ["/e/", "scores.json", "_runs", "probe", "partition"]
    for path in (project.folder / "results").rglob("*"):  # Each is older than its inputs.
        name = str(path.relative_to(project.folder))
        os.utime(path, (0, 1000 + next((n for n, key in enumerate(order) if key in name), 99)))
    assert jobs_in(project.snakemake("train"))["train_run"] == 2
    assert [files_in(run) for run in runs_of(project)] == before
    assert project.stale("train") == {}


@pytest.mark.slow
def test_a_copy_has_nothing_to_do_until_a_file_is_deleted(project):
    assert project.stale() == {}
    (runs_of(project)[0] / "model.pt").unlink()
    assert project.stale("train") == {
        **{"train_run": 1, "evaluate": 1},
        **{"summarize_e": 1, "list_runs": 1, "train": 1},
    }


@pytest.mark.slow
def test_a_changed_reader_that_gives_the_same_store_trains_nothing(project):
    before = [files_in(run) for run in runs_of(project)]
    project.upgrade("import")
    output = project.snakemake("train")
    assert "2 finished runs will be trained again only if the graph store" in output
    assert jobs_in(output)["import_graph"] == 1
    assert [files_in(run) for run in runs_of(project)] == before
    assert list(project.folder.glob("results/**/*.replaced-*")) == []
    assert_predicts_as_stored(runs_of(project)[0])


@pytest.mark.slow
def test_a_run_outlasts_a_stopped_upgrade_and_is_kept_on_request(project):
    runs = runs_of(project)
    before = [files_in(run) for run in runs]
    hold_training(project)
    project.upgrade("train")
    with project.start("train") as snakemake:
        wait_until(lambda: len(held_tables(project)) == 2, snakemake)
        output = stop(snakemake, signal.SIGINT)
    assert "2 finished runs will be trained again, since hubwarp's training code has" in output
    assert "`--config keep_runs=true`" in output
    assert [files_in(run) for run in runs] == before
    assert sorted(path.parent.name for path in held_tables(project)) == [
        f"{run.name}.next" for run in runs
    ]

    (project.folder / "hold").unlink()
    project.edit("config.yaml", "[0, 1]", "[0, 1, 2]")
    output = project.snakemake("train", "--config", "keep_runs=true")
    assert "2 finished runs of earlier code will be kept" in output
    assert jobs_in(output)["train_run"] == 1
    assert [files_in(run) for run in runs_of(project)[:2]] == before
    assert project.stale("train", "--config", "keep_runs=true") == {}
    assert project.stale("train")["train_run"] == 2


@pytest.mark.slow
def test_a_replaced_run_predicts_from_its_own_store_until_clean_removes_both(project):
    runs = runs_of(project)
    before = [files_in(run) for run in runs]
    project.edit("code/hubwarp/data/stage.py", "normalize=source.normalize", 'normalize="rows"')
    project.upgrade("import")
    output = project.snakemake("train")
    assert f"{runs[0].name} is trained again, since it is from other data" in output
    replaced = [run.with_name(f"{run.name}.replaced-1") for run in runs]
    assert [files_in(run) for run in replaced] == before != [files_in(run) for run in runs]
    for run in (runs[0], replaced[0]):
        assert_predicts_as_stored(run)
    assert len(pd.read_csv("results/runs.csv")) == 2

    (own := project.folder / "results/_runs/notes").mkdir()
    (own / "mine.txt").write_text("A user's.")
    everything = set(project.folder.glob("results/**/*"))
    unused = set(project.folder.glob("results/**/*.replaced-1"))
    listed = [line.split()[-1] for line in clean("config.yaml").splitlines()[:-1]]
    assert {project.folder / each for each in listed} == unused
    assert len(unused) == 3  # Both runs and their store.
    assert set(project.folder.glob("results/**/*")) == everything
    assert "deleted" in clean("config.yaml", "--delete")
    left = {path for path in everything if unused.isdisjoint([path, *path.parents])}
    assert set(project.folder.glob("results/**/*")) == left
    assert project.stale("train") == {}


@pytest.mark.slow
def test_the_imported_arrays_go_and_come_back_only_for_another_reordering(project):
    (imported,) = project.folder.glob("results/_stages/import/*")
    assert not [*imported.glob("*.npy")] and project.stale() == {}
    assert {"import_graph", "reorder"} <= project.stale("--forcerun", "reorder").keys()
    project.upgrade("reorder")
    assert "is trained again" not in project.snakemake("train")
    assert not [*imported.glob("*.npy")] and project.stale("train") == {}


@pytest.mark.slow
def test_preaggregation_is_one_job_for_all_seeds(project):
    project.edit("config.yaml", "seeds:", "model: {preaggregate: true}, seeds:")
    jobs = jobs_in(project.snakemake("train"))
    assert (jobs["preaggregate"], jobs["train_run"]) == (1, 2) and "reorder" not in jobs
    (log,) = [p for p in project.folder.glob("results/_logs/*/*") if "summed" in p.read_text()]
    assert log.parent.name == "preaggregate"


@pytest.mark.slow
def test_clean_spares_what_any_given_config_uses_or_starts_from(project):
    first, second = (run.relative_to(project.folder) for run in runs_of(project))
    (store,) = project.folder.glob("results/_stages/reorder/*")
    store = store.rename(f"{store}.replaced-1").relative_to(project.folder)

    def unused(*texts):
        for number, text in enumerate(texts):
            (project.folder / f"{number}.yaml").write_text(text)
        lines = clean(*(f"{number}.yaml" for number in range(len(texts)))).splitlines()
        return {line.split()[-1] for line in lines[:-1] if not line.startswith("kept")}

    assert unused(SHOP.replace("epochs: 5", "epochs: 4")) == set()  # The tables name the runs.
    shutil.rmtree(project.folder / "results/e")
    alone = [SHOP.replace("[0, 1]", seeds) for seeds in ("[0]", "[1]")]
    assert unused(alone[0]) == {str(second)}
    assert unused(*alone) == unused(SHOP.replace("epochs: 5", "epochs: 9")) == set()
    assert unused(SHOP.replace("epochs: 5", f"init_from: {first}")) == {str(second)}
    assert unused(SHOP.replace("epochs: 5", "epochs: 4")) == set(map(str, [first, second, store]))
    size = sum(path.stat().st_size for path in first.glob("[!.]*"))
    assert f"{size / 1000:.1f}kB  {first}" in clean("0.yaml")


@pytest.mark.slow
def test_more_epochs_go_on_from_the_finished_run(project):
    shorter = (runs_of(project)[1] / "epochs.csv").read_text().splitlines()
    project.edit("config.yaml", "epochs: 5", "epochs: 8")
    project.snakemake("train")
    longer = (runs_of(project)[1] / "epochs.csv").read_text().splitlines()
    assert longer[:5] == shorter[:5]  # With their times, so they were not trained again.
    assert len(longer) == 1 + 8


@pytest.mark.slow
def test_a_runs_file_is_a_target_and_can_be_forced(project):
    run, other = runs_of(project)
    before, untouched = files_in(run), files_in(other)
    (run / "predictions.csv").unlink()
    project.snakemake(str(run.relative_to(project.folder) / "predictions.csv"))
    written_anew = {"scores.json": "", ".hubwarp": ""}
    assert files_in(run) | written_anew == before | written_anew
    project.snakemake("--force", str(run.relative_to(project.folder) / "model.pt"))
    assert files_in(run.with_name(f"{run.name}.replaced-1"))["epochs.csv"] == before["epochs.csv"]
    assert files_in(run)["epochs.csv"] != before["epochs.csv"]
    assert files_in(run)["model.pt"] == before["model.pt"]
    assert files_in(other) == untouched


@pytest.mark.slow
def test_a_model_edited_while_seeds_are_queued_fails_them_by_name(project):
    shutil.copy(ROOT / "examples/own_model.py", "own.py")
    project.edit("config.yaml", "[0, 1],", "[0, 1, 2], model: {name: 'own.py:Residual'},")
    hold_training(project)
    with project.start("train", "--keep-going") as snakemake:
        wait_until(lambda: held_tables(project), snakemake)
        with project.changed("own.py", b".relu()", b".tanh()"):
            (project.folder / "hold").unlink()
            output = snakemake.communicate(timeout=120)[0]
    assert output.count("own.py, or a file that it imports, has changed since this job was") == 3
    assert list(project.folder.glob("results/_runs/*Residual*/run.json")) == []
    assert jobs_in(project.snakemake("train"))["train_run"] == 3
    sources = {(run / "model_source/own.py").read_bytes() for run in runs_of(project)}
    assert sources == {(project.folder / "own.py").read_bytes()}


@pytest.mark.slow
def test_a_second_workflow_in_the_folder_waits_and_says_so(project):
    hold_training(project)
    project.upgrade("train")
    with project.start("train") as first:
        wait_until(lambda: held_tables(project), first)
        project.edit("config.yaml", "e: {dataset: shop, seeds: [0, 1]", "f: {dataset: shop")
        assert "summarize_f" in project.stale("train")  # A dry run need not wait.
        with project.start("train") as second:
            assert any("another workflow is running" in line for line in second.stdout)
            deleting = [sys.executable, "-m", "hubwarp", "clean", "config.yaml", "--delete"]
            assert (
                "a workflow is running"
                in subprocess.run(deleting, capture_output=True, text=True).stderr
            )
            (project.folder / "hold").unlink()
            assert first.wait(120) == 0
            assert "train_run" not in jobs_in(second.stdout.read())
    assert second.returncode == 0
    assert runs_of(project, "f") == runs_of(project)[:1]


@pytest.mark.parametrize(
    ("folder", "command"),
    [(".", ["hubwarp", "run"]), ("results", ["snakemake", "-c1", "-s", ROOT / "Snakefile"])],
)
def test_a_read_only_folder_is_named(tmp_path, folder, command):
    (tmp_path / folder).mkdir(exist_ok=True)
    script = 'mount --bind -o ro "$0" "$0" && cd "$1" && shift && exec "$@"'
    mounted = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        tmp_path / folder,
        tmp_path,
    ]
    if not shutil.which("unshare") or subprocess.run([*mounted, "true"]).returncode:
        pytest.skip("needs the right to mount a folder in a namespace")
    done = subprocess.run(
        [*mounted, sys.executable, "-m", *command], capture_output=True, text=True
    )
    assert done.returncode == 1
    assert f"hubwarp: error: {tmp_path / folder} is read-only; " in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.slow
def test_the_releases_runs_predict_after_todays_code_has_run_in_their_folder(tmp_path, monkeypatch):
    shutil.copytree(RELEASE.folder, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    project = Project(tmp_path, (RELEASE.folder / "config.yaml").read_text())
    side_by_side = "--max-threads=1"  # An import would otherwise keep both cores to itself.
    project.snakemake("data", side_by_side)
    assert list(tmp_path.glob("results/_stages/*/*.replaced-*")) == []
    # As wide features are now stored sparse: the same files, and other arrays.
    project.edit("code/hubwarp/data/stage.py", "normalize=source.normalize", 'normalize="rows"')
    project.upgrade("import")
    project.upgrade("train")
    output = project.snakemake("results/tables/summary.csv", "data", side_by_side)
    assert "finished runs will be trained again, since hubwarp's training code" in output
    assert len(list(tmp_path.glob("results/_stages/reorder/*.replaced-1"))) == 4
    for name, run in RELEASE.expected("runs").items():
        folder = run["folder"] + ".replaced-1" * (name == "tables")
        predict(tmp_path / folder, tmp_path / "again.csv", device="cpu")
        RELEASE.assert_table_kept("again.csv", f"{run['folder']}/predictions.csv")


@pytest.mark.slow
def test_a_users_tables_and_figures_outlast_the_jobs_that_make_the_others_again(project):
    (project.folder / "results/e/scores.md").write_text("Edited.")
    (mine := project.folder / "results/e/figures/by_hand.png").write_text("Mine.")
    project.snakemake("--forcerun", "summarize_e")
    assert (project.folder / "results/e/scores.md.kept-1").read_text() == "Edited."
    assert mine.read_text() == "Mine." and len([*project.folder.glob("results/**/*.kept-*")]) == 1


@pytest.mark.slow
def test_edited_code_trains_nothing_says_so_and_can_be_forced_to(project):
    runs = runs_of(project)
    before = [files_in(run) for run in runs]
    project.edit("code/hubwarp/nn/gcn.py", "rsqrt", "reciprocal")
    output = project.snakemake("train")
    (line,) = [line for line in output.splitlines() if "from other code" in line]
    assert "2 finished runs" in line and "`--forcerun train_run`" in line
    assert [files_in(run) for run in runs] == before
    project.snakemake("train", "--forcerun", "train_run")
    assert files_in(runs[0])["model.pt"] != before[0]["model.pt"]
    assert files_in(runs[0].with_name(f"{runs[0].name}.replaced-1")) == before[0]
    assert "other code" not in project.snakemake("train")


@pytest.mark.slow
def test_a_users_rule_hangs_on_a_runs_real_files(project):
    (project.folder / "Snakefile").write_text(OWN_RULE)
    project.edit("config.yaml", "[0, 1]", "[2]")
    command = [sys.executable, "-m", "snakemake", "-c2", "--configfile=config.yaml", "--", "count"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert jobs_in(done.stderr) == {"train_run": 1, "evaluate": 1, "count": 1}
    assert (project.folder / "count.txt").read_text().split() == ["61"]


@pytest.mark.slow
def test_no_verdict_mixes_two_stores_and_no_stale_table_stays(project):
    project.edit("code/hubwarp/data/stage.py", "normalize=source.normalize", 'normalize="rows"')
    project.upgrade("import")
    project.edit("config.yaml", "seeds:", "baselines: true, seeds:")
    output = project.snakemake("--config", "keep_runs=true")
    for told in (output, (project.folder / "results/e/report.html").read_text()):
        assert "There is no verdict" in told and "best baseline" not in told
    project.edit("config.yaml", "baselines: true, seeds: [0, 1]", "seeds: [0]")
    project.snakemake("train", "--config", "keep_runs=true")
    assert not (project.folder / "results/e/baselines.csv").exists()


@pytest.mark.slow
def test_clean_spares_a_copy_under_the_users_own_name_with_its_store(project):
    copy = shutil.copytree(runs_of(project)[0], project.folder / "results/_runs/production")
    shutil.rmtree(project.folder / "results/e")
    project.edit("config.yaml", "normalize: standard", "normalize: rows")
    clean("config.yaml", "--delete")
    assert list(copy.parent.iterdir()) == [copy]
    assert_predicts_as_stored(copy)


def test_another_users_lock_file_stops_the_work(tmp_path, monkeypatch):
    (tmp_path / ".snakemake").mkdir()
    (tmp_path / ".snakemake/hubwarp.alive").touch()
    # Root may write any file, so its mode would not do.
    monkeypatch.setattr(os, "access", lambda path, mode: path.name != "hubwarp.alive")
    with pytest.raises(HubwarpError, match=r"hubwarp\.alive is read-only"):
        check_writable(tmp_path)


@pytest.mark.parametrize(
    ("blocker", "directory"),
    [("a", "a"), ("a", "a/b"), ("a/results", "a"), ("a/.snakemake", "a")],
)
@pytest.mark.parametrize("kind", ["a file", "a broken link"])
def test_what_stands_in_the_place_of_a_folder_is_named(tmp_path, blocker, directory, kind):
    path = tmp_path / blocker
    path.parent.mkdir(exist_ok=True)
    if kind == "a file":
        path.touch()
    else:
        path.symlink_to("gone")
    with pytest.raises(HubwarpError, match=f"{path} is {kind}, but .* --directory"):
        check_writable(tmp_path / directory)


def test_a_config_given_as_the_directory_is_refused_and_kept(tmp_path):
    (config := tmp_path / "config.yaml").write_text("experiments: {}")
    command = [sys.executable, "-m", "hubwarp", "run", "-d", config.name]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith(f"hubwarp: error: {config} is a file, but ")
    assert done.stderr.count("\n") == 1
    assert list(tmp_path.iterdir()) == [config]
    assert config.read_text() == "experiments: {}"
