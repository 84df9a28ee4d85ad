"""The workflow's train and evaluate jobs on a run that is already there."""

import itertools
from pathlib import Path

import pytest

from hubwarp.errors import HubwarpError
from hubwarp.planning import jobs
from hubwarp.planning.jobs import train_by_hand, update_run, update_scores
from hubwarp.replacements import next_version, replaced_versions
from hubwarp.runs.records import finished_runs
from support import upgrade
from workflow.project import files_in


class Killed(BaseException):
    pass


def killed(*_, **__):
    raise Killed


def update(job):
    update_run(job, forced=False)
    update_scores(job.store, job.out, forced=False)


@pytest.fixture
def job(make_job, device):
    update(job := make_job("", device))
    return job


@pytest.mark.parametrize("renames", [0, 1])
def test_a_kill_while_the_two_change_places_loses_neither(job, monkeypatch, renames):
    old, rename, count = files_in(job.out), Path.rename, itertools.count()
    upgrade(monkeypatch, "train")

    def until_the_kill(path, target):
        if next(count) == renames:
            raise Killed
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", until_the_kill)
    with pytest.raises(Killed):
        update(job)
    new = files_in(next_version(job.out))
    assert finished_runs(job.out.parent) == [job.out][renames:]
    update(job)
    assert files_in(job.out) == new != old
    assert [files_in(each) for each in replaced_versions(job.out)] == [old]


def test_after_a_downgrade_the_run_stays_and_its_trained_replacement_is_kept(job, monkeypatch):
    old = files_in(job.out)
    with monkeypatch.context() as patch:
        upgrade(patch, "train")
        patch.setattr(jobs, "update_scores", killed)
        with pytest.raises(Killed):
            update_run(job, forced=False)
    new = files_in(next_version(job.out))
    update(job)
    assert files_in(job.out) == old
    assert [files_in(each) for each in replaced_versions(job.out)] == [new]


def test_a_users_folder_is_never_taken_for_a_run(make_job):
    (job := make_job("")).out.mkdir()
    (job.out / "run.json").write_text("A user's.")
    with pytest.raises(HubwarpError, match="files that hubwarp did not write"):
        train_by_hand(job, None)
    assert sorted(each.name for each in job.out.parent.iterdir()) == ["parts", "run"]
