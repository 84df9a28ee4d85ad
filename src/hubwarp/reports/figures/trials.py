"""This module draws a search's trials against one of the searched keys."""

from pathlib import Path

import pandas as pd
from matplotlib.ticker import NullFormatter

from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.reports.columns import setting_columns
from hubwarp.reports.figures import style

_MOST_TICKS = 8


def draw_trials(path: Path, summary: pd.DataFrame, x: str) -> None:
    """Draws each trial at the mean of its runs, in a panel for each data set and metric."""
    along, is_scale = style.positions(summary[x])
    contests = style.groups(summary.assign(_x=along), ["dataset", "metric"])
    title = style.runs_title(summary).replace("mean and range", "mean")
    with style.panels(path, title, len(contests), len(contests)) as grid:
        for axes, ((dataset, metric), runs) in zip(grid, contests, strict=True):
            trials = runs.groupby(setting_columns(summary.columns), dropna=False)
            points = trials[["_x", "valid_score"]].mean()
            points = points.sort_values("valid_score", ascending=metric in LOWER_IS_BETTER)
            best, others = style.line_style(0), style.line_style(1)
            best["linestyle"] = others["linestyle"] = ""
            axes.plot(*points[:1].T.to_numpy(), label="the best trial", zorder=3, **best)
            axes.plot(*points[1:].T.to_numpy(), label="the others", **others)
            axes.set(xlabel=x, ylabel=style.axis_label("valid_score", runs))
            axes.set_title(dataset if len(contests) > 1 else "")
            if not is_scale or along.nunique() <= _MOST_TICKS:
                style.tick_each_value(axes, along, summary[x], is_scale)
            elif x != "trial" and 0 < 16 * along.min() <= along.max():
                axes.set_xscale("log")
                # The default formatter writes TeX, which is turned off.
                axes.xaxis.set_major_formatter("{x:g}")
                axes.xaxis.set_minor_formatter(NullFormatter())
