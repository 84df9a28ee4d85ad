"""Starting a stage on each rank, under torchrun if there are several. It imports no torch."""

import os
import re
import sys
import time
from importlib import import_module

from hubwarp.errors import HubwarpError, killed_by
from hubwarp.files import digest
from hubwarp.progress import log, log_file
from hubwarp.runtime.gpus import leased_cards
from hubwarp.runtime.host import thread_budget
from hubwarp.runtime.job import Job
from hubwarp.runtime.processes import Child
from hubwarp.runtime.rendezvous import HostAddress, Rendezvous, srun_command

_SECONDS_BETWEEN_LOOKS = 0.05


def launch(stage: str, job: Job, seat: HostAddress | None = None) -> None:
    """Calls `run_rank(job, world)` of the module named `stage` on each of the job's ranks.

    A job of several hosts is started on all of them through srun, unless `seat` says that this
    launcher is one of them.
    """
    train = job.settings.train
    if train.hosts > 1 and seat is None:
        _under_srun(stage, job)
        return
    with leased_cards(train.ranks // train.hosts * (job.settings.wanted_device[0] != "cpu")):
        if train.ranks > 1 or seat:
            under_torchrun(stage, job, seat)
        else:
            import_module("hubwarp.runtime.rank").run(stage, job, distributed=False)


def under_torchrun(stage: str, job: Job, seat: HostAddress | None = None) -> None:
    train, agreed = job.settings.train, digest([stage, job.settings.changed(), job.seed])
    ranks = train.ranks // train.hosts
    with Rendezvous(seat, train.hosts, agreed) as meeting:
        command = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        command += [f"--log-dir={os.devnull}", *meeting.torchrun_options()]
        command += ["--module", "hubwarp.runtime.rank", *_arguments(stage, job)]
        threads = {"OMP_NUM_THREADS": str(max(1, thread_budget() // ranks)), "PYTHONSAFEPATH": "1"}
        with Child(command, meeting.network() | os.environ | threads) as torchrun:
            while (status := torchrun.process.poll()) is None:
                meeting.check()
                time.sleep(_SECONDS_BETWEEN_LOOKS)
        if status != 0:
            # Ranks that fail for want of a peer on another host do not know the cause.
            known = any(report.explained for report in torchrun.reports[:1])
            if not known and not _killing(torchrun.output):
                meeting.check(patient=True)
            raise HubwarpError(_cause(torchrun, "torchrun"))


def _under_srun(stage: str, job: Job) -> None:
    command = [*srun_command(job.settings.train.hosts), sys.executable, "-P", "-m"]
    command += ["hubwarp.runtime.srun_task", *_arguments(stage, job), str(Rendezvous.free_port())]
    with Child(command, os.environ) as srun:
        status = srun.process.wait()
    if status != 0:
        raise HubwarpError(_cause(srun, "srun"))


def _arguments(stage: str, job: Job) -> list[str]:
    return [stage, job.model_dump_json(exclude_defaults=True), str(log_file() or "")]


def _cause(child: Child, name: str) -> str:
    """The first report is the cause; the other ranks then fail for want of their peer."""
    if child.reports and child.reports[0].explained:
        return child.reports[0].cause
    if log_file():
        log.error("%s's output:\n%s", name, child.output)
    status, last = child.process.returncode, child.output.strip().rpartition("\n")[2]
    cause = f"{name} was {killed_by(-status)}" if status < 0 else f"{name} failed ({last})"
    if child.reports:
        cause = f"a rank failed: {child.reports[0].cause}"
    return f"{_killing(child.output) or cause}; see {log_file() or 'the output above'}"


def _killing(output: str) -> str | None:
    """A rank that a signal ends reports nothing itself, but torchrun names it."""
    found = re.search(r"rank +: (\d+).*\n +exitcode +: -(\d+)", output.partition("Root Cause")[2])
    if not found:
        return None
    return f"rank {found[1]} was {killed_by(int(found[2]))}"
