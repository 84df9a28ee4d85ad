"""Says what this machine lacks, before `make` downloads anything. Python 3.6 can run it."""

import os
import platform
import shutil
import sys
import sysconfig
from importlib.util import find_spec
from pathlib import Path

# The torch in requirements.txt has wheels for these.
OLDEST_PYTHON, NEWEST_PYTHON, OLDEST_GLIBC = (3, 11), (3, 14), (2, 28)


def dotted(version: tuple) -> str:
    return ".".join(map(str, version))


def lacks() -> list:
    """A line for each, with its remedy."""
    if sys.platform != "linux":
        return [f"hubwarp needs Linux, not {sys.platform}; on Windows, use WSL 2"]
    python = sys.version_info[:2]
    if not OLDEST_PYTHON <= python <= NEWEST_PYTHON:
        return [
            f"make needs Python {dotted(OLDEST_PYTHON)} to {dotted(NEWEST_PYTHON)}, not "
            f"{dotted(python)}; name one, as in `make run PYTHON=python3.12`"
        ]
    found, glibc = [], platform.libc_ver()[1]
    if not glibc or tuple(map(int, glibc.split(".")[:2])) < OLDEST_GLIBC:
        found.append(
            f"torch's wheels need glibc {dotted(OLDEST_GLIBC)}, and this system has "
            f"{glibc or 'none'}; use a container of a newer Linux"
        )
    if not find_spec("ensurepip"):
        found.append(f"Python cannot make an environment; install python{dotted(python)}-venv")
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        found.append(
            f"Python's headers are missing; install python{dotted(python)}-dev (or -devel)"
        )
    compilers = os.environ.get("CXX", "").split()[:1] or ["c++", "g++", "clang++"]
    if not any(map(shutil.which, compilers)):
        found.append("there is no C++ compiler; install g++, or name one in CXX")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(f"hubwarp: error: {line}" for line in lacks()) or 0)
