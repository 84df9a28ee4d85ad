"""This package is the command line. Each command imports only what it needs."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Context, Exit, Option, Typer

from hubwarp.cli import init, logs, prediction, stages, workflow
from hubwarp.errors import EXPECTED, explain, naming_a_full_gpu
from hubwarp.pins import pinning
from hubwarp.printable import printable
from hubwarp.progress import log, log_file, log_to
from hubwarp.runtime.processes import spare_the_collector, wait_passively
from hubwarp.runtime.usage import logging_usage
from hubwarp.runtime.warm.client import end_with_parent

app = Typer(
    help="Train graph neural networks on graphs whose features outgrow the GPU.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
app.add_typer(init.app)
app.add_typer(workflow.app)
app.add_typer(prediction.app)
app.add_typer(stages.app)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"hubwarp {version('hubwarp')}")
        raise Exit


@app.callback()
def _options(
    context: Context,
    log_path: Annotated[
        Path | None, Option("--log", help="Log to this file, not to standard error.")
    ] = None,
    _: Annotated[
        bool, Option("--version", callback=_print_version, help="Print the version.", is_eager=True)
    ] = False,
    is_job: Annotated[bool, Option("--job", hidden=True)] = False,
    parent: Annotated[int | None, Option(hidden=True)] = None,
) -> None:
    if parent:  # `hubwarp.fit` has started the command.
        end_with_parent(parent)
    if context.invoked_subcommand == "run":  # Snakemake keeps the log, and the plan the pins.
        return
    if is_job and log_path:  # The workflow has started the command.
        from hubwarp.planning.job_state import running

        end_with_parent(os.getppid())
        context.obj = stages.WorkflowJob(forced=context.with_resource(running(log_path)))
    context.with_resource(pinning())
    if log_path:
        logs.start_log(log_path, is_snakemakes=is_job)
        context.call_on_close(logs.finish_log)
    log_to(log_path)
    if is_job:
        context.with_resource(logging_usage())


def main() -> None:
    spare_the_collector()
    wait_passively()
    try:
        with naming_a_full_gpu():
            app(prog_name="hubwarp")
    except EXPECTED as error:
        message = explain(error)
        if log_file():
            log.error("error: %s", message)
        sys.exit(f"hubwarp: error: {printable(message)}")
    except Exception:
        if log_file():
            log.exception("an unexpected error, which is a fault in hubwarp")
        raise
    finally:
        logs.finish_log()  # An error's message comes after the command has closed.
