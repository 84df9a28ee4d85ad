"""`hubwarp clean` lists or deletes the runs, stores, partitions and probes that are unused."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from hubwarp.files import remove_own, user_path
from hubwarp.folders import is_bare
from hubwarp.hashing import sha256
from hubwarp.ledger import LEDGER, Ledger
from hubwarp.planning.places import IMPORTS, LOGS, PARTITIONS, PROBES, RUNS, STORES, job_folder
from hubwarp.planning.plan import Plan
from hubwarp.planning.reruns import Reruns
from hubwarp.replacements import next_version, replaced_versions
from hubwarp.runs.records import REFIT, RUN, find_store
from hubwarp.scratch import remove_abandoned

# Each kind of result has the file name of its record, and the stages that write the result.
_KINDS = {
    IMPORTS: ("meta.json", ["import"]),
    STORES: ("meta.json", ["reorder"]),
    PARTITIONS: ("meta.json", ["partition"]),
    PROBES: ("probe.json", ["probe"]),
    RUNS: (RUN.file_name, ["train", "evaluate"]),
}
# A run that these files name is kept. `runs.csv` is left out, since it lists every finished run.
_NAMING_RUNS = ("*/*.csv", "*/*.yaml", "*/diagnostics/*.csv")
_GIVEN_NAME = re.compile(r".+-[0-9a-f]{12}(\.next|\.replaced-\d+)?|\..+\.partial")
_RUN_NAME = re.compile(rf"{RUNS.name}/([^\s/,;\"']+)")


def clean(plans: Sequence[Plan], *, delete: bool) -> None:
    used = _used(plans)
    named = _with_sources(_named_in_tables()) - used
    folders = [each for each in _results() if each.resolve() not in used]
    sizes = {each: _size(each) for each in folders if each.resolve() not in named}
    spared = len(folders) - len(sizes)
    if spared:
        print(
            f"kept {_folders(spared)} whose models an experiment's tables name; to free them, run "
            "the workflow, or delete that experiment's folder under results/"
        )
    for folder, size in sizes.items():
        print(f"{_in_bytes(size):>7}  {folder}")
    if delete:
        remove_abandoned(Path())
        for folder in reversed(sizes):  # Runs go first, so a kill leaves no run without its store.
            if not _remove(folder):
                print(f"{folder} stays, with the files that hubwarp did not write")
    total = f"{_in_bytes(sum(sizes.values()))} in {_folders(len(sizes))}"
    if not sizes:
        print("there is nothing to delete under results/_runs and results/_stages")
    elif delete:
        print(f"deleted {total}")
    else:
        print(f"these configs do not use {total}. Nothing was deleted; to do so, add --delete")


def _results() -> Iterator[Path]:
    """Yields the folders of hubwarp's results, but no folder or link that a user has put there."""
    for parent in _KINDS:
        for folder in sorted(parent.glob("*")):
            if folder.is_symlink() or not folder.is_dir():
                continue
            if _is_draft(folder) or _holds_no_file(folder) or any(Ledger(folder).own_files()):
                yield folder


def _used(plans: Sequence[Plan]) -> set[Path]:
    stages: list[Path] = []
    runs: list[Path | None] = []
    for plan in plans:
        stages += [each / name for each in (IMPORTS, STORES) for name in plan.graphs]
        stages += [PARTITIONS / name for name in plan.partitions]
        stages += [PROBES / name for name in plan.probes]
        reruns = Reruns(plan)
        for name, job in plan.runs.items():
            folder = RUNS / name
            runs += [folder, next_version(folder), reruns.shorter_run(name)]
            if start := job.parsed.train.init_from:
                runs.append(user_path(start))
    # A folder that the user has named is kept, since it is a deliberate copy or was made by hand.
    for parent in _KINDS:
        runs += [each for each in parent.glob("*") if not _GIVEN_NAME.fullmatch(each.name)]
    return {folder.resolve() for folder in stages} | _with_sources(filter(None, runs))


def _named_in_tables() -> Iterator[Path]:
    """Yields the runs that the experiments' tables name.

    The files are searched as plain text, so a table counts even after a spreadsheet has saved it.
    """
    for pattern in _NAMING_RUNS:
        for table in filter(Path.is_file, RUNS.parent.glob(pattern)):
            text = table.read_text("utf-8", "replace")
            yield from (RUNS / name for name in _RUN_NAME.findall(text))


def _with_sources(runs: Iterable[Path]) -> set[Path]:
    """Returns the runs, every earlier run in their chains of warm starts, and all their stores."""
    found: set[Path] = set()
    waiting = list(runs)
    while waiting:
        run = waiting.pop().resolve()
        if run not in found:
            found.add(run)
            waiting += _started_from(run)
    stores = (find_store(each) for run in found for each in (run, run / REFIT))
    return found | {store.resolve() for store in stores if store}


def _started_from(run: Path) -> Iterator[Path]:
    """Yields the run that `train.init_from` named, and any replaced version with those weights.

    The earlier run may have been moved, so a folder of its name beside `run` is yielded too.
    """
    record = RUN.find(run)
    if record is None or not (start := record.settings["train"].get("init_from")):
        return
    for folder in (user_path(start), run.parent / Path(start).name):
        yield folder
        for version in replaced_versions(folder):
            weights = version / "model.pt"
            if weights.is_file() and sha256(weights) == record.own_code.get("train.init_from"):
                yield version


def _is_draft(folder: Path) -> bool:
    """Returns whether the folder is a draft that a killed stage has left."""
    return folder.match(".*.partial")


def _holds_no_file(folder: Path) -> bool:
    """Returns whether the folder is empty, or is the remains of an interrupted deletion."""
    if is_bare(folder):
        return True
    left = (each for each in folder.rglob("*") if not each.is_dir() and each.name != LEDGER)
    return bool(Ledger(folder).kind) and not any(left)


def _size(folder: Path) -> int:
    files = folder.rglob("*") if _is_draft(folder) else Ledger(folder).own_files()
    return sum(path.lstat().st_size for path in files if not path.is_dir())


def _in_bytes(size: int) -> str:
    return tqdm.format_sizeof(size, "B")


def _folders(count: int) -> str:
    return "1 folder" if count == 1 else f"{count:,} folders"


def _remove(folder: Path) -> bool:
    """Deletes a result and its logs, and returns whether the folder is gone.

    The record is deleted before the other files, so a partly deleted result never looks finished.
    """
    if _is_draft(folder):
        shutil.rmtree(folder)
        return True
    record, stages = _KINDS[folder.parent]
    for log in (LOGS / stage / f"{folder.name}.log" for stage in stages):
        shutil.rmtree(job_folder(log), ignore_errors=True)
        log.unlink(missing_ok=True)
    if Ledger(folder / REFIT).kind:
        remove_own(folder / REFIT / record)
        Ledger(folder / REFIT).remove_folder()
    remove_own(folder / record)
    remove_abandoned(folder)
    return Ledger(folder).remove_folder()
