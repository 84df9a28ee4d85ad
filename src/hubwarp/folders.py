"""This module makes and replaces the folders of stages, by the rule that files.py states."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.files import draft_of, keep_aside
from hubwarp.ledger import LEDGER, STAGE, Ledger
from hubwarp.versioned import Record


def empty_folder(path: Path, kind: Record, keep: str | None = None) -> None:
    """Makes `path` a folder of this kind, and deletes hubwarp's earlier files except `keep`.

    The record is deleted first and the ledger stays, so after a kill the folder looks neither
    finished nor like a user's. A user's files stay too.
    """
    ledger = _without_record(path, kind)
    ledger.remove_own(keep=[keep] if keep else [])
    ledger.begin(kind.format, kind.file_name)


@contextmanager
def new_folder(
    path: Path, kind: Record, replace: Callable[[Path, Path], None] | None = None
) -> Iterator[Path]:
    """Yields a temporary folder, whose files replace hubwarp's in `path` if the block succeeds.

    If `path` holds a finished result and `replace` is given, `replace(draft, path)` is called
    instead.
    """
    path = path.resolve()
    check_replaceable(path, kind)
    draft = draft_of(path)
    shutil.rmtree(draft, ignore_errors=True)
    try:
        empty_folder(draft, kind)
        yield draft
        names = _list_all(draft)
        if replace and (path / kind.file_name).exists():
            replace(draft, path)
        elif path.exists():
            _move_into(path, draft, names, kind)
        else:
            draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _list_all(draft: Path) -> list[str]:
    """Lists all of a draft folder's files in its ledger, and returns their names."""
    ledger = Ledger(draft)
    files = [each for each in sorted(draft.rglob("*")) if each.is_file() and each.name != LEDGER]
    for file in files:
        ledger.add(file, STAGE, file)
    return [str(file.relative_to(draft)) for file in files]


def _move_into(folder: Path, draft: Path, names: list[str], kind: Record) -> None:
    """Moves a draft's files into `folder`, the record last.

    Every step that needs room on the disk comes before the first file is deleted.
    """
    check_replaceable(folder, kind)
    ledger = Ledger(folder)
    if not ledger.kind:
        ledger.begin(kind.format, kind.file_name)
    ledger.settle()
    ledger.add_all(Ledger(draft))
    for name in names:
        keep_aside(folder / name, ledger)
    _without_record(folder, kind).remove_own()
    for name in sorted(names, key=lambda name: name == kind.file_name):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (draft / name).replace(folder / name)


def _without_record(path: Path, kind: Record) -> Ledger:
    """Marks the folder as unfinished by removing its record, and returns its ledger."""
    check_replaceable(path, kind)
    path.mkdir(parents=True, exist_ok=True)
    ledger = Ledger(path)
    keep_aside(path / kind.file_name, ledger)
    (path / kind.file_name).unlink(missing_ok=True)
    return ledger


def check_replaceable(path: Path, kind: Record) -> None:
    """Refuses a user's folder that is not empty, and a hubwarp folder of another kind."""
    if not path.exists():
        return
    held = Ledger(path).kind
    if held and held != kind.format:
        raise HubwarpError(f"{path} holds a {held}, not a {kind.format}; name another folder")
    if not held and not (path.is_dir() and is_bare(path)):
        raise HubwarpError(
            f"{path} holds files that hubwarp did not write; name another folder, or move them away"
        )


def is_bare(folder: Path) -> bool:
    """Returns whether a folder holds nothing but its ledger and the ledger's draft."""
    return all(each.name in (LEDGER, draft_of(Path(LEDGER)).name) for each in folder.iterdir())
