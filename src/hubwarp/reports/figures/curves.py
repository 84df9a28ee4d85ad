"""This module draws learning curves."""

from pathlib import Path

import pandas as pd
from matplotlib.ticker import MaxNLocator

from hubwarp.reports.columns import repeat_columns, varying
from hubwarp.reports.figures.style import (
    axis_label,
    groups,
    line_styles,
    panels,
    runs_title,
    series_label,
)


def draw_curves(path: Path, epochs: pd.DataFrame, summary: pd.DataFrame) -> None:
    """Draws loss and validation score by epoch, with the runs' range, in a row per data set."""
    columns = [name for name in varying(summary.to_dict("records")) if name != "dataset"]
    if "trial" in columns:  # A trial's number stands for all the keys that the search has drawn.
        columns = [name for name in columns if (summary.groupby("trial")[name].nunique() > 1).any()]
        columns.append("trial")
    keys = (key for key, _ in groups(epochs, columns))
    styles = dict(zip(keys, line_styles(), strict=False))
    datasets = groups(epochs, ["dataset"])
    repeats = repeat_columns(epochs)
    ends = epochs.groupby(["dataset", *columns, *repeats], dropna=False)["epoch"].max()
    uneven = ends.groupby(["dataset", *columns], dropna=False).nunique().max() > 1
    run = "run" if "fold" in repeats else "seed"
    title = runs_title(summary)
    if uneven:
        title += f", fainter once a {run} has stopped"
    with panels(path, title, len(datasets), 2) as grid:
        for row, ((dataset,), of_dataset) in zip(grid, datasets, strict=True):
            for axes, measure in zip(row, ("loss", "valid_score"), strict=True):
                for key, runs in groups(of_dataset.dropna(subset=measure), columns):
                    by_epoch = runs.groupby("epoch")[measure].agg(["mean", "min", "max"])
                    style = styles[key] | ({"marker": ""} if len(by_epoch) > 1 else {})
                    label = series_label(columns, key)
                    first_stop = runs.groupby(repeats)["epoch"].max().min()
                    axes.plot(
                        by_epoch["mean"].loc[:first_stop], label=label, linewidth=1.2, **style
                    )
                    after_stop = by_epoch["mean"].loc[first_stop:]
                    if len(after_stop) > 1:
                        axes.plot(after_stop, linewidth=1.2, alpha=0.35, **style)
                    band = (by_epoch.index, by_epoch["min"], by_epoch["max"])
                    axes.fill_between(*band, color=style["color"], alpha=0.2, linewidth=0)
                runs_here = summary[summary["dataset"] == dataset]
                axes.set(xlabel="epoch", ylabel=axis_label(measure, runs_here))
                axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
                if len(datasets) > 1:
                    axes.set_title(dataset)
