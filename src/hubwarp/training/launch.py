"""Starting a stage on each rank, under torchrun if there are several. It imports no torch."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from hubwarp.errors import HubwarpError, killed_by
from hubwarp.progress import log, log_file
from hubwarp.threads import thread_budget
from hubwarp.training.job import Job


def launch(stage: str, job: Job) -> None:
    """Calls `run_rank(job, world)` of the module named `stage` on each of the job's ranks."""
    if job.settings.train.ranks > 1:
        under_torchrun(stage, job)
    else:
        import_module("hubwarp.training.worker").run(stage, job, distributed=False)


def under_torchrun(stage: str, job: Job) -> None:
    ranks = job.settings.train.ranks
    loopback = "lo0" if sys.platform == "darwin" else "lo"
    threads = str(max(1, thread_budget() // ranks))
    environment = {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    environment |= os.environ | {"OMP_NUM_THREADS": threads, "PYTHONSAFEPATH": "1"}
    with tempfile.TemporaryDirectory() as reports, tempfile.TemporaryFile() as chatter:
        command = [
            *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
            *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"),
            *("--module", "hubwarp.training.worker", stage),
            *(job.model_dump_json(exclude_defaults=True), reports, str(log_file() or "")),
        ]
        # The ranks' log lines go to standard error if there is no file, so then it is passed on.
        process = subprocess.Popen(command, env=environment, stderr=chatter if log_file() else None)
        former = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        try:
            status = process.wait()
        finally:
            signal.signal(signal.SIGTERM, former)
            process.terminate()  # torchrun then ends its ranks.
            process.wait()
        if status == 0:
            return
        # The first report is the cause; the other ranks then fail for want of their peer.
        causes = sorted(Path(reports).iterdir())
        if causes and causes[0].suffix == ".explained":
            raise HubwarpError(causes[0].read_text(encoding="utf-8"))
        chatter.seek(0)
        log.error("torchrun's output:\n%s", output := chatter.read().decode(errors="replace"))
        reported = causes[0].read_text(encoding="utf-8") if causes else "it was killed"
        cause = _killing(output) or f"a rank failed: {reported}"
        raise HubwarpError(f"{cause}; see {log_file() or 'the output above'}")


def _killing(output: str) -> str | None:
    """A rank that a signal ends reports nothing itself, but torchrun names it."""
    found = re.search(r"rank +: (\d+).*\n +exitcode +: -(\d+)", output.partition("Root Cause")[2])
    if not found:
        return None
    return f"rank {found[1]} was {killed_by(int(found[2]))}"
