"""This module writes files so that nothing half done looks finished.

One rule holds for all that is written: hubwarp replaces or deletes only a file that its ledger
lists and that nobody has changed since, and never a folder that holds any other file.
"""

import fcntl
import itertools
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.heartbeat import queueing
from hubwarp.ledger import STAGE, Ledger
from hubwarp.progress import log


def user_path(text: str) -> Path:
    """Expands `~` in a path. An unknown `~user` stays, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


@contextmanager
def unchanged(paths: Iterable[Path]) -> Iterator[None]:
    """Raises an error if any of the files is written during the block.

    The error is raised even if the file was restored, or if the change made the block itself fail.
    """

    def state(path: Path) -> tuple[int, ...] | None:
        with suppress(FileNotFoundError):
            status = path.stat()
            return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return None

    def check() -> None:
        for path, earlier in before.items():
            if state(path) != earlier:
                raise HubwarpError(
                    f"{path} changed while it was being read; run again once it is complete"
                ) from None

    before = {path: state(path) for path in paths}
    try:
        yield
    except Exception:
        check()
        raise
    check()


@contextmanager
def new_file(path: Path, writer: str = STAGE) -> Iterator[Path]:
    """Yields a temporary name, which becomes `path` if the block succeeds.

    `writer` names the kind of file, so that a log, for example, never replaces a table.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(path)
    draft.unlink(missing_ok=True)
    try:
        yield draft
        put_in_place(draft, path, writer)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str, writer: str = STAGE) -> None:
    with new_file(path, writer) as draft:
        draft.write_text(text, encoding="utf-8")


def put_in_place(draft: Path, path: Path, writer: str = STAGE) -> None:
    """Renames a finished file to `path`, and lists the file in the ledger.

    If a user's file has that name, this raises an error. In a stage's own folder, however, the
    output can take no other name, so there the user's file is renamed.
    """
    ledger = Ledger.of(path, writer)
    is_content = writer == STAGE and bool(ledger.kind)
    if is_content:
        keep_aside(path, ledger)
    else:
        check_output(path, writer)
    ledger.add(path, writer, None if is_content and ledger.is_unfinished else draft)
    draft.replace(path)


def check_output(path: Path, writer: str) -> None:
    """Refuses a path at which `writer` would replace a user's file."""
    if _is_in_the_way(path, Ledger.of(path, writer), writer):
        raise HubwarpError(
            f"{path} holds something that this command did not write, or it was changed since; "
            "name another output, or move or delete that one"
        )


def keep_aside(path: Path, ledger: Ledger, writer: str = STAGE) -> None:
    """Renames whatever a user has at a path that hubwarp needs."""
    if _is_in_the_way(path, ledger, writer):
        names = (path.with_name(f"{path.name}.kept-{number}") for number in itertools.count(1))
        kept = path.rename(next(name for name in names if not os.path.lexists(name)))
        log.warning("%s is not as hubwarp wrote it, so it is kept as %s", path, kept.name)


def remove_own(path: Path, writer: str = STAGE) -> None:
    """Deletes the file if `writer` wrote it and nobody has changed it since."""
    if Ledger.of(path, writer).owns(path, writer):
        path.unlink()


def _is_in_the_way(path: Path, ledger: Ledger, writer: str) -> bool:
    if path.is_symlink() or (path.exists() and not path.is_file()):
        return True
    # An empty file, as mktemp makes, has nothing to lose.
    return path.exists() and path.stat().st_size > 0 and not ledger.owns(path, writer)


def draft_of(path: Path) -> Path:
    return path.with_name(f".{path.name}.partial")


def write_new(path: Path, text: str) -> None:
    """Writes a file for the user to edit. No ledger lists the file, so it is never replaced."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = draft_of(path)
    try:
        draft.write_text(text, encoding="utf-8")
        check_new(path)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_new(path: Path) -> None:
    """Refuses a path that exists already, or that lies below a file."""
    if os.path.lexists(path):
        raise HubwarpError(f"{path} exists; edit it, or delete it first")
    if file := next((each for each in path.parents if each.is_file()), None):
        raise HubwarpError(f"{file} is a file; name a folder")


def check_room(folder: Path, needed: int, task: str) -> None:
    """Refuses a task whose `needed` bytes the disk cannot hold, before the time is spent."""
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise HubwarpError(
            f"{task} takes {needed:,} more bytes, but the disk has {free:,} free",
            "make room, or work in another directory",
        )


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for an exclusive lock on the file, and holds it. A kill releases the lock."""
    with path.open("a") as file:
        with queueing(), suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        yield
