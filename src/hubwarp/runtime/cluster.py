"""This module locates a run's hosts, which the user names or srun starts."""

import os
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple, Self

from hubwarp.errors import HubwarpError, packed, unpacked
from hubwarp.progress import log, log_file
from hubwarp.runtime.host import thread_budget
from hubwarp.runtime.processes import ending
from hubwarp.runtime.warm.client import end_with_parent

_REPORT = "hubwarp-report "


class HostAddress(NamedTuple):
    """This host's number in a run, and the address at which the other hosts reach host 0."""

    host: int
    address: str

    @classmethod
    def parse(cls, host: int | None, rendezvous: str | None) -> Self | None:
        if host is None and rendezvous is None:
            return None
        address = (rendezvous or "").partition(":")[0]  # No port is opened.
        if host is None or not address:
            raise HubwarpError("give both --host and --rendezvous, as in 0 and node1")
        return cls(host, address)


def srun(hosts: int, command: list[str]) -> None:
    """Runs the command once on each host, and raises the first cause that one reports."""
    if "SLURM_JOB_ID" not in os.environ:
        raise HubwarpError(
            f"train.hosts is {hosts}, but this is no Slurm job; use the Slurm profile, or start "
            "this stage's command on each machine with --host and --rendezvous"
        )
    options = [f"--nodes={hosts}", f"--ntasks={hosts}", "--ntasks-per-node=1"]
    options += [f"--cpus-per-task={os.environ.get('OMP_NUM_THREADS') or thread_budget()}"]
    # After a failure the launchers pass the cause on and end each other. srun ends any that remain.
    options += ["--kill-on-bad-exit=0", "--wait=50"]
    parent = os.getpid()
    error = None
    with subprocess.Popen(
        ["srun", *options, *command],
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
        preexec_fn=lambda: end_with_parent(parent),
    ) as child:
        try:
            for line in child.stderr or ():
                with suppress(OSError, ValueError):  # The disk may be full, or a report torn.
                    if not error and line.startswith(_REPORT):
                        error = unpacked(line.removeprefix(_REPORT))
                    elif not error and line.strip():
                        # Only lines before a report are shown. Later ones are its aftermath.
                        if log_file():
                            log.error("%s", line.strip())
                        else:
                            sys.stderr.write(line)
            status = child.wait()
        finally:
            child.kill()
    if status != 0:
        raise error or ending("srun", status)


def report_line(error: BaseException) -> str:
    """Returns the line by which a task tells `srun` the cause of its failure.

    The task writes the line to standard error, which works even when the disk is full.
    """
    return f"\n{_REPORT}{packed(error)}\n"


def slurm_address() -> HostAddress:
    def first_word(*command: str) -> str:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode or not done.stdout.split():
            raise HubwarpError(f"{command[0]} cannot name the job's first node: {done.stderr}")
        return done.stdout.split()[0]

    first = first_word("scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"])
    address = first_word("sinfo", "--all", "--noheader", f"--nodes={first}", "--format=%o")
    return HostAddress(int(os.environ["SLURM_NODEID"]), address)
