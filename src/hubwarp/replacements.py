"""The versions of a result lie side by side, so that a new version destroys no earlier one.

NAME               the one in use
NAME.next          its replacement, while that is being made
NAME.replaced-N    the earlier ones, until `hubwarp clean` removes them
"""

import glob
import itertools
import re
from contextlib import suppress
from pathlib import Path

from hubwarp.progress import log


def next_version(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.next")


def replaced_versions(folder: Path) -> list[Path]:
    return sorted(folder.parent.glob(f"{glob.escape(folder.name)}.replaced-*"))


def is_other_version(folder: Path) -> bool:
    """Returns whether the folder is a replacement or a replaced version, and so not in use."""
    return bool(re.search(r"\.(next|replaced-\d+)$", folder.name))


def set_aside(version: Path, folder: Path) -> None:
    """Renames `version` to the first free NAME.replaced-N of `folder`."""
    names = (folder.with_name(f"{folder.name}.replaced-{number}") for number in itertools.count(1))
    kept = version.rename(next(name for name in names if not name.exists()))
    log.info("kept the earlier version as %s", kept)


def promote(version: Path, folder: Path) -> None:
    """Puts a finished version in use. A kill between the renames leaves both versions whole."""
    with suppress(OSError):  # Snakemake makes an empty folder for a job's outputs.
        folder.rmdir()
    if folder.exists():
        set_aside(folder, folder)
    version.rename(folder)
