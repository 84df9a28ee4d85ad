"""This module gives all figures one look."""

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from matplotlib.ticker import NullLocator

from hubwarp.files import check_output, new_file
from hubwarp.ledger import FIGURE
from hubwarp.progress import log
from hubwarp.reports.columns import marked, repeat_columns
from hubwarp.reports.means import metric_notes
from hubwarp.reports.paths import without_folders

# These are Okabe and Ito's colours for colour-blind readers, without the faint yellow.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^v"
_DASHES = ("-", "--", ":", "-.")
_HATCHES = ("", "////", "....", "xxxx")
# Matplotlib takes each letter from the first font that has it. Only DejaVu Sans comes with
# Matplotlib.
_FONTS = ("DejaVu Sans", "Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Zen Hei")
_FIRST_CJK = "\u2e80"
_SETTINGS: dict[Any, Any] = {
    "font.family": [name for name in _FONTS if name in fontManager.get_font_names()],
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.axisbelow": True,
    "hatch.linewidth": 0.4,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # Users' names are text, dollar signs and all.
}
# A label shows the values of these columns without the column's name.
_NAMES = (
    *("experiment", "variant", "dataset", "graph", "method", "policy", "partition_method"),
    *("pass", "kernel", "format"),
)
_LABELS = {
    "cache_hit_rate": "cache hit rate",
    "cache_rows": "rows cached by a rank",
    "epoch_seconds": "epoch time (s)",
    "total_seconds": "total time (s)",
    "link_bytes": "missed bytes an epoch",
    "sampling_seconds": "sampling (s an epoch)",
    "loading_seconds": "loading (s an epoch)",
    "compute_seconds": "compute (s an epoch)",
    "exchange_seconds": "gradient exchange (s an epoch)",
    "loss": "training loss",
}


def line_style(index: int) -> dict[str, Any]:
    return {
        "color": _COLOURS[index % len(_COLOURS)],
        "marker": _MARKERS[index % len(_MARKERS)],
        "linestyle": _DASHES[index % len(_DASHES)],  # Lines that coincide all stay visible.
    }


def bar_style(index: int) -> dict[str, Any]:
    fill = {"facecolor": _COLOURS[index % len(_COLOURS)], "hatch": _HATCHES[index % len(_HATCHES)]}
    return fill | {"edgecolor": "white", "linewidth": 0}


def series_styles(table: pd.DataFrame, columns: Sequence[str]) -> dict[tuple, dict[str, Any]]:
    """Returns the label and the line style of each group of rows, by the group's key."""
    return {
        key: line_style(index) | {"label": series_label(columns, key)}
        for index, (key, _) in enumerate(groups(table, columns))
    }


def axis_label(column: str, summary: pd.DataFrame) -> str:
    if column in ("valid_score", "test_score"):
        metrics = summary["metric"].unique()
        split = "validation" if column == "valid_score" else "test"
        notes = metric_notes(metrics, summary.get("evaluation", ()))
        return f"{split} {' or '.join(metrics)}" + (f"\n{notes.strip()}" if notes else "")
    return _LABELS.get(column, column)


def series_label(columns: Sequence[str], values: Sequence[Any]) -> str:
    pairs = zip(columns, map(without_folders, values), strict=True)
    label = ", ".join(str(value) if name in _NAMES else f"{name} {value}" for name, value in pairs)
    # A legend would hide a label that starts with an underscore.
    return f" {label}" if label.startswith("_") else label


def groups(table: pd.DataFrame, columns: Sequence[str]) -> list[tuple[tuple, pd.DataFrame]]:
    """Groups the rows by their values in the columns, in the order of first occurrence."""
    if not columns:
        return [((), table)]
    return list(table.groupby(list(columns), sort=False, dropna=False))


def numbers(column: pd.Series) -> pd.Series | None:
    """Returns the column as numbers if all cells are numbers, or all percentages; else None."""
    text = column.astype(str)
    if text.str.endswith("%").all():
        text = text.str.removesuffix("%")
    values = pd.to_numeric(text, errors="coerce")
    return None if values.isna().any() else values


def positions(cells: pd.Series) -> tuple[pd.Series, bool]:
    """Returns each cell's place on an axis, and whether the axis is a numeric scale.

    Names are placed at 0, 1, 2 and so on.
    """
    scale = numbers(cells)
    if scale is not None:
        return scale, True
    return pd.Series(cells.factorize()[0], cells.index), False


def tick_each_value(axes: Axes, position: pd.Series, values: pd.Series, is_scale: bool) -> None:
    ticks = dict(zip(position, values.astype(str).map(without_folders), strict=True))
    if not is_scale:
        axes.set_xlim(-0.5, len(ticks) - 0.5)
    elif len(ticks) > 2 and min(ticks) > 0 and max(ticks) >= 16 * min(ticks):
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    if is_scale:  # A label that would overlap its neighbour is left blank.
        along: Any = np.log if axes.get_xscale() == "log" else float
        least_gap = (along(max(ticks)) - along(min(ticks))) / 9
        shown = [max(ticks)]
        for at in sorted(ticks)[:-1] if len(ticks) > 4 else ():
            if min(abs(along(at) - along(other)) for other in shown) < least_gap:
                ticks[at] = ""
            else:
                shown.append(at)
    crowded = sum(map(len, ticks.values())) > 32
    slant = {"rotation": 30, "ha": "right"} if crowded else {}
    axes.set_xticks(list(ticks), list(ticks.values()), **slant)  # type: ignore[arg-type]


@contextmanager
def panels(
    path: Path, title: str, count: int, across: int, size: tuple[float, float] = (3.4, 2.6)
) -> Iterator[list[Axes]]:
    """Yields `count` panels in rows of `across`, then adds a legend and saves a PNG and a PDF."""
    rows = math.ceil(count / across)
    with matplotlib.rc_context(_SETTINGS):
        figure = Figure((max(size[0] * across, 5.5), size[1] * rows + 0.5), layout="constrained")
        grid = figure.add_gridspec(rows, across)
        yield [figure.add_subplot(grid[index]) for index in range(count)]

        figure.suptitle(title, fontsize=9, wrap=True)
        entries: dict[str, Any] = {}
        for axes in figure.axes:
            if axes.get_legend() is None:
                handles, labels = axes.get_legend_handles_labels()
                entries |= dict(zip(labels, handles, strict=True))
        if len(entries) > 1 or any(name not in title for name in entries):
            ncols = max(1, int(figure.get_figwidth() * 13) // (max(map(len, entries)) + 8))
            figure.set_figheight(figure.get_figheight() + 0.2 * math.ceil(len(entries) / ncols))
            place: Any = "outside lower center"
            figure.legend(list(entries.values()), list(entries), loc=place, ncols=ncols)
        if any(max(each.get_text(), default="") >= _FIRST_CJK for each in figure.findobj(Text)):
            matplotlib.rcParams["pdf.fonttype"] = 3  # The CJK fonts have no TrueType outlines.
        files = {kind: path.with_name(f"{path.name}.{kind}") for kind in ("png", "pdf")}
        for file in files.values():
            check_output(file, FIGURE)
        for kind, file in files.items():
            with new_file(file, FIGURE) as draft:
                figure.savefig(draft, format=kind, dpi=160)
            figure.set_layout_engine("none")  # The PDF keeps the PNG's layout.
    log.info("drew %s.png and .pdf", path)


def runs_title(summary: pd.DataFrame, apart: Sequence[str] = ()) -> str:
    """Returns a title that names the graphs, the devices, and the averaged folds and seeds.

    The columns in `apart` are drawn separately, and so do not count as averaged.
    """
    graphs = summary[["dataset", "synthetic"]].drop_duplicates().itertuples(index=False)
    names = ", ".join(itertools.starmap(marked, graphs))
    title = f"{names} on {', '.join(summary['device'].unique())}"
    averaged = [name for name in repeat_columns(summary) if name not in apart]
    if not averaged:
        return title
    counts = summary.groupby(["experiment", "dataset"])[averaged].nunique(dropna=False)
    phrase = " and ".join(_counted(counts[name], name) for name in averaged)
    if (counts > 1).any(axis=None):
        return f"{title}; mean and range of {phrase}"
    return f"{title}; {phrase}"


def _counted(counts: pd.Series, noun: str) -> str:
    """Returns a phrase such as "1 seed", "3 seeds" or "1 to 10 folds"."""
    least, most = counts.min(), counts.max()
    number = f"{least} to {most}" if least < most else str(most)
    return f"{number} {noun}s" if most > 1 else f"1 {noun}"
