"""This module is one rank's process, which imports torch only once it is tied to its launcher."""

import logging
import os
import sys
import time
from importlib import import_module
from pathlib import Path

from hubwarp import heartbeat
from hubwarp.errors import EXPECTED, HubwarpError, naming_a_full_gpu, packed
from hubwarp.progress import log, log_to
from hubwarp.runtime.driver import start_context
from hubwarp.runtime.job import Job
from hubwarp.runtime.processes import see_the_log, spare_the_collector
from hubwarp.runtime.small import is_small
from hubwarp.runtime.usage import log_peak
from hubwarp.runtime.warm import start as warm
from hubwarp.runtime.warm.client import end_with_parent

REPORTS_VARIABLE = "HUBWARP_REPORTS"
"""This variable names the file to which a host's ranks add the causes of their failures."""

# A rank that loses a peer sees only an unexpected error. It waits for the launcher to end it, so
# that the peer's real cause is reported.
_SECONDS_BEFORE_A_FAULT_COUNTS = 5


def run(stage: str, job: Job, *, distributed: bool) -> None:
    if not distributed and job.settings.wanted_device[0] != "cpu":
        starting = start_context()
        for module in (stage, warm.IMPORTED_BY_AUTOGRAD):
            if starting.is_alive():
                import_module(module)
        starting.join()
    from hubwarp.runtime.world import join

    threads = 1 if is_small(job.store, job.settings) else None
    with join(job.settings, distributed=distributed, threads=threads) as world:
        for each in (job, *job.following):
            import_module(stage).run_rank(each, world)


def first_report(reports: Path) -> str:
    """Returns the first `packed` error that a rank has added whole to the file, or empty text."""
    report, is_whole, _ = reports.read_text(encoding="utf-8").partition("\n")
    return report if is_whole else ""


def main() -> None:
    stage, job, log_path, launcher_pid = sys.argv[1:]
    if warm.address is None:  # In a warm worker, the client is what is tied to the launcher.
        end_with_parent(int(launcher_pid))
    spare_the_collector()
    rank = os.environ["RANK"]
    heartbeat.start(Path(os.environ[heartbeat.FILE_VARIABLE]), int(os.environ["LOCAL_RANK"]))
    try:
        log_to(Path(log_path) if log_path else None)
        if rank != "0":
            log.setLevel(logging.WARNING)
        with naming_a_full_gpu():
            run(stage, Job.model_validate_json(job), distributed=True)
        log_peak(f"rank {rank}")
        return
    except EXPECTED as error:
        report = packed(error)
    except Exception as error:
        time.sleep(_SECONDS_BEFORE_A_FAULT_COUNTS)
        log.exception("an unexpected error on rank %s", rank)
        cause = f"a rank failed: {type(error).__name__} on rank {rank}: {error}"
        report = packed(HubwarpError(cause, see_the_log()))
    with Path(os.environ[REPORTS_VARIABLE]).open("ab") as reports:
        reports.write(f"{report}\n".encode())
    os._exit(1)  # An orderly exit waits for threads, and NCCL's may be waiting for other ranks.


if __name__ == "__main__":
    main()
