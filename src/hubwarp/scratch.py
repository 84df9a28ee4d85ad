"""A command works in a hidden scratch folder, which a later command removes after a kill."""

import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from hubwarp.hashing import digest
from hubwarp.ledger import Ledger

_NAME = re.compile(r"\.hubwarp-(?P<host>[0-9a-f]{12})-(?P<process>\d+)-\w+")
_SECONDS_UNTIL_ABANDONED = 7 * 24 * 3600
"""Another machine's folder is left alone this long, since its process cannot be looked up."""


@contextmanager
def scratch_in(parent: Path) -> Iterator[Path]:
    """Yields a new folder in `parent`, whose name tells which process it belongs to."""
    parent.mkdir(parents=True, exist_ok=True)
    remove_abandoned(parent)
    prefix = f".hubwarp-{_this_host()}-{os.getpid()}-"
    with tempfile.TemporaryDirectory(dir=parent, prefix=prefix) as name:
        # The folder is never finished, so no time is spent on hashing what is written in it.
        Ledger(Path(name)).begin("hubwarp-scratch", "never.json")
        yield Path(name)


def remove_abandoned(parent: Path) -> None:
    for folder in parent.glob(".hubwarp-*"):
        with suppress(OSError):  # Another command may have just removed it.
            if _is_abandoned(folder):
                shutil.rmtree(folder)


def _is_abandoned(folder: Path) -> bool:
    named = _NAME.fullmatch(folder.name)
    if not named:
        return False
    if named["host"] == _this_host():
        return not psutil.pid_exists(int(named["process"]))
    return time.time() - folder.stat().st_mtime > _SECONDS_UNTIL_ABANDONED


def _this_host() -> str:
    return digest(socket.gethostname())
