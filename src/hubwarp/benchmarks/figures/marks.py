"""A benchmark's table is drawn in one of two ways: as lines over a scale, or as dots by name."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from hubwarp.reports.figures.style import (
    groups,
    line_styles,
    panels,
    positions,
    series_label,
    tick_each_value,
)

_MOST_ACROSS = 4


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
    x: tuple[str, str],
    measures: Sequence[Measure],
    series: Sequence[str],
    apart: Sequence[str],
    *,
    ticks: bool = True,
    named: str | None = None,
) -> None:
    """Draws a panel for each measure and value of `apart`, with a line for each of `series`.

    `x` is a column and its label. The column `named` labels the points of the last line.
    """
    cases = groups(table, apart)
    position, is_scale = positions(table[x[0]])
    styles = dict(zip((key for key, _ in groups(table, series)), line_styles(), strict=False))
    long_headings = any(len(series_label(apart, key)) > 36 for key, _ in cases)
    count = len(cases) * len(measures)
    across = len(cases)
    if len(measures) == 1 or across == 1:
        across = math.ceil(count / math.ceil(count / (_MOST_ACROSS - 1)))
    with panels(path, title, math.ceil(count / across), across) as grid:
        slots = iter(grid.flat)
        for measure in measures:
            for (key, rows), axes in zip(cases, slots, strict=False):
                for name, line in groups(rows.dropna(subset=measure.column), series):
                    line = line.loc[position[line.index].sort_values(kind="stable").index]
                    style = styles[name] | ({} if is_scale else {"linestyle": ""})
                    marks: dict[str, Any] = {
                        "label": series_label(series, name),
                        "markersize": 3.5,
                        "capsize": 2,
                    }
                    values = (position[line.index], line[measure.column], error_bars(line, measure))
                    axes.errorbar(*values, linewidth=1.2, **marks, **style)
                if named:
                    _name_points(axes, line[named], position, line[measure.column])
                heading = series_label(apart, key)
                heading = heading.replace(", ", ",\n") if long_headings else heading
                axes.set(xlabel=x[1], ylabel=measure.label, title=heading)
                if measure.level is not None:
                    axes.axhline(measure.level, color="grey", linewidth=0.8)
                _scale(axes, "y", measure)
                if ticks:
                    tick_each_value(axes, position[rows.index], rows[x[0]], is_scale)
        for unused in slots:
            unused.remove()


def _name_points(axes: Axes, names: pd.Series, x: pd.Series, y: pd.Series) -> None:
    backing = {"facecolor": "white", "edgecolor": "none", "alpha": 0.85, "pad": 0.6}
    look: dict[str, Any] = {"ha": "center", "fontsize": 7, "bbox": backing}
    for index, name in names.items():
        axes.annotate(name, (x[index], y[index]), (0, 7), textcoords="offset points", **look)
    axes.margins(x=0.1)


def draw_dots(
    axes: Axes,
    table: pd.DataFrame,
    names: Sequence[str],
    measure: Measure,
    series: Sequence[str],
    *,
    labelled: bool = False,
) -> None:
    """Draws a row of dots for each method in `names` that the table has, from the top.

    Only a panel in the first column shows the names, unless `labelled` is set.
    """
    names = [name for name in names if name in set(table["method"])]
    lines = groups(table, series)
    for index, ((key, rows), style) in enumerate(zip(lines, line_styles(), strict=False)):
        rows = rows[rows["method"].isin(names)].dropna(subset=measure.column)
        at = rows["method"].map(names.index).astype(float) + 0.6 * (
            (index + 0.5) / len(lines) - 0.5
        )
        marks: dict[str, Any] = style | {
            "linestyle": "",
            "label": series_label(series, key),
            "markersize": 4,
        }
        axes.errorbar(
            rows[measure.column],
            at,
            xerr=error_bars(rows, measure),
            capsize=2,
            clip_on=measure.log,
            **marks,
        )
    spec = axes.get_subplotspec()
    shown = labelled or (spec is not None and spec.is_first_col())
    axes.set_yticks(range(len(names)), names if shown else [""] * len(names))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.set_xlabel(measure.label)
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
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    elif measure.from_zero:
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10], integer=True, min_n_ticks=3))
        axes.set(**{f"{side}lim": (0, 1.06 * axis.get_view_interval()[1])})
