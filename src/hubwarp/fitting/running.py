"""This module runs the workflow in a process of its own, and shows how far training has come."""

import os
import signal
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from hubwarp.errors import HubwarpError
from hubwarp.planning.job_state import first_error, forget_errors
from hubwarp.planning.places import LOGS, RUNS
from hubwarp.planning.plan import Plan
from hubwarp.printable import printable
from hubwarp.progress import log
from hubwarp.runs.records import EVALUATED, holds
from hubwarp.status import read_status

_WARNING = "hubwarp: warning: "
_SECONDS_BETWEEN_LOOKS = 1.0
_SECONDS_TO_STOP = 20.0
_LAST_LINES = 20


def run_workflow(folder: Path, config: str, plan: Plan) -> None:
    """Runs `hubwarp run` in the folder, and raises the error of a job that fails.

    An interrupt stops the workflow, and is raised again. The workflow also ends if this process is
    killed.
    """
    forget_errors(folder)
    command = [sys.executable, "-P", "-m", "hubwarp", f"--parent={os.getpid()}"]
    command += ["run", "--configfile", config]
    # A notebook's backend for figures cannot be loaded outside its kernel.
    environment = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    with tempfile.TemporaryFile("w+", errors="replace") as output:
        workflow = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
        try:
            _show_progress(workflow, folder, plan)
        finally:
            _stop(workflow)
        output.seek(0)
        lines = output.read().splitlines()
    for warning in dict.fromkeys(line for line in lines if line.startswith(_WARNING)):
        log.warning("%s", warning.removeprefix(_WARNING))
    if workflow.returncode:
        ending = "\n".join([f"the workflow in {folder} failed:", *lines[-_LAST_LINES:]])
        raise first_error(folder) or HubwarpError(ending)


def _show_progress(workflow: subprocess.Popen[bytes], folder: Path, plan: Plan) -> None:
    """Shows the finished runs, and the status of one that trains, until the workflow ends.

    The titles and the status are those of `hubwarp run`, in one line, which a notebook can redraw.
    """
    titles = plan.run_titles()
    layout = "{n} of {total} runs |{bar:20}| {elapsed}{postfix}"
    with tqdm(total=len(titles), file=sys.stdout, bar_format=layout) as bar:
        while workflow.returncode is None:
            with suppress(subprocess.TimeoutExpired):
                workflow.wait(_SECONDS_BETWEEN_LOOKS)
            waiting = [run for run in titles if not holds(folder / RUNS / run, EVALUATED)]
            states = (
                f"{titles[run]}: {'; '.join(status)}"
                for run in waiting
                if (status := read_status(folder / LOGS / "train" / f"{run}.log"))
            )
            bar.n = len(titles) - len(waiting)
            bar.set_postfix_str(printable(next(states, "")))


def _stop(workflow: subprocess.Popen[bytes]) -> None:
    """Ends a workflow that still runs, as Ctrl-C in a terminal would, or failing that by force."""
    for number in (signal.SIGINT, signal.SIGKILL):
        if workflow.poll() is None:
            os.killpg(workflow.pid, number)
            with suppress(subprocess.TimeoutExpired, KeyboardInterrupt):
                workflow.wait(_SECONDS_TO_STOP)
