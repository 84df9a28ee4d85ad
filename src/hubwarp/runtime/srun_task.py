"""One host's launcher. `launch` runs this module under srun."""

import sys
from pathlib import Path

from hubwarp.errors import EXPECTED, explain
from hubwarp.progress import log_to
from hubwarp.runtime.job import Job
from hubwarp.runtime.launch import under_torchrun
from hubwarp.runtime.processes import Report
from hubwarp.runtime.rendezvous import slurm_seat


def _main(stage: str, job: str, log_path: str, port: str) -> None:
    log_to(Path(log_path) if log_path else None)
    try:
        under_torchrun(stage, Job.model_validate_json(job), slurm_seat(int(port)))
    except EXPECTED as error:
        Report(explain(error), explained=True).send()
        sys.exit(1)


if __name__ == "__main__":
    _main(*sys.argv[1:])
