"""Kills at random points of a workflow that runs again after upgrades. The graph is synthetic."""

import random
import shutil
import signal
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from hubwarp.runs.records import RUN, find_store
from hubwarp.store.store import GraphStore
from release.observe import Release
from workflow.project import SHOP, Project, assert_predicts_as_stored, files_in, stop

# How likely a job of a stage is to be struck. The others only make tables.
CHANCES = {"import": 0.4, "reorder": 0.5, "partition": 0.3, "probe": 0.2}
CHANCES |= {"train": 0.9, "evaluate": 0.8}


def assert_none_is_lost(project, seen):
    """Every run that was ever in use is still whole, with its store; and each seed has one."""
    folders = [path.parent for path in project.folder.glob("results/_runs/*/scores.json")]
    found = {(folder / "run.json").read_bytes(): folder for folder in folders}
    for record, files in seen.items():
        assert files_in(found[record]) == files
        assert GraphStore(find_store(found[record])).id == RUN.read(found[record]).store
    for seed in (0, 1):
        versions = {each.suffix: each for each in folders if f"-seed{seed}-" in each.name}
        files = files_in(versions.get("") or versions[".next"])  # Between the two renames.
        assert {"model.pt", "epochs.csv", "predictions.csv"} <= set(files)
        seen[files["run.json"]] = files


def stage_of(process):
    """The stage whose job's lock the process holds, or None."""
    with suppress(psutil.Error):
        for path in (Path(file.path) for file in process.open_files()):
            if path.name == "running":
                return path.parents[1].name
    return None


def jobs_of(snakemake):
    """Each job's process and stage, as it starts."""
    earlier = None
    while snakemake.poll() is None:
        # Listing the processes at every look would take half a core, so a new lock is awaited.
        if (locks := Path("/proc/locks").read_text()) != earlier:
            earlier = locks
            for process in psutil.Process(snakemake.pid).children(recursive=True):
                if stage := stage_of(process):
                    yield process, stage
                    earlier = None
                    break
        time.sleep(0.005)


def ends_within(seconds, process, stage):
    deadline = time.monotonic() + seconds
    while stage_of(process) == stage:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.004)
    return True


def is_due(stage, kills):
    """Where kills fall depends on timing, so the stages that touch models get five in any case."""
    if stage == "evaluate":  # Five are enough, since training has evaluated the run already.
        return kills[stage] < 5
    return kills.total() < 50 or (stage == "train" and kills[stage] < 5)


def upgrade(project, number):
    """Every stage runs again, and the store comes out different every other time."""
    project.upgrade("train")
    project.upgrade("import")
    project.upgrade("partition")
    if number % 2 == 0:
        scalings = ["normalize=source.normalize", 'normalize="rows"']
        project.edit("code/hubwarp/data/stage.py", *scalings[:: -1 if number % 4 else 1])


@pytest.mark.slow
def test_fifty_kills_during_upgrades_lose_no_finished_model(tmp_path):
    """A kill comes at a random share of the time that its stage last took.

    Most strike the job alone, which Snakemake cleans up after and retries. One in five strikes
    Snakemake and all its jobs, with Ctrl-C or SIGKILL, and costs a new start.
    """
    project = Project(tmp_path, SHOP.replace("epochs: 5", "epochs: 5, checkpoint_seconds: 0"))
    shutil.copytree(Release("b4c0496").folder / "data", tmp_path / "data")
    # A job that finds its scores current would end too soon to be struck.
    current = "log.info(_CURRENT, run_dir)"
    slowed = f"{current}; import time; time.sleep(0.2)"
    project.edit("code/hubwarp/planning/jobs.py", current, slowed)
    rng, seconds, seen, kills, upgrades = random.Random(0), {}, {}, Counter(), 0
    while True:
        snakemake = project.start("train", "--retries=50", "--quiet=all", cores=1)
        for process, stage in jobs_of(snakemake):
            began = time.monotonic()
            strikes = upgrades and is_due(stage, kills) and rng.random() < CHANCES.get(stage, 0)
            if ends_within(rng.random() * seconds[stage] if strikes else 300, process, stage):
                seconds[stage] = time.monotonic() - began
                continue
            kills[stage] += 1
            if how := rng.choices([None, signal.SIGINT, signal.SIGKILL], [8, 1, 1])[0]:
                stop(snakemake, how)
                assert_none_is_lost(project, seen)
                break
            snakemake.send_signal(signal.SIGSTOP)  # So that no retry starts during the check.
            try:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
                assert ends_within(10, process, stage)
                assert_none_is_lost(project, seen)
            finally:
                snakemake.send_signal(signal.SIGCONT)
            # Reordering ends by deleting its input, after which Snakemake cannot retry the job.
            if stage == "reorder" and not any(tmp_path.glob("results/_stages/import/*/indptr.npy")):
                stop(snakemake, signal.SIGKILL)
                break
        else:
            output = snakemake.communicate()[0]
            assert snakemake.returncode == 0, output
            assert_none_is_lost(project, seen)
            if not any(is_due(stage, kills) for stage in CHANCES):
                break
            upgrade(project, upgrades)
            upgrades += 1

    print(f"{dict(kills)} in {upgrades} upgrades")
    assert len(seen) == 2 * (1 + upgrades)
    for record in tmp_path.glob("results/_runs/*/scores.json"):
        assert_predicts_as_stored(record.parent)
