"""This module draws the columns of a summary against one another, by setting or by trial."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from matplotlib.ticker import NullFormatter

from hubwarp.config.settings import PHASE_COLUMNS
from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.errors import HubwarpError
from hubwarp.reports.columns import MEASURED, REPEATS, setting_columns
from hubwarp.reports.figures import style

_MOST_TICKS = 8
_FROM_ZERO = ("cache_hit_rate", "epoch_seconds", "total_seconds", "link_bytes", *PHASE_COLUMNS)


def draw_comparison(
    path: Path, summary: pd.DataFrame, x: str, ys: Sequence[str], hue: str | None = None
) -> None:
    """Draws a panel for each of `ys`. A point is the mean and range of one setting's runs."""
    for y in ys:
        if style.numbers(summary[y]) is None:
            raise HubwarpError(f"figure {path.name}: y must be a column of numbers, not {y}")
    settings = setting_columns(summary.columns)
    position, is_scale = style.positions(summary[x])
    apart = [name for name in REPEATS if name in (x, hue)]
    point = summary.groupby([*settings, *apart], sort=False, dropna=False).ngroup()
    table = summary.assign(_point=point, _x=position.groupby(point).transform("mean"))

    series = _series_columns(table, x, hue, settings)
    looks = style.series_styles(table, series)
    with style.panels(path, style.runs_title(summary, apart), len(ys), len(ys)) as grid:
        for axes, y in zip(grid, ys, strict=True):
            for index, (key, runs) in enumerate(style.groups(table, series)):
                values = pd.Series(style.numbers(runs[y])).groupby([runs["_x"], runs["_point"]])
                mean = values.mean()
                spread = [(mean - values.min()).clip(lower=0), (values.max() - mean).clip(lower=0)]
                at = mean.index.get_level_values(0)
                # Names have no order, so their series stand side by side with no line.
                if not is_scale:
                    at = at + 0.5 * (index - (len(looks) - 1) / 2) / len(looks)
                    looks[key]["linestyle"] = ""
                axes.errorbar(at, mean, spread, capsize=2, markersize=4, **looks[key])
            axes.set(xlabel=style.axis_label(x, summary), ylabel=style.axis_label(y, summary))
            if y in _FROM_ZERO:
                axes.set_ylim(0, 1.05 if y == "cache_hit_rate" else 1.05 * axes.get_ylim()[1])
            elif y.endswith("_score"):  # A difference of one node must not fill the panel.
                low, high = axes.get_ylim()
                margin = max(0, 0.02 - (high - low)) / 2
                axes.set_ylim(low - margin, high + margin)
            if x not in MEASURED or not is_scale:
                style.tick_each_value(axes, position, summary[x], is_scale)


def _series_columns(table: pd.DataFrame, x: str, hue: str | None, settings: list[str]) -> list[str]:
    """Returns `hue`, and the further columns that keep different settings off one line."""
    series = [hue] if hue else []
    for name in settings:
        crowded = table.groupby([*series, "_x"], dropna=False)[name].nunique(dropna=False).max() > 1
        if name != x and crowded:
            series.append(name)
    return series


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
