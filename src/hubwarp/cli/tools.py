"""The commands that users call themselves."""

import os
import re
import shlex
import sys
from collections.abc import Iterator, Mapping
from contextlib import chdir, contextmanager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from hubwarp.cli.stages import inline
from hubwarp.errors import HubwarpError

app = typer.Typer()

Edges = Annotated[Path | None, typer.Option(help="An edge list; or an .npz, OGB or Planetoid set.")]
Features = Annotated[Path | None, typer.Option(help="A table of the nodes' features.")]

_TABLE_KEY = re.compile(
    r"`((edges|features|labels|split)\.\w+|header|delimiter|decimal|encoding|first_id)`"
)
_INITS_FLAGS = {"`labels.column`": "--label-column", "or to a list for": "or repeat it for"}


@contextmanager
def _told_for_flags(flags: Mapping[str, str], keys_go: str) -> Iterator[None]:
    """The readers' errors name keys of a config, which one who gave flags does not have."""
    try:
        yield
    except HubwarpError as error:
        message = str(error)
        for key, flag in flags.items():
            message = message.replace(key, flag)
        if _TABLE_KEY.search(message):
            message += f"\nNo flag sets such a key: {keys_go}"
        raise HubwarpError(message) from None


@app.command(
    context_settings={"allow_extra_args": True, "ignore_unknown_options": True},
    add_help_option=False,
)
def run(context: typer.Context) -> None:
    """Run the workflow, with Snakemake's arguments. Without --configfile it runs the demo."""
    from hubwarp.config.file import check_config_file
    from hubwarp.runtime.warm.start import serve_the_stages
    from hubwarp.studies.folder import check_writable
    from hubwarp.studies.home import find_snakefile

    snakefile = find_snakefile()
    # typer drops a `--`, which ends the files of --configfile.
    given = sys.argv[sys.argv.index("run") + 1 :] if "--" in sys.argv else context.args
    given = [_own_or_shipped(each, snakefile.parent) for each in given]
    for path in _values_of(given, "--configfile", "--configfiles"):
        check_config_file(Path(path))
    # Snakemake writes its log before it reads the Snakefile.
    check_writable(Path(next(_values_of(given, "--directory", "-d"), ".")))
    if not any(re.match("-[cje]|--(cores|jobs|profile|executor)", each) for each in given):
        given = ["--cores", "all", *given]
    if not any(re.match("-[ehn]|--(profile|executor|dry|help)", each) for each in given):
        serve_the_stages()  # The server imports torch while Snakemake starts.
    command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(snakefile), *given]
    os.execv(sys.executable, command)


def _values_of(arguments: list[str], *flags: str) -> Iterator[str]:
    listing = False
    for each in arguments:
        if each.startswith("-"):
            flag, equals, value = each.partition("=")
            listing = flag in flags
            if listing and equals:
                listing = False
                yield value
        elif listing:
            yield each


def _own_or_shipped(argument: str, home: Path) -> str:
    """A path such as config/pagraph.yaml names hubwarp's own file, unless there is one here."""
    shipped = argument.startswith(("config/", "profiles/")) and (home / argument).exists()
    return str(home / argument) if shipped and not Path(argument).exists() else argument


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(help="Where to write.")] = Path(),
    edges: Edges = None,
    features: Features = None,
    labels: Annotated[Path | None, typer.Option(help="A table of the known labels.")] = None,
    label_column: Annotated[
        list[str] | None, typer.Option(help="Its column to predict; repeat it for several tasks.")
    ] = None,
    directed: Annotated[bool, typer.Option("--directed", help="Keep the direction.")] = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Write slurm/config.yaml.")] = False,
    account: Annotated[str, typer.Option(help="That jobs are charged to.")] = "",
    queue: Annotated[str, typer.Option(help="Slurm's partition.")] = "",
    gpu_queue: Annotated[str, typer.Option(help="That of the jobs with GPUs.")] = "",
    gpu_type: Annotated[str, typer.Option(help="Such as h100, from gpu:h100:4.")] = "",
) -> None:
    """Write a config.yaml, for your files if you name them; or a profile for a Slurm cluster."""
    from hubwarp.config.cluster import Cluster, write_profile
    from hubwarp.files import check_new

    given = {"account": account, "queue": queue, "gpu_queue": gpu_queue, "gpu_type": gpu_type}
    if any(given.values()) and not slurm:
        raise HubwarpError("the account, queues and GPU type are for a profile; add --slurm")
    cluster, files = Cluster.parse(given), (edges, features, labels)
    if not slurm or any(files) or label_column or directed:
        if slurm:
            check_new(folder / "slurm" / "config.yaml")
        _write_config(folder, files, label_column, directed)
    if slurm:
        path = write_profile(folder / "slurm", cluster)
        print(f"wrote {path}; give Snakemake `--profile {shlex.quote(str(path.parent))}`")


def _write_config(
    folder: Path, files: tuple[Path | None, ...], label_column: list[str] | None, directed: bool
) -> None:
    from hubwarp.datasets.starter import starter_config
    from hubwarp.files import check_new, new_file

    check_new(path := folder / "config.yaml")
    folder.mkdir(parents=True, exist_ok=True)
    # A config's paths start at the folder in which it runs.
    here = folder.resolve() == Path.cwd()
    edges, features, labels = (
        file
        if file is None or here or file.is_absolute()
        else Path(os.path.relpath(file.resolve(), folder.resolve()))
        for file in files
    )
    by_hand = "write it in the config that `hubwarp init` gives without files"
    with chdir(folder), _told_for_flags(_INITS_FLAGS, by_hand):
        text = starter_config(edges, features, labels, label_column=label_column, directed=directed)
    with new_file(path) as draft:
        draft.write_text(text, encoding="utf-8")
    enter = "" if here else f"cd {shlex.quote(str(folder))} && "
    print(f"wrote {path}; look it over, and then:\n  {enter}hubwarp run --configfile config.yaml")


@app.command()
def predict(
    run_dir: Annotated[Path, typer.Argument(help="From the run_dir column of a summary.csv.")],
    edges: Edges = None,
    features: Features = None,
    dataset: Annotated[
        str | None, typer.Option(help="In their place: an entry of `datasets`, as inline YAML.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The table to write.")] = Path("predictions.csv"),
    embeddings: Annotated[
        Path | None, typer.Option(help="Also write the last hidden layer, to a .csv or .npy file.")
    ] = None,
    store: Annotated[Path | None, typer.Option(help="The run's store, if it has moved.")] = None,
    device: Annotated[str, typer.Option(help="auto, cpu or cuda.")] = "auto",
) -> None:
    """Score the run's graph, or a new one with the same features, with each class's probability."""
    from hubwarp.config.sources import Dataset, SyntheticSource
    from hubwarp.datasets.survey import survey_archive
    from hubwarp.evaluation.predict import predict

    if (features and not edges) or (dataset and edges):
        raise HubwarpError("give a new graph as --edges with any --features, or as --dataset")
    given = inline(dataset) if dataset else None
    if edges and not features and (whole := survey_archive(edges)):
        given = {entry.key: entry.value for entry in whole if entry.value is not None}
    elif edges:
        given = {"format": "tables", "edges": str(edges), "features": features and str(features)}
    source = None if given is None else Dataset.parse({"name": "new", "source": given}).source
    if isinstance(source, SyntheticSource):
        raise HubwarpError("a synthetic graph has features of its own; give a graph's files")
    by_hand = "give the graph as --dataset '{format: tables, edges: {path: ...}, ...}'"
    with _told_for_flags({}, by_hand) if edges else nullcontext():
        predict(run_dir, out, source=source, embeddings=embeddings, store_dir=store, device=device)


@app.command()
def clean(
    configs: Annotated[list[str], typer.Argument(help="Every config whose results you need.")],
    delete: Annotated[bool, typer.Option("--delete", help="Delete what is listed.")] = False,
) -> None:
    """List the runs and stages under results/ that none of these configs uses, with their sizes."""
    from snakemake.common.configfile import load_configfile

    from hubwarp.config.file import check_config_file
    from hubwarp.studies.clean import clean
    from hubwarp.studies.folder import check_writable, take_folder
    from hubwarp.studies.home import find_snakefile
    from hubwarp.studies.plan import Plan

    if not Path("results").is_dir():
        raise HubwarpError(f"{Path.cwd()} has no results/; call this where the workflow has run")
    if delete:
        check_writable(Path())
        if not take_folder(on_wait=None):
            raise HubwarpError("a workflow is running in this folder; delete once it has ended")
    plans = []
    for config in configs:
        check_config_file(path := Path(_own_or_shipped(config, find_snakefile().parent)))
        try:
            plans.append(Plan(load_configfile(str(path)), only_names=True))
        except HubwarpError as error:
            raise HubwarpError(f"{path}: {error}") from None
    clean(plans, delete=delete)


@app.command()
def doctor(
    ranks: Annotated[
        int | None, typer.Option(min=2, max=1024, help="Also check a step on this many ranks.")
    ] = None,
) -> None:
    """Report the build, the GPUs and the shared memory, and what to do about each problem."""
    from hubwarp.doctor.report import examine

    raise typer.Exit(0 if examine(ranks) else 1)
