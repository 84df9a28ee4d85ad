# What the terminal shows at the end.
from pathlib import Path

from hubwarp.planning.job_state import has_diverged
from hubwarp.reports.scoreboard import highlights, scoreboard


def print_outcome():
    targets = ENGINE.targets or {"all"}
    # With --until or --omit-from, a workflow succeeds without making all of its targets.
    for name in PLAN.studies:
        summary = summary_of(name)
        if targets & {"all", "train", "figures", summary} and Path(summary).exists():
            has_baselines = Path(summary).with_name("baselines.csv").exists()
            shows = has_baselines and bool(baselines_of(name) and targets & {"all", "train"})
            print(scoreboard(Path("results", name), baselines=shows))
    for name in PLAN.benchmarks:
        if targets & {"all", "benchmarks", table_of(name)} and Path(table_of(name)).exists():
            print(highlights(Path(table_of(name))))
    if PLAN.config.figures and targets & {"all", "figures"}:
        print(f"\nfigures named in the config: {Path('results/figures').resolve()}")
    if PLAN.benchmarks and targets & {"all", "benchmarks"}:
        print(f"\nfigures of the benchmarks: {Path(VIEWS).resolve()}")
    if SKIPPED and targets & {"all", "benchmarks"}:
        print(f"\n{SKIPPED}")
    if "redraw" in targets:
        print_redrawn()
    if "reference_figures" in targets:
        print(f"reference figures: {Path('results/figures').resolve()}")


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
        print(f"figures: {folder.resolve()}")
