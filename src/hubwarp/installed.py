"""This module identifies the installed code by a hash.

Records keep the hash to inform users. A new hash renews tables and figures, and reruns no other
stage.
"""

import json
from functools import cache
from pathlib import Path

import hubwarp._native as _native
from hubwarp.hashing import digest, sha256

_PACKAGE = Path(__file__).parent
# The build writes the hash that each file under kernels/ had.
_KERNEL_HASHES = Path(_native.__file__).with_name("_native_sources.json")


@cache
def installed_code() -> str:
    """Returns a hash of hubwarp's Python files and templates, and of the kernels as built."""
    sources = [*sorted(_PACKAGE.rglob("*.py")), *sorted(_PACKAGE.glob("reports/page/*.jinja"))]
    return digest([sha256(path) for path in (*sources, _KERNEL_HASHES)])


def edited_since_build(kernels: Path) -> list[str]:
    """Returns the names of the files in `kernels` that were edited or deleted since the build."""
    return [
        name
        for name, built in json.loads(_KERNEL_HASHES.read_text()).items()
        if not (kernels / name).is_file() or sha256(kernels / name) != built
    ]
