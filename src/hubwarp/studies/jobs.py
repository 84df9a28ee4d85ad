"""What the commands do around a stage, so that a finished run is neither lost nor made twice.

Snakemake starts a job whenever its result may be stale. Whether it is, the job reads from the
result's own record. A finished run's replacement is made beside it, and takes its place once it
is evaluated too.
"""

from contextlib import suppress
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.evaluation.records import EVALUATED, RUN, SCORES, TRAINED, holds
from hubwarp.files import check_replaceable
from hubwarp.fingerprint import fingerprint
from hubwarp.graph.store import STORE
from hubwarp.partition.parts import PARTITION
from hubwarp.progress import log
from hubwarp.runtime.cluster import HostAddress
from hubwarp.runtime.job import Job
from hubwarp.runtime.launch import launch
from hubwarp.training.origin import TRAIN, made_for
from hubwarp.versions import next_version, promote, set_aside

_CURRENT = "%s is current, and stays as it is"


def partition_is_current(store: Path, folder: Path) -> bool:
    with suppress(HubwarpError):
        found = PARTITION.read(folder)
        if (found.store, found.code) == (
            STORE.read(store).id,
            fingerprint("hubwarp.partition.stage"),
        ):
            log.info(_CURRENT, folder)
            return True
    return False


def train_by_hand(job: Job, address: HostAddress | None) -> None:
    """No evaluation need follow, so a replacement takes the run's place at once."""
    folder, writes = job.out.resolve(), address is None or address.host == 0
    if job.resume_from is None:
        with suppress(HubwarpError):
            if RUN.read(folder).most_epochs < job.settings.train.epochs:
                job = job.model_copy(update={"resume_from": folder})
    if writes:
        _clear_next(folder)
    workplace = _train(job, address)
    if writes and workplace == next_version(folder):
        promote(workplace, folder)


def update_run(job: Job, *, forced: bool) -> None:
    """The workflow's train job."""
    folder, wanted = job.out.resolve(), made_for(job)
    if not forced and not _why_stale(next_version(folder), wanted):
        log.info(_CURRENT, next_version(folder))
        return
    _clear_next(folder)
    cause = "it is forced" if forced else _why_stale(folder, wanted)
    if not cause:
        log.info(_CURRENT, job.out)
        return
    if _is_trained(folder):
        log.warning("%s is trained again, since %s", job.out, cause)
    _train(job, None)


def update_scores(store: Path, run_dir: Path, *, forced: bool) -> None:
    """The workflow's evaluate job."""
    from hubwarp.evaluation.evaluate import evaluate

    folder = run_dir.resolve()
    waiting = next_version(folder)
    latest = waiting if _is_trained(waiting) else run_dir
    if forced or not _is_scored_by(fingerprint(evaluate.__module__), latest):
        evaluate(store, latest)
    else:
        log.info(_CURRENT, latest)
    if latest == waiting:
        promote(waiting, folder)


def _train(job: Job, address: HostAddress | None) -> Path:
    """Returns the folder in which it has trained."""
    folder = job.out.resolve()
    if _is_trained(folder) or next_version(folder).exists():
        check_replaceable(folder, RUN)
        job = job.model_copy(update={"out": next_version(folder)})
    launch(TRAIN, job, address)
    return job.out


def _clear_next(folder: Path) -> None:
    """A replacement that was trained but never put in use is a finished model too."""
    if _is_trained(waiting := next_version(folder)):
        check_replaceable(waiting, RUN)
        set_aside(waiting, folder)


def _is_trained(folder: Path) -> bool:
    return (folder / RUN.file_name).exists()


def _why_stale(folder: Path, wanted: dict[str, str]) -> str | None:
    with suppress(HubwarpError):
        if holds(folder, TRAINED):
            found = RUN.read(folder).made_for or wanted | {"code": "an earlier version's"}
            other = [key for key in wanted if found.get(key) != wanted[key]]
            return f"it is from other {' and '.join(other)}" if other else None
    return "a file of it is missing or damaged"


def _is_scored_by(code: str, folder: Path) -> bool:
    try:
        return holds(folder, EVALUATED) and SCORES.read(folder).code == code
    except HubwarpError:
        return False
