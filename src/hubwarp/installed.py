"""Which code is installed. Records keep its hash, which informs users and reruns no stage."""

import json
from functools import cache
from pathlib import Path

import hubwarp._native as _native
from hubwarp.files import digest, sha256

_PACKAGE = Path(__file__).parent
# The build writes the hash that each file under kernels/ had.
_KERNEL_HASHES = Path(_native.__file__).with_name("_native_sources.json")


@cache
def installed_code() -> str:
    """A hash of hubwarp's Python files, and of the kernels' sources as they were built."""
    return digest([sha256(path) for path in (*sorted(_PACKAGE.rglob("*.py")), _KERNEL_HASHES)])


def edited_since_build(kernels: Path) -> list[str]:
    """The names of the files in this folder that differ from those that were built."""
    return [
        name
        for name, built in json.loads(_KERNEL_HASHES.read_text()).items()
        if not (kernels / name).is_file() or sha256(kernels / name) != built
    ]
