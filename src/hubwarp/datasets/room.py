"""Refusing to write what the disk cannot hold, before the time is spent."""

import shutil
from pathlib import Path

from hubwarp.errors import HubwarpError


def check_room(folder: Path, needed: int, task: str) -> None:
    if needed > (free := shutil.disk_usage(folder).free):
        raise HubwarpError(
            f"{task} takes {needed:,} more bytes, but the disk has {free:,} free; make room, or "
            "work in another directory"
        )
