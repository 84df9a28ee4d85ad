"""The few lines that end a workflow."""

import csv
import statistics
from collections import defaultdict
from pathlib import Path

from hubwarp.studies.columns import varying


def scoreboard(experiment_dir: Path) -> str:
    """An experiment's mean scores, a line for each setting, and where its files are."""
    with (experiment_dir / "summary.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    columns = [name for name in varying(rows) if name != "dataset"]
    groups = defaultdict(list)
    for row in rows:
        graph = row["dataset"] + " (synthetic)" * (row["synthetic"] == "True")
        groups[graph, *(row[name] for name in columns)].append(row)

    lines = [["dataset", *columns, "test score", "seeds", "hit rate", "s/epoch", "device"]]
    for key, runs in groups.items():
        test, hits, seconds = (
            [float(run[name]) for run in runs]
            for name in ("test_score", "cache_hit_rate", "epoch_seconds")
        )
        spread = f" ± {statistics.stdev(test):.3f}" if len(runs) > 1 else ""
        scored = f"{runs[0]['metric']} {statistics.mean(test):.3f}{spread}"
        means = (f"{statistics.mean(values):.3f}" for values in (hits, seconds))
        lines.append([*key, scored, str(len(runs)), *means, runs[0]["device"]])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    text = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
    text.append(f"table:   {experiment_dir / 'summary.csv'}")
    if (experiment_dir / "figures").is_dir():
        text.append(f"figures: {(experiment_dir / 'figures').resolve()}")
    return "\n  ".join([f"\n{experiment_dir.name}", *text])
