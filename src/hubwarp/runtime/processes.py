"""Child processes that end with their parent, and tell it why they failed."""

import atexit
import ctypes
import gc
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

from hubwarp.progress import log_file

_PR_SET_PDEATHSIG = 1
_SECONDS_TO_END = 10
_REPORT = "hubwarp-report "


class Report(NamedTuple):
    cause: str
    explained: bool
    """Whether it is a message for the user, rather than a fault's."""

    def send(self) -> None:
        """To the parent, on standard error, which works on a full disk and through srun."""
        sys.stderr.write(f"\n{_REPORT}{json.dumps(self)}\n")
        sys.stderr.flush()


def spare_the_collector() -> None:
    """torch's import makes a million lasting objects; scanning them costs a short job a sixth."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


def end_with_parent(parent: int) -> None:
    """Has Linux kill this process when its parent dies, which it may have done already."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os.kill(os.getpid(), signal.SIGKILL)


class Child:
    """A command whose standard error is collected. It never outlives the `with` block."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.reports: list[Report] = []
        self._lines: list[str] = []
        self._echoes = not log_file()  # The children's log lines then come this way too.
        parent = os.getpid()
        self.process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
            preexec_fn=lambda: end_with_parent(parent),
        )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def output(self) -> str:
        return "".join(self._lines)

    def _read(self) -> None:
        assert self.process.stderr is not None
        with self.process.stderr as lines:
            for line in lines:
                with suppress(OSError, ValueError):  # The children need their reader to the end.
                    self._take(line)

    def _take(self, line: str) -> None:
        if line.startswith(_REPORT):
            self.reports.append(Report(*json.loads(line.removeprefix(_REPORT))))
            self._echoes &= not self.reports[0].explained  # What follows is its aftermath.
        elif line.strip():
            self._lines.append(line)
            if self._echoes:
                sys.stderr.write(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.process.poll() is None:
            self._echoes = False  # torchrun answers a signal with a traceback.
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_SECONDS_TO_END)
        self.process.kill()
        self.process.wait()
        self._reader.join(_SECONDS_TO_END)
