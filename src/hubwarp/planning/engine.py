"""This module holds the workflow's uses of Snakemake's internals, each with its reason.

pyproject.toml bounds Snakemake's version because of this file.
"""

import logging
import os
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

_ROUTINE_EVENTS = {"job_started", "job_finished", "resources_info"}
_ROUTINE_TEXTS = (
    *("Select jobs to execute", "Using shell:", "Assuming unrestricted shared"),
    *("Touching output file results/.jobs/", "Removing temporary output results/.jobs/"),
)
# The first message only follows the job's own error. The second is untrue, since `never_roll_back`
# keeps Snakemake from restoring anything.
_MISLEADING_TEXTS = ("RuleException:\nCalledProcessError", "Restored previous version of results/_")
_SCHEDULER = "snakemake.scheduling.job_scheduler"
_PROGRESS_LINES = 10
_SECONDS_FOR_SACCT = 30


class PendingJob(NamedTuple):
    """A job that Snakemake is about to run."""

    rule: str
    outputs: list[Path]
    log: Path | None
    is_forced: bool
    """Whether the user has forced the job with --force, --forcerun or --forceall."""


class Engine:
    """A view of the command line's settings, to which Snakemake gives no documented access."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.home = Path(workflow.current_basedir.get_path_or_uri(secret_free=False))
        """The folder of hubwarp's Snakefile. `workflow.basedir` may be that of a user's own."""
        self.config_files = list(map(Path, workflow.overwrite_configfiles))
        self.is_main_process: bool = workflow.is_main_process
        self.is_dry_run: bool = workflow.output_settings.dryrun
        self.is_verbose: bool = workflow.output_settings.verbose
        self.uses_conda = "conda" in map(str, workflow.deployment_settings.deployment_method)
        limits = workflow.resource_settings
        self.cores: int = limits.cores or 1  # A report is made without --cores.
        self.default_resources = {
            name: resource.raw for name, resource in (limits.default_resources or {}).items()
        }
        self.may_submit_jobs: bool = limits.nodes is not None or workflow.remote_exec
        """Whether jobs may go to a cluster. Every cluster's executor needs a limit on jobs."""
        self._limits_only_jobs = limits.cores is None and limits.nodes is not None

    @property
    def targets(self) -> set[str]:
        return set(self._workflow.dag_settings.targets)

    @property
    def executor_settings(self) -> Any:
        """The executor's own settings, for use in `onstart`."""
        return self._workflow.executor_settings

    def submits_jobs(self) -> bool:
        """Returns whether jobs go to a cluster.

        Snakemake reveals its executor only after it has read the rules. Until then, the sign of a
        cluster is --jobs without --cores, which a local run cannot have. A dry run shows neither
        the executor nor that sign.
        """
        workflow = self._workflow
        return self._limits_only_jobs or workflow.remote_exec or workflow.non_local_exec

    def pending_jobs(self) -> Iterator[PendingJob]:
        """Yields the jobs that are about to run, for use in `onstart`.

        Snakemake does not tell a job why it runs, but a forced job must not skip its work.
        """
        asked = self._workflow.dag_settings
        dag = self._workflow.dag
        named = [*asked.forcerun, *(asked.targets if asked.forcetargets else ())]
        forced_files = {Path(os.path.relpath(name)) for name in named}
        for job in dag.needrun_jobs():
            outputs = list(map(Path, job.output))
            log = Path(job.log[0]) if job.log else None
            is_forced = job.rule in dag.forcerules or not forced_files.isdisjoint(outputs)
            yield PendingJob(job.rule.name, outputs, log, is_forced)


def never_roll_back(is_lasting: Callable[[Path], bool]) -> None:
    """Keeps Snakemake from rolling back the lasting `update()` outputs of a failed job.

    Snakemake would copy the earlier files back one by one, or delete the outputs if there were no
    earlier files. A rollback could thus mix two versions of a run, or leave a model half written.
    The stages need no rollback, since they replace their outputs by renaming.
    """
    from snakemake.persistence import FileBackupMixin as Backups

    back_up, restore = Backups.backup_output, Backups.restore_output
    Backups.backup_output = lambda self, path: is_lasting(path) or back_up(self, path)
    Backups.restore_output = lambda self, path: is_lasting(path) or restore(self, path)


def choose_status_command(settings: Any) -> None:
    """Switches the Slurm executor from sacct to squeue on a cluster that has no accounting.

    The executor uses sacct wherever sacct is installed, and without accounting would wait for ever.
    """
    if not hasattr(settings, "status_command"):  # The executor is not Slurm's.
        return
    # Without this variable, squeue leaves out the jobs of hidden partitions.
    os.environ.setdefault("SQUEUE_ALL", "1")
    if settings.status_command == "sacct":
        command = ["sacct", "--allocations", "--noheader", "--name=hubwarp"]
        try:
            subprocess.run(command, capture_output=True, timeout=_SECONDS_FOR_SACCT, check=True)
        except (OSError, subprocess.SubprocessError):
            settings.status_command = "squeue"


def stop_scheduling() -> None:
    """Cancels the scheduler's timers, for which a finished workflow would wait one more second."""
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer) and thread.function.__module__ == _SCHEDULER:
            thread.cancel()


def shorten(logger: logging.Logger) -> None:
    """Gives each job one line on the terminal. Snakemake's --quiet offers a block or nothing."""
    for handler in logger.handlers:
        if not isinstance(handler, logging.FileHandler) and handler.formatter:
            handler.addFilter(_is_news)
            handler.setFormatter(_Brief(handler.formatter))


def _event(record: logging.LogRecord) -> str | None:
    return getattr(getattr(record, "event", None), "value", None)


def _is_news(record: logging.LogRecord) -> bool:
    if _event(record) == "progress":
        done = vars(record)["done"]
        total = max(1, vars(record)["total"])
        return _PROGRESS_LINES * done // total > _PROGRESS_LINES * (done - 1) // total
    if str(record.msg).startswith(_MISLEADING_TEXTS):
        return False
    is_routine = _event(record) in _ROUTINE_EVENTS or str(record.msg).startswith(_ROUTINE_TEXTS)
    return record.levelno > logging.INFO or not is_routine


class _Brief(logging.Formatter):
    def __init__(self, usual: logging.Formatter) -> None:
        super().__init__()
        self._usual = usual

    def format(self, record: logging.LogRecord) -> str:
        message = _event(record) == "job_info" and getattr(record, "rule_msg", None)
        return message or self._usual.format(record)
