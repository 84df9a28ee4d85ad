"""This module is the logger plugin by which `hubwarp run` shows a workflow's events.

Snakemake's own account of the workflow still goes to `.snakemake/log/`.
"""

import logging
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

from snakemake_interface_logger_plugins.base import LogHandlerBase
from snakemake_interface_logger_plugins.common import LogEvent

from hubwarp.display import RunningJob, open_display, time_since
from hubwarp.errors import killed_by
from hubwarp.planning import messages
from hubwarp.status import WANTED_VARIABLE

_ERROR = "hubwarp: error: "
_HASH = re.compile(r"-[0-9a-f]{12}\b")
_PARTS = re.compile(r"-k(\d+)-l(\d+)$")


class LogHandler(LogHandlerBase):
    """Shows the running jobs and each failure, and at the end says how the workflow went."""

    writes_to_stream = True
    writes_to_file = False
    has_filter = True
    has_formatter = True
    needs_rulegraph = False

    def __post_init__(self) -> None:
        # Events come through a queue, so a display opened on an event could miss a job's output.
        self._display = open_display()
        self._users_folder = Path.cwd()
        self._folder = Path.cwd()
        """The folder in which Snakemake works, which --directory may name."""
        self._run_titles: dict[str, str] = {}
        self._remote_jobs: set[int] = set()
        self._failed_jobs: set[int] = set()
        self._is_interrupted = False
        self._is_up_to_date = False
        self._is_closed = False
        os.environ[WANTED_VARIABLE] = "1"
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            signal.signal(signal.SIGINT, self._interrupt)

    def _interrupt(self, number: int, frame: FrameType | None) -> None:
        """Notes a Ctrl-C, which kills the jobs too, often before Snakemake reports it."""
        self._is_interrupted = True
        raise KeyboardInterrupt

    def emit(self, record: logging.LogRecord) -> None:
        fields = vars(record)
        event = fields.get("event")
        if messages.RUN_TITLES in fields:
            self._run_titles = fields[messages.RUN_TITLES]
        elif event == LogEvent.WORKFLOW_STARTED:
            self._folder = Path(fields["cwd"])
        elif event == LogEvent.RUN_INFO:
            self._display.total = fields["stats"]["total"]
        elif event == LogEvent.JOB_INFO:
            self._start(fields)
        elif event == LogEvent.JOB_FINISHED:
            self._display.remove(fields["job_id"])
        elif event == LogEvent.PROGRESS:
            self._display.done = fields["done"]
        elif event == LogEvent.JOB_ERROR:
            self._fail(fields)
        else:
            self._read(record.getMessage(), record.levelno)

    def _start(self, job: dict[str, Any]) -> None:
        title = job["rule_msg"] or job["rule_name"]
        if (run := job["wildcards"].get("run")) in self._run_titles:
            title = title.replace(run, self._run_titles[run])
        else:
            title = _PARTS.sub(r" (parts: \1, hops: \2)", _HASH.sub("", title))
        if not job["local"]:
            self._remote_jobs.add(job["jobid"])
        self._failed_jobs.discard(job["jobid"])  # Snakemake may try a job again.
        log = self._folder / job["log"][0] if job["log"] else None
        self._display.add(job["jobid"], RunningJob(title, log))

    def _fail(self, error: dict[str, Any]) -> None:
        job = self._display.remove(error["jobid"])
        if self._is_interrupted:
            return
        self._failed_jobs.add(error["jobid"])
        logs = [self._folder / each for each in error["log"] if (self._folder / each).exists()]
        if error["jobid"] in self._remote_jobs:  # A local job has printed its own error.
            told = _errors_in(logs)
            self._display.say(told or _ERROR + messages.executors_reason(error["rule_msg"] or ""))
        self._display.say(f"  job: {job.title if job else error['rule_name']}")
        for log in logs:
            is_near = log.is_relative_to(self._users_folder)
            self._display.say(f"  log: {log.relative_to(self._users_folder) if is_near else log}")

    def _read(self, text: str, level: int) -> None:
        """Acts on a message that has no event of its own."""
        if messages.says_nothing_is_to_do(text):
            self._is_up_to_date = True
        elif submitted := messages.submission_in(text):
            self._display.note(submitted[0], f"submitted as Slurm job {submitted[1]}")
        elif number := messages.fatal_signal_in(text):
            if not self._is_interrupted:
                self._display.say(f"{_ERROR}a job was {killed_by(number)}; run again to resume")
        elif messages.follows_a_failure(text) and (self._failed_jobs or self._is_interrupted):
            return
        elif messages.concerns_the_user(text, level):
            self._display.say(text)

    def close(self) -> None:
        super().close()
        if self._is_closed:  # `logging` closes every handler again as Python ends.
            return
        self._is_closed = True
        with suppress(OSError):
            sys.stdout.flush()
        if ending := self._ending():
            self._display.say(f"\n{ending}")
        self._display.close()

    def _ending(self) -> str:
        display = self._display
        if self._is_up_to_date:
            return "Nothing to be done: everything is up to date."
        if not display.total:
            return "Stopped before any job started." if self._is_interrupted else ""
        if display.done == display.total:
            jobs = "1 job" if display.total == 1 else f"{display.total} jobs"
            return f"Finished {jobs} in {time_since(display.began)}."
        done = f"{display.done} of {display.total} jobs are done"
        if self._failed_jobs:
            failed = "A job" if len(self._failed_jobs) == 1 else f"{len(self._failed_jobs)} jobs"
            return f"{failed} failed, and {done}. After the fix, run the same command to go on."
        return f"Stopped, and {done}. Run the same command to go on from here."


def _errors_in(logs: list[Path]) -> str:
    """Returns the errors that a cluster's job has printed into the cluster's log."""
    lines = []
    for log in logs:
        with suppress(OSError):
            lines += log.read_text("utf-8", "replace").splitlines()
    return "\n".join(dict.fromkeys(line for line in lines if line.startswith(_ERROR)))
