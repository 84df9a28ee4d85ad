"""Each stage has a command here, which the workflow's rules call."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Argument, Context, Option, Typer

from hubwarp.cli.arguments import TrustCode, inline
from hubwarp.errors import HubwarpError, suggest
from hubwarp.files import check_output
from hubwarp.ledger import TABLE

if TYPE_CHECKING:
    from hubwarp.runtime.job import Job

app = Typer()
stage = partial(app.command, rich_help_panel="The workflow's stages")

Store = Annotated[Path, Argument(help="A graph store's folder.")]
Partition = Annotated[Path, Argument(help="A partition's folder.")]
Out = Annotated[Path, Option(help="Where the result goes.")]
SettingsText = Annotated[
    str, Option("--settings", help="An experiment's sections, as inline YAML or JSON.")
]
Host = Annotated[
    int | None, Option(help="With train.hosts and no Slurm: this machine's number, from 0.")
]
Rendezvous = Annotated[str | None, Option(help="With --host: host 0's name or IPv4 address.")]


class WorkflowJob(NamedTuple):
    """The value of `context.obj` if the workflow has started the command."""

    forced: bool
    """Whether the user wants the job done even if its result is current."""


@stage()
def download(
    dataset: str,
    file: str,
    out: Out,
    mirror: Annotated[
        str | None, Option(envvar="HUBWARP_MIRROR", help="A folder or URL to try first.")
    ] = None,
) -> None:
    """Fetch and verify one file of a data set in the catalog."""
    from hubwarp.data.catalog.download import download

    download(dataset, file, out, mirror)


@stage("import")
def import_(
    dataset: Annotated[str, Argument(help="{name: N, source: {format: F, path: P}}")],
    out: Out,
    after: Annotated[
        Path | None,
        Option(help="The run of train.init_from. Nothing that it has learnt is held out."),
    ] = None,
) -> None:
    """Read a data set's files, or generate a synthetic graph, into a graph store."""
    from hubwarp.config.dataset import Dataset
    from hubwarp.data.stage import import_dataset
    from hubwarp.runs.lineage import examples_of

    import_dataset(Dataset.parse(inline(dataset)), out, examples_of(after) if after else ())


@stage()
def reorder(context: Context, store: Store, out: Out) -> None:
    """Renumber a store's nodes by descending out-degree."""
    from hubwarp.store.identity import drop_arrays
    from hubwarp.store.reorder import reorder

    reorder(store, out)
    if context.obj:  # The workflow imports again if it ever needs the original arrays.
        drop_arrays(store)


@stage()
def preaggregate(store: Store, kind: Annotated[str, Option(help="mean, sum or gcn.")]) -> None:
    """Sum each node's neighbours' features, for models with `preaggregate`."""
    from hubwarp.cache.preaggregate import KINDS, preaggregated
    from hubwarp.store.store import GraphStore

    if kind not in KINDS:
        raise HubwarpError(f"'{kind}' is not a kind of sum; {suggest(kind, KINDS)}")
    preaggregated(GraphStore(store), kind)


@stage()
def partition(
    context: Context,
    store: Store,
    out: Out,
    parts: Annotated[int, Option(min=1, max=2**20, help="One for each rank.")],
    hops: Annotated[int, Option(min=1, max=2**20, help="One for each layer.")],
    method: str = "auto",
) -> None:
    """Divide the training nodes, giving each part all that its own read."""
    from hubwarp.partition.stage import partition
    from hubwarp.planning.jobs import partition_is_current

    if not context.obj or context.obj.forced or not partition_is_current(store, out):
        partition(store, out, parts, hops, method)


@stage()
def probe(
    store: Store,
    partition: Partition,
    out: Out,
    settings: SettingsText = "{}",
    host: Host = None,
    rendezvous: Rendezvous = None,
) -> None:
    """Measure the memory of real steps, and size the feature cache."""
    from hubwarp.runtime.cluster import HostAddress
    from hubwarp.runtime.launch import launch

    job = _job(settings, out, store=store, partition=partition)
    launch("hubwarp.training.probe", job, HostAddress.parse(host, rendezvous))


@stage()
def train(
    context: Context,
    store: Store,
    partition: Partition,
    out: Out,
    probe: Annotated[Path | None, Option(help="A probe's folder; else it probes.")] = None,
    settings: SettingsText = "{}",
    seed: int = 0,
    resume_from: Annotated[
        Path | None, Option(help="The same run with fewer epochs, to go on from.")
    ] = None,
    rival: Annotated[
        list[Path] | None, Option(help="A finished run. Stop once it is out of reach; repeat it.")
    ] = None,
    host: Host = None,
    rendezvous: Rendezvous = None,
) -> None:
    """Train one model, or go on with an interrupted run, and keep the best validation epoch's."""
    from hubwarp.planning.jobs import train_by_hand, update_run
    from hubwarp.runtime.cluster import HostAddress

    job = _job(
        settings,
        out,
        store=store,
        partition=partition,
        probe=probe,
        seed=seed,
        resume_from=resume_from,
        rivals=rival or [],
    )
    if context.obj:
        update_run(job, forced=context.obj.forced)
    else:
        train_by_hand(job, HostAddress.parse(host, rendezvous))


@stage()
def evaluate(context: Context, store: Store, run_dir: Path, trust_code: TrustCode = False) -> None:
    """Write the predictions of a run's best model, and its test score."""
    from hubwarp.planning.jobs import update_scores
    from hubwarp.prediction.evaluate import evaluate

    if context.obj:
        update_scores(store, run_dir, forced=context.obj.forced)
    else:
        evaluate(store, run_dir, trust_code=trust_code)


@stage()
def summarize(
    rows: Annotated[
        list[str],
        Argument(help="For each run: {experiment: E, variant: V, dataset: D, seed: S, run_dir: R}"),
    ],
    out: Out,
    best: Annotated[
        str | None, Option(help="Write best.yaml too, with these top-level keys, inline.")
    ] = None,
) -> None:
    """Write an experiment's tables."""
    from hubwarp.reports.summarize import summarize

    summarize([inline(row) for row in rows], out, None if best is None else inline(best))


@stage()
def refit(
    summary: Annotated[Path, Argument(help="An experiment's summary.csv.")],
    stores: Annotated[
        list[str],
        Argument(help="For each run: {run_dir: R, store: S}, with S imported as `refit: true`."),
    ],
    out: Out,
) -> None:
    """Train the best setting once more, on all labelled examples."""
    from hubwarp.planning.refit import RefitStore, refit_the_best

    check_output(out, TABLE)
    refit_the_best(summary, [RefitStore.parse(inline(each)) for each in stores], out)


@stage()
def baselines(
    cases: Annotated[
        list[str],
        Argument(help="For each split: {store: S, dataset: D, settings: {task: T}}"),
    ],
    out: Out,
) -> None:
    """Score simple predictors on a store's split."""
    from hubwarp.baselines.stage import Case, baselines

    check_output(out, TABLE)
    baselines([Case.parse(inline(case)) for case in cases], out)


@stage()
def list_runs(runs_dir: Path, out: Out) -> None:
    """Write a table of every finished run in a folder, with all its settings."""
    from hubwarp.reports.summarize import list_runs

    list_runs(runs_dir, out)


@stage()
def plot(experiment_dir: Path) -> None:
    """Draw an experiment's figures from its tables."""
    from hubwarp.reports.figures.stage import plot_experiment

    plot_experiment(experiment_dir)


@stage()
def report(
    experiment_dir: Path,
    config: Annotated[str | None, Option(help="The experiment's whole config, inline.")] = None,
    baselines: Annotated[Path | None, Option(help="Its baselines.csv, for a verdict.")] = None,
) -> None:
    """Write an experiment's report.html from its tables and figures."""
    from hubwarp.reports.page.stage import write_report

    write_report(experiment_dir, None if config is None else inline(config), baselines)


@stage()
def figure(
    summaries: list[Path],
    out: Annotated[Path, Option(help="The figure's path, without .png or .pdf.")],
    x: Annotated[str, Option("--x")],
    y: Annotated[str, Option("--y")],
    hue: Annotated[str, Option(help="A line for each value of this column.")] = "",
) -> None:
    """Draw one column of some summary.csv files against another."""
    from hubwarp.reports.figures.stage import plot_figure

    plot_figure(summaries, out, x, y, hue or None)


@stage()
def benchmark(
    stores: list[Path],
    out: Out,
    settings: Annotated[str, Option(help="An entry of `benchmarks`, as inline YAML or JSON.")],
) -> None:
    """Measure one of the kinds of `benchmarks` on some stores."""
    from hubwarp.benchmarks.stage import benchmark
    from hubwarp.config.benchmark import Benchmark
    from hubwarp.runtime.gpus import leased_gpus

    check_output(out, TABLE)
    with leased_gpus(sys.maxsize):  # This waits until no idle worker holds a context on any GPU.
        pass
    chosen = Benchmark.parse({"datasets": [str(store) for store in stores]} | inline(settings))
    benchmark(stores, chosen, out)


@stage()
def plot_benchmarks(
    tables: list[Path],
    out: Annotated[Path, Option(help="The figures' folder.")],
    prefix: Annotated[str, Option(help="Put before each table's name.")] = "",
) -> None:
    """Draw the figures of some benchmarks' tables."""
    from hubwarp.benchmarks.figures.stage import plot_benchmark

    for table in tables:
        plot_benchmark(table, out / f"{prefix}{table.stem}")


def _job(settings: str, out: Path, **fields: object) -> "Job":
    from hubwarp.runtime.job import Job

    job = Job.parse({"settings": inline(settings), "out": out, **fields})
    out.parent.mkdir(parents=True, exist_ok=True)  # A probe may spill to this folder.
    return job
