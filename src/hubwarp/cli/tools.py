"""These are the commands that users call themselves."""

import os
import re
import shlex
import sys
from argparse import ArgumentParser
from contextlib import chdir, nullcontext
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Exit, Option, Typer

from hubwarp.cli.flags import (
    column_given,
    forecast_given,
    keys_given,
    refuse_keys_of_edges,
    split_given,
    time_given,
    told_for_init,
    told_for_predict,
)
from hubwarp.cli.stages import TrustCode, inline
from hubwarp.cli.terminal import answer_to, can_ask
from hubwarp.errors import HubwarpError, within
from hubwarp.files import check_new, write_new
from hubwarp.printable import show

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

RunDir = Annotated[Path, Argument(help="From the run_dir column of a summary.csv.")]
Edges = Annotated[
    list[Path] | None,
    Option(
        help="An edge list, in one or more parts; a graph's file; or an .npz, OGB or Planetoid set."
    ),
]
Features = Annotated[list[Path] | None, Option(help="A table of the nodes' features.")]
TargetFeatures = Annotated[list[Path] | None, Option(help="Those of a bipartite graph's targets.")]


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
def init(
    folder: Annotated[Path, Argument(help="Where to write.")] = Path(),
    edges: Edges = None,
    features: Features = None,
    target_features: TargetFeatures = None,
    labels: Annotated[list[Path] | None, Option(help="A table of the known labels.")] = None,
    database: Annotated[
        Path | None,
        Option(help="In place of edges: a SQLite or DuckDB file, or a folder of tables."),
    ] = None,
    entity: Annotated[str, Option(help="The database's table whose rows are predicted.")] = "",
    forecast: Annotated[
        str, Option(help="What to predict of their coming events, as SQL such as 'sum(total)'.")
    ] = "",
    events: Annotated[str, Option(help="The table of those events.")] = "",
    horizon: Annotated[str, Option(help="How far ahead the forecast looks, such as 90d.")] = "",
    every: Annotated[str, Option(help="The time between examples; by default the horizon.")] = "",
    task: Annotated[
        str, Option(help="links, to predict those; classification or regression.")
    ] = "",
    label_column: Annotated[
        list[str] | None, Option(help="Its column to predict; repeat it for several tasks.")
    ] = None,
    label_time: Annotated[str, Option(help="Its column of each label's time, or none.")] = "",
    edge_label: Annotated[
        str, Option(help="What to predict of each edge: a column, or SQL such as 'rating < 0'.")
    ] = "",
    edge_feature: Annotated[
        list[str] | None, Option(help="A column that is known before its edge's label; repeat it.")
    ] = None,
    split: Annotated[
        str, Option(help="The keys of `split`, as in 'valid: 2024-01-01, test: 2024-07-01'.")
    ] = "",
    source: Annotated[str, Option(help="The edges' column: a name, 1, 2, or -1.")] = "",
    target: Annotated[str, Option(help="That of their other end.")] = "",
    weight: Annotated[str, Option(help="That of their weights.")] = "",
    time: Annotated[str, Option(help="That of their times, or none.")] = "",
    where: Annotated[
        str, Option(help="SQL for the rows that are edges, such as 'label = 1'; or none.")
    ] = "",
    feature_id: Annotated[str, Option(help="The features' column of ids.")] = "",
    label_id: Annotated[str, Option(help="The labels' column of ids.")] = "",
    header: Annotated[
        bool | None, Option(help="Whether the tables' first rows name their columns.")
    ] = None,
    bipartite: Annotated[
        bool | None, Option(help="Whether sources and targets are two kinds of node.")
    ] = None,
    settings: Annotated[
        list[str] | None, Option("--set", help="Any key, as in edges.delimiter=tab.")
    ] = None,
    directed: Annotated[bool | None, Option(help="Whether to keep the direction.")] = None,
    trial: Annotated[bool, Option(help="Import the tables once, to check the config.")] = True,
    slurm: Annotated[bool, Option("--slurm", help="Write slurm/config.yaml.")] = False,
    account: Annotated[str, Option(help="That jobs are charged to.")] = "",
    queue: Annotated[str, Option(help="Slurm's partition.")] = "",
    gpu_queue: Annotated[str, Option(help="That of the jobs with GPUs.")] = "",
    gpu_type: Annotated[str, Option(help="Such as h100, from gpu:h100:4.")] = "",
) -> None:
    """Write a config.yaml, for your files if you name them; or a profile for a Slurm cluster."""
    from hubwarp.config.cluster import Cluster, write_profile

    given = {"account": account, "queue": queue, "gpu_queue": gpu_queue, "gpu_type": gpu_type}
    if any(given.values()) and not slurm:
        raise HubwarpError("the account, queues and GPU type are for a profile; add --slurm")
    cluster = Cluster.parse(given)
    keys: dict[str, object] = {}
    files = dict(edges=edges, features=features, target_features=target_features, labels=labels)
    for role, paths in files.items():
        if paths:
            parts = [_seen_from(folder, path) for path in paths]
            keys[f"{role}.path"] = parts if len(parts) > 1 else parts[0]
    if where:
        keys["edges.where"] = None if where == "none" else where
    columns = {"edges.source": source, "edges.target": target, "edges.weight": weight}
    columns |= {"edges.label.column": edge_label, "features.id": feature_id, "labels.id": label_id}
    keys |= {key: column_given(text) for key, text in columns.items() if text}
    times = {"edges.time": time, "labels.time": label_time}
    keys |= {key: time_given(text) for key, text in times.items() if text}
    if edge_feature:
        keys["edges.features.columns"] = [column_given(each) for each in edge_feature]
    if label_column:
        named = [column_given(each) for each in label_column]
        keys["labels.column"] = named if len(named) > 1 else named[0]
    if header is not None:
        keys |= {f"{role}.header": header for role, path in files.items() if path}
    if bipartite is not None:
        keys["bipartite"] = bipartite
    if database:
        keys["path"] = _seen_from(folder, database)
        keys |= forecast_given(entity, forecast, events, horizon, every)
        if labels and len(labels) == 1 and not (labels[0].suffix or labels[0].exists()):
            keys["labels.from"] = labels[0].name  # It is a table of the database.
            del keys["labels.path"]
    elif entity or forecast or events or horizon or every:
        raise HubwarpError("--entity and a forecast's flags are for a database; add --database")
    keys |= split_given(split) | keys_given(settings or ())
    if database:
        refuse_keys_of_edges(keys, directed=directed)
    if slurm:
        check_new(folder / "slurm" / "config.yaml")
    if not slurm or keys or directed or task:
        _write_config(folder, keys, task, directed=directed, trial=trial)
    if slurm:
        path = write_profile(folder / "slurm", cluster)
        print(f"wrote {path}; give Snakemake `--profile {shlex.quote(str(path.parent))}`")


def _seen_from(folder: Path, path: Path) -> str:
    """Returns a path as a config gives it: relative to the folder in which the workflow runs."""
    if path.is_absolute() or folder.resolve() == Path.cwd():
        return str(path)
    return os.path.relpath(path.resolve(), folder.resolve())


def _write_config(
    folder: Path, keys: dict[str, object], task: str, *, directed: bool | None, trial: bool
) -> None:
    from hubwarp.init.database.starter import database_config
    from hubwarp.init.questions import Question
    from hubwarp.init.starter import starter_config

    path = folder / "config.yaml"
    check_new(path)
    folder.mkdir(parents=True, exist_ok=True)
    first_config = database_config if "path" in keys else partial(starter_config, directed=directed)
    text = ""
    while not text:
        try:
            with chdir(folder), told_for_init(keys):
                text = first_config(keys, trial=trial, task=task, show=show)
        except Question as question:
            if not can_ask():
                raise
            keys = {**keys, **answer_to(question)}
    write_new(path, text)
    enter = "" if folder.resolve() == Path.cwd() else f"cd {shlex.quote(str(folder))} && "
    print(f"wrote {path}; look it over, and then:\n  {enter}hubwarp run --configfile config.yaml")


@app.command()
def predict(
    run_dir: RunDir,
    edges: Edges = None,
    features: Features = None,
    target_features: TargetFeatures = None,
    database: Annotated[
        Path | None, Option(help="For a model of a database: a new one's file or folder.")
    ] = None,
    dataset: Annotated[
        str | None, Option(help="In their place: an entry of `datasets`, as inline YAML.")
    ] = None,
    attach: Annotated[
        bool, Option("--attach", help="The files add nodes or edges to the run's own graph.")
    ] = False,
    at: Annotated[
        str | None, Option(help="Predict as of this time; by default the end of the data.")
    ] = None,
    out: Annotated[Path, Option(help="The table to write.")] = Path("predictions.csv"),
    embeddings: Annotated[
        Path | None, Option(help="Also write the last hidden layer, to a .csv or .npy file.")
    ] = None,
    pairs: Annotated[
        Path | None, Option(help="A table of links to score, or of edges to label.")
    ] = None,
    top: Annotated[
        int | None, Option(min=1, help="For links: recommend so many targets to each source.")
    ] = None,
    store: Annotated[Path | None, Option(help="The run's store, if it has moved.")] = None,
    device: Annotated[str, Option(help="auto, cpu or cuda.")] = "auto",
    trust_code: TrustCode = False,
) -> None:
    """Score the run's graph, or a new one with the same features: its nodes, or pairs of them."""
    from hubwarp.runtime.driver import start_context

    if device != "cpu" and not attach:
        start_context()
    from hubwarp.config.dataset import Dataset
    from hubwarp.config.sources import SyntheticSource
    from hubwarp.prediction.predict import predict
    from hubwarp.prediction.question import new_database, new_graph

    if ((features or target_features) and not edges) or sum(
        map(bool, (edges, database, dataset))
    ) > 1:
        raise HubwarpError(
            "give a new graph as --edges with any --features, as --database, or as --dataset"
        )
    source = new_graph(edges, features or (), target_features or ()) if edges else None
    if database:
        source = new_database(database)
    if dataset:
        described = Dataset.parse({"name": "new", "source": inline(dataset)}).source
        if isinstance(described, SyntheticSource):
            raise HubwarpError("a synthetic graph has features of its own; give a graph's files")
        source = described
    with told_for_predict() if edges else nullcontext():
        predict(
            run_dir,
            out,
            source=source,
            embeddings=embeddings,
            store_dir=store,
            device=device,
            pairs=pairs,
            top=top,
            attach=attach,
            at=at,
            trust_code=trust_code,
        )


@app.command()
def explain(
    run_dir: RunDir,
    node: Annotated[
        str | None, Option(help="The id of the node whose prediction to explain.")
    ] = None,
    pair: Annotated[
        tuple[str, str] | None,
        Option(metavar="SOURCE TARGET", help="In its place: the ends of a link or of an edge."),
    ] = None,
    out: Annotated[
        Path, Option(help="The table to write. A picture of the same name goes beside it.")
    ] = Path("explanation.csv"),
    at: Annotated[
        str | None, Option(help="Explain as of this time; by default the end of the data.")
    ] = None,
    label: Annotated[
        str | None, Option(help="The class or the target to explain; by default the predicted one.")
    ] = None,
    store: Annotated[Path | None, Option(help="The run's store, if it has moved.")] = None,
    trust_code: TrustCode = False,
) -> None:
    """Say which columns and which neighbours or events moved one prediction."""
    from hubwarp.prediction.explain import explain

    ids = [each for each in (node, *(pair or ())) if each is not None]
    explain(run_dir, ids, out, at=at, label=label, store_dir=store, trust_code=trust_code)


@app.command()
def export(
    run_dir: RunDir,
    out: Annotated[Path, Option(help="The folder to write.")] = Path("exported"),
    onnx: Annotated[bool, Option(help="Write model.onnx beside torch's model.pt2.")] = True,
    trust_code: TrustCode = False,
) -> None:
    """Write a run's model in files that run without hubwarp, on a graph of any size."""
    from hubwarp.prediction.export import export

    export(run_dir, out, onnx=onnx, trust_code=trust_code)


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
