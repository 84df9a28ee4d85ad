import os
import shlex
import sys
from pathlib import Path

from hubwarp.config.file import check_config_file
from hubwarp.errors import HubwarpError
from hubwarp.fingerprint import edited_since_build
from hubwarp.studies.columns import view_names
from hubwarp.studies.executor import find_cluster
from hubwarp.studies.plan import DOWNLOADS, RUNS, Plan, inline_json
from hubwarp.studies.scoreboard import diverged_trials, highlights, scoreboard
from hubwarp.studies.stamps import result_of, stamp

ENVIRONMENT = f"{HOME}/environment.yml"
ROOT = Path(HOME)
STAGES = "results/_stages"
LOGS = "results/_logs"
VIEWS = "results/benchmarks/figures"


def make_plan():
    try:
        # Rules name environment.yml to record it. Jobs must run the very code that is planned here.
        if "conda" in map(str, workflow.deployment_settings.deployment_method):
            raise HubwarpError("create environment.yml and activate it, in place of --sdm conda")
        for path in workflow.overwrite_configfiles:
            check_config_file(Path(path))
        cluster = find_cluster(workflow)
        try:
            return Plan(config, cluster), None
        except HubwarpError as obstacle:
            return Plan(config, cluster, only_draws=True), obstacle
    except HubwarpError as error:
        refuse(error)


# An obstacle, such as a missing data file, stops only the targets that need a planned job.
PLAN, OBSTACLE = make_plan()
SKIPPED = PLAN.skipped and f"skipped, since there is no GPU: {', '.join(PLAN.skipped)}"

if SKIPPED and workflow.is_main_process:
    logger.warning(SKIPPED)

if (ROOT / "kernels").is_dir() and (edited := edited_since_build(ROOT / "kernels")):
    logger.warning(f"kernels/{edited[0]} has changed since the build; run `make build` to use it")

# Jobs find the `hubwarp` beside this Python, even if its environment is not activated. Neither
# this nor the mirror is a rule's parameter, since a changed parameter would rerun the rule.
os.environ.update(PATH=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
if PLAN.config.mirror:
    os.environ.update(HUBWARP_MIRROR=PLAN.config.mirror)

# A job is then Snakemake's own child, and can end with it.
shell.prefix("set -euo pipefail; exec ")


wildcard_constraints:
    dataset="[^/]+",
    file="[^/]+",
    graph="[^/]+",
    partition="[^/]+",
    probe="[^/]+",
    run="[^/]+",
    sum="[^/]+",


def planned(field):
    """A function from a job's wildcard to one field of its entry in the plan."""

    def look_up(wildcards):
        if OBSTACLE:
            refuse(OBSTACLE)
        ((kind, name),) = wildcards.items()
        if name not in (jobs := getattr(PLAN, f"{kind}s")):
            refuse(
                f"the config has no {kind} {name}; if the config, a data file or your code has "
                "changed since it was planned, run the workflow again"
            )
        return getattr(jobs[name], field)

    return look_up


def outputs_of(stage, kind):
    """An input function: the outputs of an earlier stage's job, which the plan names."""

    def look_up(wildcards):
        return expand(stage.output, **{kind: planned(kind)(wildcards)})

    return look_up


def result_folder(stage, kind=None):
    """A parameter function: the folder of this job's result, or of the `kind` that it reads."""

    def look_up(wildcards):
        return str(result_of(stage, planned(kind)(wildcards) if kind else wildcards[0]))

    return look_up


def downloads_of(wildcards):
    """Their content is verified, so their times do not count."""
    return [ancient(file) for file in planned("downloads")(wildcards)]


def stamped(files):
    """A job's outputs as inputs. Only the time of the last, its stamp, survives a copy."""
    return [*map(ancient, files[:-1]), files[-1]]


def folder_of(side, name):
    """A parameter function: the folder of a named input or output, whose first file it holds."""

    def look_up(wildcards, input, output):
        files = getattr({"input": input, "output": output}[side], name)
        return str(Path(files if isinstance(files, str) else files[0]).parent)

    return look_up


def verbatim(value):
    """A parameter in whose braces Snakemake must not look for wildcards."""

    def look_up(wildcards):
        return value

    return look_up


def dataset_of(wildcards, output):
    """Snakemake does not track a parameter that takes `output`, so moving a file reruns nothing.

    For the same reason the user's files are no inputs: their content is in the job's name.
    """
    return planned("dataset")(wildcards)


def after_option(wildcards, output):
    """A parameter that is not tracked, as `dataset_of` is not: the run's weights name the job."""
    earlier_run = planned("after")(wildcards)
    return [f"--after={earlier_run}"] if earlier_run else []


def rows_of(experiment):
    return [inline_json(row) for row in PLAN.studies[experiment].rows]


def tables_of(experiment):
    names = ("summary.csv", "epochs.csv", "scores.md", "scores.tex")
    best = ["best.yaml"] * PLAN.studies[experiment].has_rivals
    tables = [f"results/{experiment}/{name}" for name in (*names, *best)]
    return [*tables, stamp("summarize", experiment, rows_of(experiment))]


def best_option(experiment):
    """A parameter that is not tracked, as `dataset_of` is not: it holds the data's paths."""

    def look_up(wildcards, output):
        study = PLAN.studies[experiment]
        return [f"--best={inline_json(study.shared)}"] if study.has_rivals else []

    return look_up


def baselines_of(experiment):
    cases = list(PLAN.studies[experiment].baselines)
    files = [f"results/{experiment}/baselines.csv", stamp("baselines", experiment, cases)]
    return files if cases else []


def figure_files(stems):
    return [f"{stem}.{kind}" for stem in stems for kind in ("png", "pdf")]


def reported(files, caption, category):
    """The outputs, with a caption in the report on all but the PDFs."""
    text = f"../report/{caption}.rst"
    return [
        file if file.endswith(".pdf") else report(file, caption=text, category=category)
        for file in files
    ]


def plots_of(experiment):
    names = PLAN.studies[experiment].figure_names()
    files = figure_files(f"results/{experiment}/figures/{name}" for name in names)
    return [*files, stamp("plot", experiment, rows_of(experiment))]


def drawing_of(name):
    figure = PLAN.config.figures[name]
    rows = [rows_of(experiment) for experiment in figure.experiments]
    files = figure_files([f"results/figures/{name}"])
    return [*files, stamp("plot", f"figures/{name}", figure.changed(), rows)]


def figure_arguments(name):
    figure = PLAN.config.figures[name]
    tables = [tables_of(experiment)[0] for experiment in figure.experiments]
    axes = [f"--{axis}={getattr(figure, axis) or ''}" for axis in ("x", "y", "hue")]
    return [*tables, f"--out=results/figures/{name}", *axes]


def redraw_commands(wildcards):
    """A line of arguments for each figure whose tables exist."""
    ready = [name for name in PLAN.studies if Path(tables_of(name)[0]).exists()]
    timed = [name for name in PLAN.config.benchmarks if Path(table_of(name)).exists()]
    if not ready and not timed:
        refuse("no experiment or benchmark has a table yet; run the workflow first")
    commands = [["plot", f"results/{name}"] for name in ready]
    commands += [["plot-benchmarks", table_of(name), f"--out={VIEWS}"] for name in timed]
    for name, figure in PLAN.config.figures.items():
        if set(figure.experiments) <= set(ready):
            commands.append(["figure", *figure_arguments(name)])
    return [shlex.join(command) for command in commands]


def table_of(benchmark):
    return f"results/benchmarks/{benchmark}.csv"


def benchmark_stamp(stage, name):
    job = PLAN.benchmarks[name]
    return stamp(stage, name, job.graphs, job.settings, job.source_hashes)


def timings_of(name):
    return [table_of(name), benchmark_stamp("benchmark", name)]


def views_of(name):
    stems = (f"{VIEWS}/{view}" for view in view_names(name, PLAN.benchmarks[name].kind))
    return [*figure_files(stems), benchmark_stamp("plot_benchmark", name)]


def all_timings():
    return [file for name in PLAN.benchmarks for file in (*timings_of(name), *views_of(name))]


def all_tables():
    if not PLAN.runs:
        return []
    tables = [file for name in PLAN.studies for file in (*tables_of(name), *baselines_of(name))]
    return [finished(PLAN.runs), *tables, *rules.list_runs.output]


def all_figures():
    plots = [file for name in PLAN.studies for file in plots_of(name)]
    return [*plots, *(file for name in PLAN.config.figures for file in drawing_of(name))]


def print_outcome():
    targets = set(workflow.dag_settings.targets)
    if not targets or targets - {"redraw", "reference_figures"}:
        print_scores()
    elif "redraw" in targets:
        folders = [f"results/{name}/figures" for name in PLAN.studies]
        folders += [VIEWS] * bool(PLAN.config.benchmarks)
        folders += ["results/figures"] * bool(PLAN.config.figures)
        for folder in filter(Path.is_dir, map(Path, folders)):
            print(f"figures: {folder.resolve()}")
    if "reference_figures" in targets:
        print(f"reference figures: {Path('results/figures').resolve()}")


def print_scores():
    """Of the experiments whose tables belong to this config and this code."""
    for name in PLAN.studies:
        if all(Path(file).exists() for file in tables_of(name)):
            ready = [Path(file).exists() for file in baselines_of(name)]
            print(scoreboard(Path("results", name), baselines=any(ready) and all(ready)))
    for name in PLAN.benchmarks:
        if all(Path(file).exists() for file in timings_of(name)):
            print(highlights(Path(timings_of(name)[0])))
    if any(Path(drawing_of(name)[0]).exists() for name in PLAN.config.figures):
        print(f"\nfigures named in the config: {Path('results/figures').resolve()}")
    if any(Path(views_of(name)[0]).exists() for name in PLAN.benchmarks):
        print(f"\nfigures of the benchmarks: {Path(VIEWS).resolve()}")
    if SKIPPED:
        print(f"\n{SKIPPED}")
