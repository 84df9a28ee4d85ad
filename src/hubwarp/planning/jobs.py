"""This module wraps the stages so that a finished run is neither lost nor trained twice.

Snakemake starts a job whenever its result may be outdated, and the job then reads the result's
record to decide. A finished run's replacement is trained in a folder beside the run, and takes the
run's place once it is finished.
"""

from pathlib import Path

from hubwarp.folders import check_replaceable
from hubwarp.partition.parts import PARTITION
from hubwarp.progress import log
from hubwarp.replacements import next_version, promote, set_aside
from hubwarp.result_versions import is_current
from hubwarp.runs.origin import (
    LOST_RIVAL,
    TRAIN,
    correction_of,
    has_lost_its_rival,
    is_from_other_data,
    made_for,
)
from hubwarp.runs.records import EVALUATED, RUN, SCORES, TRAINED, holds
from hubwarp.runtime.cluster import HostAddress
from hubwarp.runtime.job import Job
from hubwarp.runtime.launch import launch
from hubwarp.store.record import STORE

_CURRENT = "%s is current, and stays as it is"


def partition_is_current(store: Path, folder: Path) -> bool:
    record = PARTITION.find(folder)
    if record and record.store == STORE.read(store).id and is_current(record, "partition"):
        log.info(_CURRENT, folder)
        return True
    return False


def train_by_hand(job: Job, address: HostAddress | None) -> None:
    """Trains a run outside the workflow.

    No evaluation need follow, so a replacement takes the run's place as soon as it is trained.
    """
    folder = job.out.resolve()
    writes = address is None or address.host == 0
    earlier = RUN.find(folder)
    if job.resume_from is None and earlier and earlier.most_epochs < job.settings.train.epochs:
        job = job.model_copy(update={"resume_from": folder})
    if writes:
        _clear_next(folder)
    workplace = _train(job, address)
    if writes and workplace == next_version(folder):
        promote(workplace, folder)


def update_run(job: Job, *, forced: bool) -> None:
    """Runs the workflow's train job, which evaluates a replacement before putting it in use."""
    folder = job.out.resolve()
    replacement = next_version(folder)
    if forced or _why_outdated(replacement, job):
        _clear_next(folder)
        cause = "it is forced" if forced else _why_outdated(folder, job)
        if not cause:
            log.info(_CURRENT, job.out)
            return
        if _is_trained(folder):
            log.warning("%s is trained again, since %s", job.out, cause)
        _train(job, None)
    if _is_trained(replacement):
        update_scores(job.store, replacement, forced=False)
        promote(replacement, folder)


def update_scores(store: Path, run_dir: Path, *, forced: bool) -> None:
    """Runs the workflow's evaluate job, which keeps current scores unless it is forced."""
    from hubwarp.prediction.evaluate import evaluate

    scores = SCORES.find(run_dir)
    if scores and is_current(scores, "evaluate") and holds(run_dir, EVALUATED) and not forced:
        log.info(_CURRENT, run_dir)
    else:
        evaluate(store, run_dir)


def _train(job: Job, address: HostAddress | None) -> Path:
    """Trains the run, and returns its folder, which is the replacement's if a run is there."""
    folder = job.out.resolve()
    if _is_trained(folder) or next_version(folder).exists():
        check_replaceable(folder, RUN)
        job = job.model_copy(update={"out": next_version(folder)})
    launch(TRAIN, job, address)
    return job.out


def _clear_next(folder: Path) -> None:
    """Sets aside a replacement that was trained but never put in use, since it is a model too."""
    waiting = next_version(folder)
    if _is_trained(waiting):
        check_replaceable(waiting, RUN)
        set_aside(waiting, folder)


def _is_trained(folder: Path) -> bool:
    return (folder / RUN.file_name).exists()


def _why_outdated(folder: Path, job: Job) -> str | None:
    """Returns why the folder does not hold the run that the job would train, or None if it does."""
    wanted = made_for(job)
    meta = STORE.read(job.store)
    record = RUN.find(folder)
    if record is None or not holds(folder, TRAINED):
        return "a file of it is missing or damaged"
    if is_from_other_data(record, meta, wanted["data"]):
        return "it is from other data"
    if record.made_for.get("settings", wanted["settings"]) != wanted["settings"]:
        return "it is from other settings"
    if record.own_code != job.settings.source_hashes():
        return "it is from other code or weights of yours"
    if has_lost_its_rival(record, [each.name for each in job.rivals]):
        return LOST_RIVAL
    return correction_of(record.result_versions, job.settings, meta)
