"""This module describes the software and the hardware that a run used."""

import platform
import re
import subprocess
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from hubwarp.runtime.world import World

_CHECKOUT = Path(__file__).resolve().parents[3]


def provenance(world: World) -> dict[str, Any]:
    return {
        "versions": versions(),
        "commit": commit(),
        "hardware": {
            "device": world.device_name,
            "cards": world.gpus,
            "backend": world.backend,
            "threads_per_rank": torch.get_num_threads(),
            "platform": platform.platform(),
        },
    }


def versions() -> dict[str, str | None]:
    own = {
        "hubwarp": version("hubwarp"),
        "torch": str(torch.__version__),
        "numpy": version("numpy"),
    }
    return own | {"python": platform.python_version(), "cuda": torch.version.cuda}


def cpu_name() -> str:
    listed = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.*)", listed.read_text() if listed.exists() else "", re.M)
    return model[1] if model else platform.machine()


@cache
def commit() -> str | None:
    """Returns the commit that hubwarp runs or was built from. `-dirty` marks uncommitted edits."""
    built = Path(__file__).parents[1] / "_commit.txt"
    if built.exists():
        return built.read_text().strip() or None
    if not ((_CHECKOUT / ".git").exists() and (_CHECKOUT / "src" / "hubwarp").is_dir()):
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        return subprocess.check_output(
            command, cwd=_CHECKOUT, text=True, stderr=subprocess.DEVNULL
        ).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
