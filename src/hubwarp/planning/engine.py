"""This module holds the workflow's uses of Snakemake's internals, each with its reason.

pyproject.toml bounds Snakemake's version because of this file and `messages.py`.
"""

import io
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

_SCHEDULER = "snakemake.scheduling.job_scheduler"
_SECONDS_FOR_SACCT = 30
_OTHER_TASKS = (
    *("dryrun", "lint", "list_rules", "list_target_rules", "print_compilation", "containerize"),
    *("report", "reporter", "generate_unit_tests", "dag", "rulegraph", "filegraph", "d3dag"),
    *("unlock", "cleanup_metadata", "cleanup_shadow", "conda_cleanup_envs", "list_conda_envs"),
    *("conda_create_envs_only", "container_cleanup_images", "list_changes", "list_untracked"),
    *("list_input_changes", "list_params_changes", "summary", "detailed_summary", "archive"),
    *("delete_all_output", "delete_temp_output", "touch"),
)
_OUTPUT_OPTIONS = ("verbose", "printshellcmds", "show_failed_logs", "debug_dag", "debug", "logger")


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
        has_moved = workflow.overwrite_workdir or Path(workflow.workdir_init) != Path.cwd()
        self.workdir = Path.cwd() if has_moved else Path()
        """The working directory as seen from the user's folder, to begin a printed path with."""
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


def run_snakemake(arguments: list[str], logger_plugin: ModuleType) -> bool:
    """Runs Snakemake's command line, and returns whether it has succeeded.

    The plugin takes over the terminal, unless the arguments ask for something other than a run or
    choose Snakemake's output. --logger could not name the plugin, which is no package of its own.
    """
    from snakemake.cli import args_to_api, parse_args
    from snakemake.exceptions import print_exception
    from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

    said = io.StringIO()  # The parser prints which profiles it uses, or else the arguments' fault.
    try:
        try:
            with redirect_stderr(said):
                parser, parsed = parse_args(arguments)
            if not wants_snakemakes_output(parsed):
                LoggerPluginRegistry().register_plugin("hubwarp", logger_plugin)
                parsed.logger = ["hubwarp"]
                said = io.StringIO()
        finally:
            sys.stderr.write(said.getvalue())
        return args_to_api(parsed, parser)
    except Exception as error:
        print_exception(error)
        return False


def wants_snakemakes_output(parsed: Any) -> bool:
    """Returns whether Snakemake's parsed arguments ask for anything but a plain run."""
    # hubwarp's default profile is quiet about reasons, and nothing else.
    chooses_quiet = parsed.quiet is not None and set(map(str, parsed.quiet)) != {"reason"}
    return chooses_quiet or any(vars(parsed).get(name) for name in _OTHER_TASKS + _OUTPUT_OPTIONS)
