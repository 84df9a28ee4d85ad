"""These commands run the workflow, clean up after it, and check the machine for it."""

import re
import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from hubwarp.errors import HubwarpError, within

app = Typer()

_RUN_HELP = """\
Usage: hubwarp run [--configfile FILE] [OPTIONS] [-- TARGET]

Runs the workflow, and does only what is missing. Without a config it runs the demo.

  --configfile FILE   the experiments; `hubwarp init` writes one
  --cores N           by default all
  --dry-run           list the jobs, and run none
  --directory DIR     work there, and not here
  --profile DIR       run on a cluster; `hubwarp init --slurm` writes a profile
  --report FILE.html  after a run: Snakemake's report on the whole workflow
  --keep-going        let the other jobs go on if one fails
  --verbose           print Snakemake's own output, in full

Targets: data, partitions, train, figures, benchmarks, or by default all.
`redraw` draws the figures from the tables that there are.

Every other option goes to Snakemake; `snakemake --help` lists them."""


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    add_help_option=False,
)
def run(context: Context) -> None:
    """Run the workflow, with Snakemake's arguments. Without --configfile it runs the demo."""
    from hubwarp.config.file import check_config_file
    from hubwarp.planning.folder import check_writable
    from hubwarp.planning.places import find_snakefile
    from hubwarp.runtime.warm.start import serve_the_stages

    if {"-h", "--help"} & set(context.args):
        print(_RUN_HELP)
        return
    snakefile = find_snakefile()
    # typer drops a `--`, which ends the files of --configfile.
    given = sys.argv[sys.argv.index("run") + 1 :] if "--" in sys.argv else context.args
    given = [_own_or_shipped(each, snakefile.parent) for each in given]
    parser = ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--configfile", "--configfiles", nargs="*", action="extend", default=[])
    parser.add_argument("--directory", "-d", nargs="?")
    known, _ = parser.parse_known_args(given)
    for path in known.configfile:
        check_config_file(Path(path))
    # Snakemake writes its log before it reads the Snakefile.
    check_writable(Path(known.directory or "."))
    if not any(re.match("-[cje]|--(cores|jobs|profile|executor)", each) for each in given):
        given = ["--cores", "all", *given]
    if not any(re.match("-[en]|--(profile|executor|dry)", each) for each in given):
        serve_the_stages()  # The server imports torch while Snakemake starts.
    from hubwarp.cli import logger
    from hubwarp.planning.engine import run_snakemake

    if not run_snakemake(["--snakefile", str(snakefile), *given], logger):
        raise Exit(1)


def _own_or_shipped(argument: str, home: Path) -> str:
    """Resolves a path such as config/pagraph.yaml to hubwarp's file, unless the user has one."""
    shipped = argument.startswith(("config/", "profiles/")) and (home / argument).exists()
    return str(home / argument) if shipped and not Path(argument).exists() else argument


@app.command()
def clean(
    configs: Annotated[list[str], Argument(help="Every config whose results you need.")],
    delete: Annotated[bool, Option("--delete", help="Delete what is listed.")] = False,
) -> None:
    """List the runs and stages under results/ that none of these configs uses, with their sizes."""
    from snakemake.common.configfile import load_configfile

    from hubwarp.config.file import check_config_file
    from hubwarp.planning.clean import clean
    from hubwarp.planning.folder import check_writable, lock_folder
    from hubwarp.planning.places import find_snakefile
    from hubwarp.planning.plan import Plan

    if not Path("results").is_dir():
        raise HubwarpError(f"{Path.cwd()} has no results/; call this where the workflow has run")
    if delete:
        check_writable(Path())
        if not lock_folder(on_wait=None):
            raise HubwarpError("a workflow is running in this folder; delete once it has ended")
    plans = []
    for config in configs:
        path = Path(_own_or_shipped(config, find_snakefile().parent))
        check_config_file(path)
        with within(path):
            plans.append(Plan(load_configfile(str(path)), only_names=True))
    clean(plans, delete=delete)


@app.command()
def doctor(
    ranks: Annotated[
        int | None, Option(min=2, max=1024, help="Also check and time this many ranks.")
    ] = None,
) -> None:
    """Report the build, the GPUs and the shared memory, and what to do about each problem."""
    from hubwarp.doctor.report import examine

    raise Exit(0 if examine(ranks) else 1)
