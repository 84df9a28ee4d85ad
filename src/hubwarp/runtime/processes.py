"""What every process sets when it starts, and how its end is told."""

import atexit
import ctypes
import gc
import os
import signal
import sys

from hubwarp.errors import killed_by
from hubwarp.progress import log_file

_PR_SET_PDEATHSIG = 1


def spare_the_collector() -> None:
    """torch's import makes a million lasting objects; scanning them costs a short job a sixth."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def ending(name: str, status: int) -> str:
    """The message about a child that has failed without saying why."""
    how = f"was {killed_by(-status)}" if status < 0 else f"exited with status {status}"
    return f"{name} {how}; see {log_file() or 'the output above'}"


def end_with_parent(parent: int) -> None:
    """Has Linux kill this process when its parent dies, which it may have done already."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)
