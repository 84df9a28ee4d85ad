"""This module tabulates means and deviations over folds and seeds, as text, Markdown or LaTeX."""

import csv
import math
import re
import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.printable import printable
from hubwarp.reports.columns import marked, repeat_columns, varying
from hubwarp.spreadsheet import unguarded

Row = dict[str, str]
Lines = list[list[str]]
"""A table's cells are held as text, with the heading before the rows."""

_AVERAGED = {
    "valid_score": "valid",
    "test_score": "test",
    "cache_hit_rate": "cache hit rate",
    "epoch_seconds": "s/epoch",
}
_IN_LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"},
    **{"[": "{[}", "]": "{]}", "*": "{*}", "\n": " "},
}


def read_rows(table: Path) -> list[Row]:
    with table.open(encoding="utf-8", newline="") as file:
        return [{key: unguarded(cell) for key, cell in row.items()} for row in csv.DictReader(file)]


def by_setting(rows: Sequence[Row]) -> list[list[Row]]:
    """Groups a summary's runs by their setting."""
    columns = varying(rows)
    settings = defaultdict(list)
    for row in rows:
        settings[tuple(row[name] for name in columns)].append(row)
    return list(settings.values())


def mean_of(rows: Sequence[Row], column: str) -> float:
    return statistics.mean(float(row[column]) for row in rows)


def validation_cost(runs: Sequence[Row]) -> float:
    """Returns the runs' mean validation score, signed so that lower is better."""
    mean = mean_of(runs, "valid_score")
    return mean if runs[0]["metric"] in LOWER_IS_BETTER else -mean


def best_first(groups: Iterable[list[Row]]) -> list[list[Row]]:
    """Sorts groups of runs of one metric by mean validation score. Ties keep their order."""
    return sorted(groups, key=validation_cost)


def contests(rows: Sequence[Row]) -> list[list[list[Row]]]:
    """Returns a contest for each data set and metric: its runs by setting, the best first."""
    rivals = defaultdict(list)
    for runs in by_setting(rows):
        rivals[runs[0]["dataset"], runs[0]["metric"]].append(runs)
    return list(map(best_first, rivals.values()))


def means_of(rows: Sequence[Row], most: int | None = None) -> Lines:
    """Returns a row for each setting, or for the `most` best settings of each contest.

    The mean of several runs is followed by their sample standard deviation.
    """
    columns = [name for name in varying(rows) if name != "dataset"]
    repeats = repeat_columns(rows[0])
    counted = [f"{name}s" for name in repeats]
    lines = [["dataset", *columns, "metric", *_AVERAGED.values(), *counted, "device"]]
    for runs in (each for ranked in contests(rows) for each in ranked[:most]):
        first = runs[0]
        metric = first["metric"]
        digits = decimals(metric, float(first["valid_score"]))
        line = [marked(first["dataset"], first["synthetic"] == "True")]
        line += [first[name] for name in columns]
        line.append(metric + metric_notes([metric], [first.get("evaluation")]))
        line += [
            mean_and_spread(runs, name, digits if "_score" in name else 3) for name in _AVERAGED
        ]
        line += [str(len({run[name] for run in runs})) for name in repeats]
        lines.append([*line, ", ".join(dict.fromkeys(run["device"] for run in runs))])
    return lines


def decimals(metric: str, score: float) -> int:
    """Returns the decimals to show: three, or enough for three digits of a small error."""
    is_small = metric in LOWER_IS_BETTER and 0 < score < 0.1
    return 2 - math.floor(math.log10(score)) if is_small else 3


def metric_notes(metrics: Iterable[str], evaluations: Iterable[str | None]) -> str:
    """Returns the notes that follow the metrics' names in a table or on an axis."""
    sampled = " (sampled)" if "sampled" in set(evaluations) else ""
    return sampled + (" (lower is better)" if set(metrics).issubset(LOWER_IS_BETTER) else "")


def mean_and_spread(runs: Sequence[Row], column: str, digits: int) -> str:
    values = [float(run[column]) for run in runs]
    spread = f" ± {statistics.stdev(values):.{digits}f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.{digits}f}{spread}"


def as_text(lines: Lines) -> list[str]:
    """Returns a table's lines for a terminal, with its columns aligned."""
    lines = [[printable(" ".join(cell.split())) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]


def as_markdown(lines: Lines) -> str:
    def text(cell: str) -> str:
        return re.sub(r"[\\`*|<>\[\]$&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", cell.replace("\n", " "))

    heading, *rows = (f"| {' | '.join(map(text, line))} |\n" for line in lines)
    return "".join([heading, "|---" * len(lines[0]) + "|\n", *rows])


def as_latex(lines: Lines) -> str:
    """Returns a `tabular` that needs no LaTeX package."""
    escapes = str.maketrans(_IN_LATEX)
    heading, *rows = (" & ".join(c.translate(escapes) for c in line) + " \\\\\n" for line in lines)
    begin = f"\\begin{{tabular}}{{{'l' * len(lines[0])}}}\n"
    return "\\hline\n".join([begin, heading, "".join(rows), "\\end{tabular}\n"])
