"""A benchmark's table is drawn in one of two ways: as lines over a scale, or as dots by name."""

import math
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from hubwarp.reports.figures import style

_MOST_ACROSS = 3
_X_LABELS = {
    "size": "cache size, for each rank",
    "sampler.batch_size": "batch size (targets)",
    "train.ranks": "ranks",
    "parts": "parts, K",
    "hops": "hops, L",
    "width": "width (columns)",
}
# These columns have too many values for a tick at each.
_CONTINUOUS = {
    "epoch": "epoch",
    "skew": "edges that leave the top 1% of the nodes (%)",
    "file_gb": "feature file (GB)",
    "degree": "mean degree",
}


class Measure(NamedTuple):
    """A column to draw, and how its axis shows it."""

    column: str
    label: str
    spread: tuple[str, str] | None = None
    """The columns of the measure's least and greatest value."""
    log: bool = False
    from_zero: bool = True
    level: float | None = None
    """The value that means no difference, which a line marks."""


def differing(table: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    return [name for name in columns if table[name].nunique(dropna=False) > 1]


def draw_lines(
    path: Path,
    title: str,
    table: pd.DataFrame,
    x: str,
    measures: Sequence[Measure],
    series: Sequence[str],
    apart: Sequence[str],
    named: str | None = None,
) -> None:
    """Draws a panel for each measure and value of `apart`, with a line for each of `series`.

    The column `named` labels the points of the last line.
    """
    position, is_scale = style.positions(table[x])
    table = table.assign(_x=position)
    looks = style.series_styles(table, series)
    cases = [(style.series_label(apart, key), rows) for key, rows in style.groups(table, apart)]
    if any(len(heading) > 36 for heading, _ in cases):
        cases = [(heading.replace(", ", ",\n"), rows) for heading, rows in cases]
    count = len(cases) * len(measures)
    across = len(cases)
    if len(measures) == 1 or across == 1:
        across = math.ceil(count / math.ceil(count / _MOST_ACROSS))
    with style.panels(path, title, count, across) as grid:
        for axes, (measure, (heading, rows)) in zip(grid, product(measures, cases), strict=True):
            for key, line in style.groups(rows.dropna(subset=measure.column), series):
                line = line.sort_values("_x", kind="stable")
                look: dict[str, Any] = looks[key] | ({} if is_scale else {"linestyle": ""})
                values = (line["_x"], line[measure.column], error_bars(line, measure))
                axes.errorbar(*values, linewidth=1.2, markersize=3.5, capsize=2, **look)
            if named:
                _name_points(axes, line[[named, "_x", measure.column]])
            x_label = (_X_LABELS | _CONTINUOUS).get(x, x)
            axes.set(xlabel=x_label, ylabel=measure.label, title=heading)
            if measure.level is not None:
                axes.axhline(measure.level, color="grey", linewidth=0.8)
            _scale(axes, "y", measure)
            if x not in _CONTINUOUS:
                style.tick_each_value(axes, rows["_x"], rows[x], is_scale)


def _name_points(axes: Axes, points: pd.DataFrame) -> None:
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 0.6}
    look: dict[str, Any] = {"ha": "center", "fontsize": 7, "bbox": backing}
    for name, x, y in points.itertuples(index=False):
        axes.annotate(name, (x, y), (0, 7), textcoords="offset points", **look)
    axes.margins(x=0.1)


def draw_dots(
    path: Path,
    title: str,
    table: pd.DataFrame,
    methods: Sequence[str],
    measures: Sequence[Measure],
    apart: Sequence[str] = (),
) -> None:
    """Draws a panel for each value of `apart` and measure, with a row of dots for each method.

    The measures stand side by side, and the first shows the methods' names. Panels that are `apart`
    by model have one measure, and stand in pairs.
    """
    series = ["graph", *differing(table, ["width"])]
    views = list(product(style.groups(table, apart), measures))
    layout = (2, (4.2, 2.6)) if "model" in apart else (len(measures), (3.4, 2.6))
    with style.panels(path, title, len(views), *layout) as grid:
        for axes, ((case, rows), measure) in zip(grid, views, strict=True):
            names = [name for name in methods if name in set(rows["method"])]
            looks = style.series_styles(rows, series)
            for index, (key, dots) in enumerate(style.groups(rows, series)):
                dots = dots[dots["method"].isin(names)].dropna(subset=measure.column)
                shift = 0.6 * ((index + 0.5) / len(looks) - 0.5)
                at = dots["method"].map(names.index).astype(float) + shift
                looks[key].update(linestyle="", markersize=4, clip_on=measure.log)
                spread = error_bars(dots, measure)
                axes.errorbar(dots[measure.column], at, xerr=spread, capsize=2, **looks[key])
            axes.set_yticks(range(len(names)), [n if measure == measures[0] else "" for n in names])
            axes.set(ylim=(len(names) - 0.5, -0.5), xlabel=measure.label, title=", ".join(case))
            _scale(axes, "x", measure)


def error_bars(rows: pd.DataFrame, measure: Measure) -> np.ndarray | None:
    if measure.spread is None or measure.spread[0] not in rows:
        return None
    low, high = (rows[name] - rows[measure.column] for name in measure.spread)
    return np.clip([-low, high], 0, None)


def _scale(axes: Axes, side: str, measure: Measure) -> None:
    axis = axes.xaxis if side == "x" else axes.yaxis
    if measure.log and axis.get_data_interval()[1] > 0:
        axes.set(**{f"{side}scale": "log"})
        low, high = axis.get_view_interval()
        steps = (1,) if high > 100 * low else (1, 2, 5) if high > 6 * low else (1, 1.5, 2, 3, 5, 7)
        axis.set_major_locator(LogLocator(subs=steps))
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter(NullFormatter())
    elif measure.from_zero:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=3))
        axes.set(**{f"{side}lim": (0, 1.06 * axis.get_view_interval()[1])})
