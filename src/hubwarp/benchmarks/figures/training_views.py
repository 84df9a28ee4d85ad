"""This module draws the figures of the benchmarks that train."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from hubwarp.benchmarks.figures.marks import Measure, differing, draw_lines, error_bars
from hubwarp.config.settings import PHASE_COLUMNS
from hubwarp.reports.columns import case_columns
from hubwarp.reports.figures.style import bar_styles, groups, panels, series_label

_SECONDS = Measure("seconds", "time (s)", ("min_seconds", "max_seconds"))
_POINT: dict[str, Any] = {
    "color": "black",
    "linestyle": "",
    "marker": "D",
    "markersize": 4,
    "capsize": 2,
}


@contextmanager
def _rows_of_bars(
    path: Path,
    title: str,
    table: pd.DataFrame,
    cases: Sequence[str],
    unit: str,
    height: float = 0.3,
) -> Iterator[list[tuple[Axes, pd.DataFrame]]]:
    """Yields each graph's panel and rows. The column `at` is the position of a row's case."""
    keys = [key for key, _ in groups(table, cases)]
    place = table.groupby(list(cases) or ["variant"], sort=False, dropna=False).ngroup()
    graphs = groups(table.assign(at=place), ["graph"])
    with panels(path, title, len(graphs), 1, (7, 0.9 + height * len(keys))) as grid:
        yield [(axes, rows) for axes, (_, rows) in zip(grid.flat, graphs, strict=True)]
        for axes, ((graph,), _) in zip(grid.flat, graphs, strict=True):
            axes.set_yticks(range(len(keys)), [series_label(cases, key) for key in keys])
            axes.set(title=graph, xlabel=unit, ylim=(len(keys) - 0.5, -0.5))
            axes.set_xlim(0, 1.08 * axes.get_xlim()[1])
            axes.grid(False, axis="y")


def _epochs_title(table: pd.DataFrame) -> str:
    most = table["repeats"].max()
    return f"Epoch time on {table['device'].iloc[0]}; median and range of up to {most} epochs"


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
    methods = list(table["method"].unique())
    cases = differing(table, case_columns(table, "model"))
    most = max(len(rows) for _, rows in groups(table, ["graph", *cases]))
    with _rows_of_bars(path, title, table, cases, "time (s)", 0.15 * max(most, 3)) as graphs:
        for axes, rows in graphs:
            by_case = rows.groupby("at")["method"]
            width = 0.85 / most
            centred = by_case.cumcount() - (by_case.transform("size") - 1) / 2
            own = (
                rows["seconds"]
                .where(rows["method"] == "hubwarp")
                .groupby(rows["at"])
                .transform("max")
            )
            for method, style in zip(methods, bar_styles(), strict=False):
                bars = rows[rows["method"] == method]
                at = bars["at"] + width * centred[bars.index]
                drawn = axes.barh(
                    at,
                    bars["seconds"],
                    width,
                    xerr=error_bars(bars, _SECONDS),
                    label=method,
                    **style,
                )
                ratios = (bars["seconds"] / own[bars.index]).map("{:.2f} times".format)
                texts = bars["seconds"].map("{:.2f} s".format) if method == "hubwarp" else ratios
                axes.bar_label(drawn, texts, padding=3, fontsize=7.5)


def _stack(axes: Axes, rows: pd.DataFrame, parts: dict[str, pd.Series]) -> None:
    left = 0.0
    for (label, values), style in zip(parts.items(), bar_styles(), strict=False):
        axes.barh(rows["at"], values, 0.65, left, label=label, **style)
        left = left + values


def draw_phases(path: Path, table: pd.DataFrame) -> None:
    phases = [name for name in PHASE_COLUMNS if table[name].max() > 0]
    title = _epochs_title(table)
    cases = differing(table, case_columns(table, "cache_rows"))
    with _rows_of_bars(
        path, title, table, cases, "time (s); bars with the phases in turn"
    ) as graphs:
        for axes, rows in graphs:
            _stack(axes, rows, {name.removesuffix("_seconds"): rows[name] for name in phases})
            spread = error_bars(rows, _SECONDS)
            axes.errorbar(rows["seconds"], rows["at"], xerr=spread, label="as it runs", **_POINT)


def draw_memory(path: Path, table: pd.DataFrame) -> None:
    cases = differing(table, case_columns(table, "limit_bytes"))
    sizes = table.filter(like="_bytes") / 2**30
    epochs = f"highest peak and range of {table['repeats'].fillna(0).max():.0f} epochs"
    title = f"GPU memory on {table['device'].iloc[0]}; {epochs}"
    with _rows_of_bars(path, title, table.assign(**sizes), cases, "memory (GiB)") as graphs:
        for axes, rows in graphs:
            _stack(
                axes,
                rows,
                {"the probe's peak": rows["probe_peak_bytes"], "cache": rows["cache_bytes"]},
            )
            peak = rows["peak_bytes"]
            at = rows["at"]
            axes.vlines(rows["limit_bytes"], at - 0.45, at + 0.45, "black", label="limit")
            spread = [peak - rows["min_peak_bytes"], 0 * peak]
            axes.errorbar(peak, at, xerr=spread, label="training's peak", **_POINT)
            for row in rows.dropna(subset="note").itertuples():
                axes.annotate(f" {row.note}", (row.limit_bytes, row.at), va="center")


def draw_convergence(path: Path, table: pd.DataFrame) -> None:
    cases = differing(table, case_columns(table, "seed"))
    by_epoch = table.groupby(["graph", *cases, "epoch"], sort=False, dropna=False)
    means = by_epoch[["loss", "valid_score"]].agg(["mean", "min", "max"])
    means.columns = [f"{how} {name}" for name, how in means.columns]
    labels = {
        "loss": "training loss",
        "valid_score": f"validation {' or '.join(table['metric'].unique())}",
    }
    measures = [
        Measure(f"mean {name}", label, (f"min {name}", f"max {name}"), from_zero=name == "loss")
        for name, label in labels.items()
    ]
    ranks = " or ".join(map(str, table["ranks"].unique()))
    seeds = f"mean and range of {table['repeats'].max()} seeds"
    shared = "cards" in table and (table["cards"].between(1, table["ranks"] - 1)).any()
    where = f"sharing {table['cards'].max()}" if shared else "on"
    title = f"Convergence with {ranks} ranks {where} {table['device'].iloc[0]}; {seeds}"
    draw_lines(
        path,
        title,
        means.reset_index(),
        ("epoch", "epoch"),
        measures,
        cases,
        ["graph"],
        ticks=False,
    )
