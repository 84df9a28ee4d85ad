"""An experiment's means and deviations over folds and seeds, as text, Markdown and LaTeX."""

import csv
import re
import statistics
from collections import defaultdict
from pathlib import Path

from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.spreadsheet import unguarded
from hubwarp.studies.columns import marked, repeat_columns, varying

Lines = list[list[str]]
"""The heading, and then the rows."""

_AVERAGED = {
    "valid_score": "valid",
    "test_score": "test",
    "cache_hit_rate": "hit rate",
    "epoch_seconds": "s/epoch",
}
_IN_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "\n": " "},
}


def read_rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8", newline="") as file:
        return [{key: unguarded(cell) for key, cell in row.items()} for row in csv.DictReader(file)]


def means_of(summary: Path) -> Lines:
    """A row for each setting. With several runs, a mean has the sample deviation of them all."""
    rows = read_rows(summary)
    columns, settings = [name for name in varying(rows) if name != "dataset"], defaultdict(list)
    for row in rows:
        graph = marked(row["dataset"], row["synthetic"] == "True")
        settings[graph, *(row[name] for name in columns)].append(row)
    repeats = repeat_columns(rows[0])
    counted = [f"{name}s" for name in repeats]
    lines = [["dataset", *columns, "metric", *_AVERAGED.values(), *counted, "device"]]
    for key, runs in settings.items():
        means = [_mean([float(run[name]) for run in runs]) for name in _AVERAGED]
        counts = [str(len({run[name] for run in runs})) for name in repeats]
        devices = ", ".join(dict.fromkeys(run["device"] for run in runs))
        sampled = " (sampled)" * (runs[0].get("evaluation") == "sampled")
        lower = " (lower is better)" * (runs[0]["metric"] in LOWER_IS_BETTER)
        lines.append([*key, runs[0]["metric"] + sampled + lower, *means, *counts, devices])
    return lines


def _mean(values: list[float]) -> str:
    spread = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.3f}{spread}"


def as_markdown(lines: Lines) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*|<>\[\]$&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", cell.replace("\n", " "))

    heading, *rows = (f"| {' | '.join(map(text, line))} |\n" for line in lines)
    return "".join([heading, "|---" * len(lines[0]) + "|\n", *rows])


def as_latex(lines: Lines) -> str:
    """A `tabular` that needs no package."""
    escapes = str.maketrans(_IN_LATEX)
    heading, *rows = (" & ".join(c.translate(escapes) for c in line) + " \\\\\n" for line in lines)
    parts = [
        f"\\begin{{tabular}}{{{'l' * len(lines[0])}}}\n",
        heading,
        "".join(rows),
        "\\end{tabular}\n",
    ]
    return "\\hline\n".join(parts)
