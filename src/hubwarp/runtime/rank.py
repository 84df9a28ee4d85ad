"""One rank's process. `launch` runs this module under torchrun."""

import logging
import os
import sys
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn

import psutil

from hubwarp.errors import EXPECTED, explain, naming_a_full_card
from hubwarp.progress import log, log_to
from hubwarp.runtime.job import Job
from hubwarp.runtime.processes import Report, end_with_parent, spare_the_collector


def run(stage: str, job: Job, *, distributed: bool) -> None:
    from hubwarp.runtime.world import join  # Slow, and a rank must first be tied to torchrun.

    with join(job.settings, distributed=distributed) as world:
        import_module(stage).run_rank(job, world)


def _main(stage: str, job: str, log_path: str) -> None:
    end_with_parent(parent := os.getppid())
    if "torch.distributed.run" not in psutil.Process(parent).cmdline():
        sys.exit(1)  # torchrun was killed while this process started.
    spare_the_collector()
    rank = os.environ["RANK"]
    try:
        log_to(Path(log_path) if log_path else None)
        if rank != "0":
            log.setLevel(logging.WARNING)
        with naming_a_full_card():
            run(stage, Job.model_validate_json(job), distributed=True)
    except EXPECTED as error:
        Report(explain(error), explained=True).send()
        _fail()
    except Exception as error:
        Report(f"{type(error).__name__} on rank {rank}: {error}", explained=False).send()
        traceback.print_exc()
        _fail()


def _fail() -> NoReturn:
    """At once: an orderly exit waits for threads, and NCCL's may be waiting for other ranks."""
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(1)


if __name__ == "__main__":
    _main(*sys.argv[1:])
