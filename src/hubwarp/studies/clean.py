"""`hubwarp clean`: the runs, stores, partitions and probes that some configs do not use."""

import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from hubwarp.config.settings import Settings
from hubwarp.evaluation.records import find_store
from hubwarp.files import is_ours
from hubwarp.studies.plan import Plan
from hubwarp.studies.reruns import Reruns
from hubwarp.studies.stamps import RESULTS, STAMPS, result_of
from hubwarp.versions import next_version

_LOGS = Path("results/_logs")


def clean(plans: Sequence[Plan], *, delete: bool) -> None:
    sizes = {folder: _size(folder) for folder in unused(plans)}
    if not sizes:
        print("these configs use everything under results/_runs and results/_stages")
        return
    for folder, size in sizes.items():
        print(f"{_in_bytes(size):>7}  {folder}")
        if delete:
            _remove(folder)
    total = f"{_in_bytes(sum(sizes.values()))} in {len(sizes):,} folder{'s' * (len(sizes) > 1)}"
    print(
        f"deleted {total}"
        if delete
        else f"these configs do not use {total}. Nothing was deleted; to do so, add --delete"
    )


def unused(plans: Sequence[Plan]) -> list[Path]:
    used = {folder.resolve() for plan in plans for folder in _used(plan)}
    parents = dict.fromkeys(parent for parent, _ in RESULTS.values())
    folders = (folder for parent in parents for folder in sorted(parent.glob("*")))
    return [each for each in folders if each.resolve() not in used and _is_result(each)]


def _used(plan: Plan) -> Iterator[Path]:
    yield from (result_of(stage, name) for stage in ("import", "reorder") for name in plan.graphs)
    yield from (result_of("partition", name) for name in plan.partitions)
    yield from (result_of("probe", name) for name in plan.probes)
    reruns = Reruns(plan)
    for name, job in plan.runs.items():
        folder = result_of("train", name)
        runs = [folder, next_version(folder), reruns.shorter_run(name)]
        if weights := Settings.model_validate_json(job.settings).train.initial_weights:
            runs.append(weights.parent)
        for run in filter(None, runs):
            yield run
            yield from filter(None, [find_store(run)])


def _is_result(path: Path) -> bool:
    """What a user has put or linked there is left alone. A probe's folder has no mark."""
    if path.is_symlink() or not path.is_dir():
        return False
    return is_ours(path) or {each.name for each in path.iterdir()} <= {"probe.json"}


def _size(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def _in_bytes(size: int) -> str:
    return tqdm.format_sizeof(size, "B")


def _remove(folder: Path) -> None:
    """Its records go first, so that what a kill leaves does not look finished."""
    for stage, (parent, files) in RESULTS.items():
        if folder.parent == parent:
            for name in files:
                (folder / name).unlink(missing_ok=True)
            shutil.rmtree(STAMPS / stage / folder.name, ignore_errors=True)
            (_LOGS / stage / f"{folder.name}.log").unlink(missing_ok=True)
    shutil.rmtree(folder)
