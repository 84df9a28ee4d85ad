"""This module draws the figures of the benchmarks that train."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from hubwarp.benchmarks.figures.marks import Measure, differing, draw_lines, error_bars
from hubwarp.config.settings import PHASE_COLUMNS
from hubwarp.reports.columns import case_columns
from hubwarp.reports.figures.style import bar_style, groups, panels, series_label

_SECONDS = Measure("seconds", "time (s)", ("min_seconds", "max_seconds"))
_POINT: dict[str, Any] = {"fmt": "kD", "markersize": 4, "capsize": 2}


def _bar_panels(
    path: Path, title: str, table: pd.DataFrame, first_measured: str, unit: str, height: float = 0.3
) -> Iterator[tuple[Axes, pd.DataFrame]]:
    """Yields each graph's panel and rows, and saves the figure after the last.

    The column `at` is the position of a row's case, whose columns come before `first_measured`.
    """
    cases = differing(table, case_columns(table, first_measured))
    labels = [series_label(cases, key) for key, _ in groups(table, cases)]
    place = table.groupby(cases or ["variant"], sort=False, dropna=False).ngroup()
    graphs = groups(table.assign(at=place), ["graph"])
    with panels(path, title, len(graphs), 1, (7, 0.9 + height * len(labels))) as grid:
        for axes, ((graph,), rows) in zip(grid, graphs, strict=True):
            yield axes, rows
            axes.set_yticks(range(len(labels)), labels)
            axes.set(title=graph, xlabel=unit, ylim=(len(labels) - 0.5, -0.5))
            axes.set_xlim(0, 1.08 * axes.get_xlim()[1])
            axes.grid(False, axis="y")


def _epochs_title(table: pd.DataFrame) -> str:
    most = table["repeats"].max()
    timed = f"median and range of up to {most} epochs" if most > 1 else "one epoch"
    return f"Epoch time on {table['device'].iloc[0]}; {timed}"


def draw_commands(path: Path, table: pd.DataFrame) -> None:
    seeds = int(table["repeats"].max())
    start = table["start"].iloc[0]
    runs = f"{seeds} seeds" if seeds > 1 else f"{seeds} seed"
    title = f"Time to a result on {table['device'].iloc[0]}: {runs}, from the {start}"
    once = table.assign(min_seconds=table["seconds"], max_seconds=table["seconds"])
    _draw_methods(path, title, once)


def draw_epochs(path: Path, table: pd.DataFrame) -> None:
    _draw_methods(path, _epochs_title(table), table)


def _draw_methods(path: Path, title: str, table: pd.DataFrame) -> None:
    """Draws a bar for each method, labelled with hubwarp's time or with the ratio to it."""
    by_case = table.groupby(["graph", *case_columns(table, "model")], dropna=False)["method"]
    most = by_case.size().max()
    width = 0.85 / most
    table = table.assign(shift=width * (by_case.cumcount() - (by_case.transform("size") - 1) / 2))
    for axes, rows in _bar_panels(path, title, table, "model", "time (s)", 0.15 * max(most, 3)):
        own = rows[rows["method"] == "hubwarp"].groupby("at")["seconds"].max()
        for index, method in enumerate(table["method"].unique()):
            bars = rows[rows["method"] == method]
            seconds = bars["seconds"]
            look = bar_style(index)
            look.update(label=method, xerr=error_bars(bars, _SECONDS))
            drawn = axes.barh(bars["at"] + bars["shift"], seconds, width, **look)
            ratios = (seconds / bars["at"].map(own)).map("{:.3g} times as long".format)
            texts = seconds.map("{:.3g} s".format) if method == "hubwarp" else ratios
            axes.bar_label(drawn, texts, padding=3, fontsize=7.5)
        axes.margins(x=0.2)  # This leaves room for the longest bar's label.


def _stack(axes: Axes, rows: pd.DataFrame, labels: dict[str, str]) -> None:
    """Draws the columns that `labels` names end to end, as one bar for each row."""
    left = 0.0
    for index, (column, label) in enumerate(labels.items()):
        axes.barh(rows["at"], rows[column], 0.65, left, label=label, **bar_style(index))
        left = left + rows[column]


def draw_phases(path: Path, table: pd.DataFrame) -> None:
    phases = {name: name.removesuffix("_seconds") for name in PHASE_COLUMNS if table[name].any()}
    unit = "time (s); bars with the phases in turn"
    for axes, rows in _bar_panels(path, _epochs_title(table), table, "cache_rows", unit):
        _stack(axes, rows, phases)
        spread = error_bars(rows, _SECONDS)
        axes.errorbar(rows["seconds"], rows["at"], xerr=spread, label="as it runs", **_POINT)


def draw_memory(path: Path, table: pd.DataFrame) -> None:
    table = table.assign(**table.filter(like="_bytes") / 2**30)
    epochs = f"highest peak and range of {table['repeats'].fillna(0).max():.0f} epochs"
    title = f"GPU memory on {table['device'].iloc[0]}; {epochs}"
    for axes, rows in _bar_panels(path, title, table, "limit_bytes", "memory (GiB)"):
        _stack(axes, rows, {"probe_peak_bytes": "the probe's peak", "cache_bytes": "cache"})
        peak = rows["peak_bytes"]
        at = rows["at"]
        axes.vlines(rows["limit_bytes"], at - 0.45, at + 0.45, "black", label="limit")
        spread = [peak - rows["min_peak_bytes"], 0 * peak]
        axes.errorbar(peak, at, xerr=spread, label="training's peak", **_POINT)
        for row in rows.dropna(subset="note").itertuples():
            axes.annotate(f" {row.note}", (row.limit_bytes, row.at), va="center")


def draw_scaling(path: Path, table: pd.DataFrame) -> None:
    cases = differing(table, case_columns(table, "ranks"))
    series = [name for name in cases if name != "train.ranks"]
    title = f"Scaling on {table['device'].iloc[0]}"
    how = ""
    if table["projected"].any():
        fewest = table.loc[table["projected"], "ranks"].min()
        title += f"; from {fewest} ranks on, times are projected from one GPU"
        how = "projected "
    measures = [
        _SECONDS._replace(label=f"{how}epoch time (s)", log=True),
        Measure("speedup", f"{how}speed-up over one rank"),
        Measure("cache_hit_rate", "hit rate"),
    ]
    draw_lines(path, title, table, "ranks", measures, series, ["graph"])


def draw_convergence(path: Path, table: pd.DataFrame) -> None:
    cases = differing(table, case_columns(table, "seed"))
    by_epoch = table.groupby(["graph", *cases, "epoch"], sort=False, dropna=False)
    means = by_epoch[["loss", "valid_score"]].agg(["mean", "min", "max"])
    means.columns = [f"{how} {name}" for name, how in means.columns]
    valid = f"validation {' or '.join(table['metric'].unique())}"
    measures = [
        Measure("mean loss", "training loss", ("min loss", "max loss")),
        Measure("mean valid_score", valid, ("min valid_score", "max valid_score"), from_zero=False),
    ]
    ranks = " or ".join(map(str, table["ranks"].unique()))
    seeds = f"mean and range of {table['repeats'].max()} seeds"
    shared = "cards" in table and (table["cards"].between(1, table["ranks"] - 1)).any()
    where = f"sharing {table['cards'].max()}" if shared else "on"
    title = f"Convergence with {ranks} ranks {where} {table['device'].iloc[0]}; {seeds}"
    draw_lines(path, title, means.reset_index(), "epoch", measures, cases, ["graph"])
