"""This module draws a search's trials against one of the searched keys."""

from pathlib import Path

import pandas as pd
from matplotlib.ticker import NullFormatter

from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.reports.columns import setting_columns
from hubwarp.reports.figures.style import (
    axis_label,
    groups,
    line_styles,
    panels,
    positions,
    runs_title,
    tick_each_value,
)

_MOST_TICKS = 8


def draw_trials(path: Path, summary: pd.DataFrame, x: str) -> None:
    """Draws each trial at the mean of its runs, in a panel for each data set and metric."""
    along, is_scale = positions(summary[x])
    contests = groups(summary.assign(_x=along), ["dataset", "metric"])
    title = runs_title(summary).replace("mean and range", "mean")
    with panels(path, title, 1, len(contests)) as grid:
        for axes, ((dataset, metric), runs) in zip(grid[0], contests, strict=True):
            trials = runs.groupby(setting_columns(summary.columns), dropna=False)
            points = trials[["_x", "valid_score"]].mean()
            points = points.sort_values("valid_score", ascending=metric in LOWER_IS_BETTER)
            drawn = {"the best trial": points[:1], "the others": points[1:]}
            for (label, some), style in zip(drawn.items(), line_styles(), strict=False):
                on_top = {"linestyle": "", "zorder": 3 if label == "the best trial" else 2}
                axes.plot(*some.T.to_numpy(), label=label, **style | on_top)
            axes.set(xlabel=x, ylabel=axis_label("valid_score", runs))
            axes.set_title(dataset if len(contests) > 1 else "")
            if not is_scale or along.nunique() <= _MOST_TICKS:
                tick_each_value(axes, along, summary[x], is_scale)
            elif x != "trial" and 0 < 16 * along.min() <= along.max():
                axes.set_xscale("log")
                # The default formatter writes TeX, which is turned off.
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter(NullFormatter())
