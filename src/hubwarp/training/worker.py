"""One rank's process. `launch` runs this module under torchrun."""

import logging
import os
import sys
import time
from importlib import import_module
from pathlib import Path

from hubwarp.errors import HubwarpError
from hubwarp.progress import log, log_to
from hubwarp.training.job import Job
from hubwarp.training.world import join


def run(stage: str, job: Job, *, distributed: bool) -> None:
    with join(job.settings, distributed=distributed) as world:
        import_module(stage).run_rank(job, world)


def _main(stage: str, job: str, reports: str, log_path: str) -> None:
    rank = os.environ["RANK"]
    log_to(Path(log_path) if log_path else None)
    if rank != "0":
        log.setLevel(logging.WARNING)
    try:
        run(stage, Job.model_validate_json(job), distributed=True)
    except (HubwarpError, OSError) as error:
        Path(reports, f"{time.time_ns()}-{rank}.explained").write_text(str(error), "utf-8")
        sys.exit(1)
    except Exception as error:
        cause = f"{type(error).__name__} on rank {rank}: {error}"
        Path(reports, f"{time.time_ns()}-{rank}.unexpected").write_text(cause, "utf-8")
        raise


if __name__ == "__main__":
    _main(*sys.argv[1:])
