"""Writing files so that nothing half done looks finished, and reading versioned records."""

import fcntl
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from hubwarp.errors import HubwarpError

_MARK = ".hubwarp"
_PIECE_BYTES, _READ_BYTES, _HASHING_THREADS = 4 * 2**20, 2**16, 8


def user_path(text: str) -> Path:
    """With `~` expanded. An unknown `~user` stays as it is, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hash_files(folder: Path, paths: Iterable[Path]) -> str:
    """A short hash of their names within `folder` and their bytes, which threads read in pieces."""

    def hash_piece(piece: tuple[str, int]) -> str:
        (name, start), found = piece, hashlib.sha256()
        with (folder / name).open("rb") as file:
            file.seek(start)
            for _ in range(_PIECE_BYTES // _READ_BYTES):
                found.update(file.read(_READ_BYTES))
        return found.hexdigest()

    pieces = [
        (str(path.relative_to(folder)), start)
        for path in sorted(paths)
        for start in range(0, path.stat().st_size, _PIECE_BYTES)
    ]
    with ThreadPoolExecutor(_HASHING_THREADS) as pool:
        return digest([pieces, list(pool.map(hash_piece, pieces))])


@contextmanager
def unchanged(paths: Iterable[Path]) -> Iterator[None]:
    """Fails if a file is written meanwhile, even if it is restored or the block fails of it."""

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


def digest(value: object) -> str:
    """A short hash of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:12]


@contextmanager
def new_file(path: Path) -> Iterator[Path]:
    """Yields a temporary name, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def check_new(path: Path) -> None:
    """For a file that the user will edit, and that is therefore never replaced."""
    if path.exists():
        raise HubwarpError(f"{path} exists; edit it, or delete it first")
    if file := next((each for each in path.parents if each.is_file()), None):
        raise HubwarpError(f"{file} is a file; name a folder")


def is_other_table(path: Path, heading: str) -> bool:
    """Whether a file has rows under a first line that does not begin with this pattern."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return not re.match(heading, file.readline()) and bool(file.readline())


def check_own_table(path: Path, heading: str) -> None:
    """Before a table is replaced, which a slip of the hand could make a user's own."""
    if is_other_table(path, heading):
        raise HubwarpError(
            f"{path} holds something that this command did not write; name another, or delete it"
        )


def check_room(folder: Path, needed: int, task: str) -> None:
    """Refuses to write what the disk cannot hold, before the time is spent."""
    if needed > (free := shutil.disk_usage(folder).free):
        raise HubwarpError(
            f"{task} takes {needed:,} more bytes, but the disk has {free:,} free; make room, or "
            "work in another directory"
        )


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Waits for any other process that holds this file. A kill releases it."""
    with path.open("a") as file:
        with suppress(OSError):  # Some network file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def empty_folder(path: Path, kind: "Record", keep: str | None = None) -> None:
    """Makes `path` an empty folder, marked with its kind. It empties no folder of another kind.

    The record goes first and the mark stays, so what a kill leaves is neither finished nor foreign.
    """
    check_replaceable(path, kind)
    path.mkdir(parents=True, exist_ok=True)
    (path / kind.file_name).unlink(missing_ok=True)
    for each in list(path.iterdir()):
        if each.name not in (_MARK, keep):
            shutil.rmtree(each) if each.is_dir() and not each.is_symlink() else each.unlink()
    (path / _MARK).write_text(kind.format)


@contextmanager
def new_folder(
    path: Path, kind: "Record", replace: Callable[[Path, Path], None] | None = None
) -> Iterator[Path]:
    """Yields a temporary folder, which replaces `path` if the block succeeds.

    If `path` holds a finished result, `replace` is called with both. By default it is deleted.
    """
    path = path.resolve()
    check_replaceable(path, kind)
    draft = path.with_name(f".{path.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        empty_folder(draft, kind)
        yield draft
        if replace and (path / kind.file_name).exists():
            replace(draft, path)
            return
        if path.exists():
            empty_folder(path, kind)
            shutil.rmtree(path)
        draft.rename(path)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def is_ours(folder: Path) -> bool:
    """Whether `empty_folder` has made it."""
    return (folder / _MARK).is_file()


def check_replaceable(path: Path, kind: "Record") -> None:
    if not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    if not is_ours(path):
        raise HubwarpError(f"{path} holds files that hubwarp did not write; name another folder")
    # A kill or a full disk can leave the mark empty.
    if (held := (path / _MARK).read_text()) not in (kind.format, ""):
        raise HubwarpError(f"{path} holds a {held}, not a {kind.format}; name another folder")


class Fields(BaseModel):
    """The content of a record, or a part of it. Only the fields that were given are written."""

    model_config = ConfigDict(frozen=True, defer_build=True)


Content = TypeVar("Content", bound=Fields)


@dataclass(frozen=True)
class Record(Generic[Content]):
    """A kind of JSON file that states its format and version. docs/formats.md lists them."""

    format: str
    version: int
    """The one that is written. Earlier ones are read too."""
    file_name: str
    model: type[Content]

    def write(self, folder: Path, record: Content) -> None:
        fields = record.model_dump(exclude_unset=True)
        content = {"format": self.format, "version": self.version, **fields}
        with new_file(folder / self.file_name) as draft:
            draft.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")

    def read(self, folder: Path) -> Content:
        path = folder / self.file_name
        damaged = HubwarpError(f"{path} is damaged; delete its folder and run again")
        try:
            content = json.loads(path.read_text(encoding="utf-8"))
        except (FileNotFoundError, NotADirectoryError):
            raise HubwarpError(f"{path} is missing; run the stage that writes it first") from None
        except ValueError:
            raise damaged from None
        if not isinstance(content, dict) or content.pop("format", None) != self.format:
            raise HubwarpError(f"{path} is not a {self.format} file; check the folder's name")
        if (version := content.pop("version", None)) not in range(1, self.version + 1):
            raise HubwarpError(
                f"{path} has format version {version}, and this hubwarp reads {self.version}; "
                "upgrade hubwarp"
            )
        try:
            return self.model.model_validate(content)
        except ValidationError:
            raise damaged from None
