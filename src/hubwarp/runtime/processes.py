"""This module tunes a new process's garbage collector, and describes a child's failure."""

import atexit
import gc

from hubwarp.errors import HubwarpError, killed_by
from hubwarp.progress import log_file


def spare_the_collector() -> None:
    """Makes full garbage collections rare, and skips the one at exit.

    Importing torch makes a million lasting objects, and scanning them takes a sixth of a short job.
    """
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def ending(name: str, status: int) -> HubwarpError:
    """Returns the error for a child process that has failed without saying why."""
    how = f"was {killed_by(-status)}" if status < 0 else f"exited with status {status}"
    return HubwarpError(f"{name} {how}", see_the_log())


def see_the_log() -> str:
    return f"see {log_file() or 'the output above'}"
