"""What every process sets when it starts, and how its end is told."""

import atexit
import gc

from hubwarp.errors import killed_by
from hubwarp.progress import log_file


def spare_the_collector() -> None:
    """torch's import makes a million lasting objects; scanning them costs a short job a sixth."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def ending(name: str, status: int) -> str:
    """The message about a child that has failed without saying why."""
    how = f"was {killed_by(-status)}" if status < 0 else f"exited with status {status}"
    return f"{name} {how}; see {log_file() or 'the output above'}"
