# The files that rules make, and those that the targets ask for.
import shlex
from functools import cache
from pathlib import Path

from hubwarp.runs.records import EVALUATED, TRAINED
from hubwarp.hashing import digest
from hubwarp.reports.columns import view_names
from hubwarp.planning.places import DOWNLOADS, IMPORTS, LOGS, PARTITIONS, PROBES, RUNS, STORES
from hubwarp.planning.reruns import Reruns, flag

# A stage writes its record last, so the record stands for the arrays beside it.
STORE = f"{STORES}/{{graph}}/meta.json"
SUMS = f"{STORES}/{{graph}}/sums-{{kind}}/sums.json"
PARTITION = f"{PARTITIONS}/{{partition}}/meta.json"
PROBE = f"{PROBES}/{{probe}}/probe.json"
VIEWS = "results/benchmarks/figures"

RERUNS = Reruns(PLAN)


def when_outdated(stage, job):
    """The output that a target asks for if the job's result is there but outdated."""
    return temp(touch(flag(stage, job)))


def stores(graphs):
    flags = [each for graph in graphs for each in RERUNS.store_flags(graph)]
    return [*expand(STORE, graph=graphs), *flags]


def partitions(names):
    flags = [each for name in names for each in RERUNS.partition_flags(name)]
    return [*expand(PARTITION, partition=names), *flags]


def finished(runs):
    """An input function for these runs' files, which has the outdated ones made again first."""

    def look_up(wildcards):
        tell_of_outdated_runs()
        files = {}
        for run in runs:
            if run not in RERUNS.kept:
                own = [f"{RUNS}/{run}/{name}" for name in (*TRAINED, *EVALUATED)]
                files.update(dict.fromkeys([*own, *RERUNS.run_flags(run)]))
        return list(files)

    return look_up


@cache
def tell_of_outdated_runs():
    if ENGINE.is_main_process:
        for line in RERUNS.notices():
            logger.warning(f"hubwarp: {line}")


def rows_of(experiment):
    return [inline_json(row) for row in PLAN.studies[experiment].rows]


def summary_of(experiment):
    return f"results/{experiment}/summary.csv"


def scores_of(experiment):
    return [f"results/{experiment}/scores.{kind}" for kind in ("md", "tex")]


def best_of(experiment):
    return [f"results/{experiment}/best.yaml"] if PLAN.studies[experiment].has_rivals else []


def schema_of(experiment):
    return [f"results/{experiment}/schema.csv"] if PLAN.studies[experiment].typed else []


def schema_plots_of(experiment):
    return plots_of(experiment, ["schema"] if PLAN.studies[experiment].typed else [])


def baselines_of(experiment):
    return [f"results/{experiment}/baselines.csv"] if PLAN.studies[experiment].baselines else []


def refit_of(experiment):
    return [f"results/{experiment}/refit.csv"] if PLAN.studies[experiment].refits else []


def refit_stores(experiment):
    return [
        inline_json({"run_dir": f"{RUNS}/{run}", "store": f"{STORES}/{graph}"})
        for run, graph in PLAN.studies[experiment].refits.items()
    ]


def baseline_stores(experiment):
    return stores(list(dict.fromkeys(PLAN.studies[experiment].baselines.values())))


def tables_of(experiment):
    """The tables that figures are drawn from, with their flag if they list other runs."""
    tables = [summary_of(experiment), f"results/{experiment}/epochs.csv"]
    return [*tables, *RERUNS.summary_flags(experiment)]


def figure_files(stems):
    return [f"{stem}.{kind}" for stem in stems for kind in ("png", "pdf")]


def plots_of(experiment, names):
    return figure_files(f"results/{experiment}/figures/{name}" for name in names)


def all_plots_of(experiment):
    names = ["learning_curves", "diagnostics", *PLAN.studies[experiment].comparisons()]
    return [*plots_of(experiment, names), *schema_plots_of(experiment)]


def page_of(experiment):
    return f"results/{experiment}/report.html"


def drawing_of(figure):
    return figure_files([f"results/figures/{figure}"])


def table_of(benchmark):
    return f"results/benchmarks/{benchmark}.csv"


def views_of(benchmark):
    names = view_names(benchmark, PLAN.benchmarks[benchmark].kind)
    return figure_files(f"{VIEWS}/{name}" for name in names)


def reported(files, caption, category):
    """The outputs, with a caption in the report on all but the PDFs."""
    text = f"../report/{caption}.rst"
    return [
        file if file.endswith(".pdf") else report(file, caption=text, category=category)
        for file in files
    ]


def figure_arguments(name):
    figure = PLAN.config.figures[name]
    axes = [f"--{axis}={getattr(figure, axis) or ''}" for axis in ("x", "y", "hue")]
    return [*map(summary_of, figure.experiments), f"--out=results/figures/{name}", *axes]


def redraw_commands(wildcards):
    """A line of arguments for each figure whose tables exist."""
    ready = [name for name in PLAN.studies if Path(summary_of(name)).exists()]
    timed = [name for name in PLAN.config.benchmarks if Path(table_of(name)).exists()]
    if not ready and not timed:
        refuse("no experiment or benchmark has a table yet; run the workflow first")
    commands = [["plot", f"results/{name}"] for name in ready]
    commands += [["plot-benchmarks", table_of(name), f"--out={VIEWS}"] for name in timed]
    for name, figure in PLAN.config.figures.items():
        if set(figure.experiments) <= set(ready):
            commands.append(["figure", *figure_arguments(name)])
    return [shlex.join(command) for command in commands]


def all_tables():
    files = [finished(PLAN.runs), "results/runs.csv", *RERUNS.listing_flags()] if PLAN.runs else []
    for name in PLAN.studies:
        files += [*tables_of(name), *scores_of(name), *best_of(name), *refit_of(name)]
        files += [*baselines_of(name), *RERUNS.baseline_flags(name)]
    return files


def all_figures():
    files = [finished(PLAN.runs)]
    for name in PLAN.studies:
        files += [*tables_of(name), *all_plots_of(name)]
    return [*files, *(file for name in PLAN.config.figures for file in drawing_of(name))]


def all_pages():
    return list(map(page_of, PLAN.studies))


def all_benchmarks():
    files = []
    for name, job in PLAN.benchmarks.items():
        flags = [each for graph in job.graphs for each in RERUNS.store_flags(graph)]
        files += [*flags, table_of(name), *views_of(name)]
    return files
