"""One look for all figures."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hubwarp.files import new_file
from hubwarp.progress import log

# Okabe and Ito's colours, which colour-blind readers can tell apart, less the faint yellow.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MARKERS = "osD^v"
_DASHES = ("-", "--", ":", "-.")
_SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # Users' names are text, dollar signs and all.
}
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


def line_styles() -> Iterator[dict[str, str]]:
    for index in itertools.count():
        yield {
            "color": _COLOURS[index % len(_COLOURS)],
            "marker": _MARKERS[index % len(_MARKERS)],
            "linestyle": _DASHES[index % len(_DASHES)],  # Lines that coincide all stay visible.
        }


def axis_label(column: str, summary: pd.DataFrame) -> str:
    if column in ("valid_score", "test_score"):
        split = "validation" if column == "valid_score" else "test"
        return f"{split} {' or '.join(summary['metric'].unique())}"
    return _LABELS.get(column, column)


def series_label(columns: Sequence[str], values: Sequence[Any]) -> str:
    named = ("experiment", "variant", "dataset")
    pairs = zip(columns, values, strict=True)
    return ", ".join(str(value) if name in named else f"{name} {value}" for name, value in pairs)


def groups(table: pd.DataFrame, columns: Sequence[str]) -> list[tuple[tuple, pd.DataFrame]]:
    """The rows by their values in the columns, in the order in which those first occur."""
    if not columns:
        return [((), table)]
    return list(table.groupby(list(columns), sort=False, dropna=False))


@contextmanager
def panels(path: Path, summary: pd.DataFrame, rows: int, columns: int) -> Iterator[np.ndarray]:
    """Yields a grid of axes, then adds a title and a legend and saves it as PNG and PDF."""
    with matplotlib.rc_context(_SETTINGS):
        figure = Figure(figsize=(max(3.6 * columns, 5), 2.7 * rows + 0.5), layout="constrained")
        yield figure.subplots(rows, columns, squeeze=False)

        figure.suptitle(_title(summary), fontsize=9, wrap=True)
        entries: dict[str, Any] = {}
        for axes in figure.axes:
            handles, labels = axes.get_legend_handles_labels()
            entries |= dict(zip(labels, handles, strict=True))
        if len(entries) > 1:
            across = max(1, int(figure.get_figwidth() * 13) // (max(map(len, entries)) + 8))
            figure.set_figheight(figure.get_figheight() + 0.2 * -(-len(entries) // across))
            place: Any = "outside lower center"
            figure.legend(list(entries.values()), list(entries), loc=place, ncols=across)
        for kind in ("png", "pdf"):
            with new_file(path.with_name(f"{path.name}.{kind}")) as draft:
                figure.savefig(draft, format=kind, dpi=160)
    log.info("drew %s.png and .pdf", path)


def _title(summary: pd.DataFrame) -> str:
    graphs = summary[["dataset", "synthetic"]].drop_duplicates().itertuples(index=False)
    names = ", ".join(f"{name} (synthetic)" if synthetic else name for name, synthetic in graphs)
    seeds = summary["seed"].nunique()
    spread = f"mean and range of {seeds} seeds" if seeds > 1 else "1 seed"
    return f"{names} on {', '.join(summary['device'].unique())}; {spread}"
