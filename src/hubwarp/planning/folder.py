"""This module guards the working directory, which holds `results/`.

It lets one workflow run there at a time, and saves the outputs that the user has edited.
"""

import fcntl
import os
from collections.abc import Callable, Iterable
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.files import keep_aside
from hubwarp.ledger import FIGURE, TABLE, Ledger

_METADATA = Path(".snakemake")
_LOCK = _METADATA / "hubwarp.alive"
# Snakemake reads the workflow again for each `module` statement that names it. The locked folders
# are remembered so that the process does not then wait for its own lock.
_held: set[Path] = set()


def check_writable(folder: Path) -> None:
    """Raises an error unless a workflow can write in the folder, or can create the folder."""
    for wanted in (folder / _METADATA, folder / "results"):
        nearest = next(filter(os.path.lexists, (wanted, *wanted.absolute().parents)))
        if not nearest.is_dir():
            kind = "a file" if nearest.exists() else "a broken link"
            raise HubwarpError(
                f"{nearest.absolute()} is {kind}, but the workflow needs a folder there; move it "
                "away, or name another folder with --directory (a config goes after --configfile)"
            )
        _check_access(nearest)
    if (folder / _LOCK).exists():
        _check_access(folder / _LOCK)


def _check_access(path: Path) -> None:
    if not os.access(path, os.W_OK):
        raise HubwarpError(
            f"{path.absolute()} is read-only; get the right to write there, or copy the config "
            "and name another folder with --directory"
        )


def lock_folder(on_wait: Callable[[str], object] | None) -> bool:
    """Locks the working directory until this process ends, and returns whether to go ahead.

    If another process holds the lock, the function passes a message to `on_wait` and waits, or
    returns False if `on_wait` is None. On a disk without file locks, it returns True with no lock.
    """
    if Path.cwd() in _held:
        return True
    _METADATA.mkdir(exist_ok=True)
    held = os.open(_LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    try:
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        if on_wait is None:
            os.close(held)
            return False
        on_wait(
            f"another workflow is running in {Path.cwd()}, so this waits until it ends. To run "
            "both at once, give each a folder of its own with --directory"
        )
        fcntl.flock(held, fcntl.LOCK_EX)
    except OSError:
        if on_wait:
            on_wait("this disk has no file locks, so take care to run one workflow at a time here")
    _held.add(Path.cwd())
    return True


def keep_edited(outputs: Iterable[Path]) -> None:
    """Renames the outputs that the user has edited or added, before Snakemake deletes them.

    A file counts as the user's unless its folder's `Ledger` lists it as hubwarp wrote it. The new
    name is `<name>.kept-<number>`.
    """
    for path in outputs:
        writer = FIGURE if path.suffix in (".png", ".pdf") else TABLE
        keep_aside(path, Ledger(path.parent), writer)
