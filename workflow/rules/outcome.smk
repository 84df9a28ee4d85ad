# What the terminal shows of the runs, and at the end.
import shutil
from pathlib import Path

from hubwarp.planning.job_state import has_diverged
from hubwarp.planning.messages import RUN_TITLES, when_nothing_is_to_do
from hubwarp.printable import show
from hubwarp.reports.highlights import highlights
from hubwarp.reports.scoreboard import scoreboard
from hubwarp.runs.records import holds


def tell_run_titles():
    logger.info("", extra={RUN_TITLES: PLAN.run_titles()})


def is_summarized(experiment):
    """With --until or --omit-from, a workflow may end with no summary, or an earlier one."""
    if not Path(summary_of(experiment)).exists() or RERUNS.summary_flags(experiment):
        return False
    return all(holds(RUNS / run, (*TRAINED, *EVALUATED)) for run in PLAN.studies[experiment].runs)


def print_outcome():
    targets = ENGINE.targets or {"all"}
    folders = []
    with_baselines = []
    for name in PLAN.studies:
        summary = summary_of(name)
        if targets & {"all", "train", "figures", summary} and is_summarized(name):
            folders.append(Path(summary).parent)
            if targets & {"all", "train"} and any(map(Path.exists, map(Path, baselines_of(name)))):
                with_baselines.append(folders[-1])
    if folders:
        width = shutil.get_terminal_size((0, 0)).columns
        show(scoreboard(folders, with_baselines, width=width, workdir=ENGINE.workdir))
    for name in PLAN.benchmarks:
        if targets & {"all", "benchmarks", table_of(name)} and Path(table_of(name)).exists():
            show(highlights(ENGINE.workdir / table_of(name)))
    if PLAN.config.figures and targets & {"all", "figures"}:
        print(f"\nfigures named in the config: {ENGINE.workdir / 'results/figures'}")
    if PLAN.benchmarks and targets & {"all", "benchmarks"}:
        print(f"\nfigures of the benchmarks: {ENGINE.workdir / VIEWS}")
    if SKIPPED and targets & {"all", "benchmarks"}:
        print(f"\n{SKIPPED}")
    if "redraw" in targets:
        print_redrawn()
    if "reference_figures" in targets:
        print(f"reference figures: {ENGINE.workdir / 'results/figures'}")


def tell_of_diverged_trials():
    for name, study in PLAN.studies.items():
        runs = zip(study.runs, study.rows)
        failed = (row for run, row in runs if has_diverged(LOGS / "train" / f"{run}.log"))
        for trial in sorted({row["trial"] for row in failed if "trial" in row}):
            logger.error(
                f"trial {trial} of {name} diverged; to rank the others, list it in search.skip"
            )


def print_redrawn():
    folders = [f"results/{name}/figures" for name in PLAN.studies]
    if PLAN.config.benchmarks:
        folders.append(VIEWS)
    if PLAN.config.figures:
        folders.append("results/figures")
    for folder in filter(Path.is_dir, map(Path, folders)):
        print(f"figures: {ENGINE.workdir / folder}")


if ENGINE.is_main_process and not ENGINE.is_dry_run:
    when_nothing_is_to_do(logger, print_outcome)
