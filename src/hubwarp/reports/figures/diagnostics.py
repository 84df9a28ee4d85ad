"""This module draws where the best model is right and wrong, with a panel for each diagnostic."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hubwarp.reports.columns import marked
from hubwarp.reports.figures.style import bar_style, groups, line_style, panels
from hubwarp.spreadsheet import unguarded

_MOST_CLASSES = 12
_FEWEST_BARS = 5  # A panel has room for this many, so that one bar does not fill it.
_MOST_TARGETS = 3
_LONGEST_NAME = 17
_LONGEST_COLUMN = 23
_ACROSS = 3
_COLOUR = line_style(0)["color"]
_GUIDE: dict[str, Any] = {"color": "grey", "linewidth": 0.8, "linestyle": ":"}
_NAMES = ("dataset", "metric", "label", "prediction", "target", "column")
_Draw = Callable[[Axes, pd.DataFrame], None]


def draw_diagnostics(path: Path, folder: Path, summary: pd.DataFrame) -> None:
    """Draws the diagnostic tables in `folder` as one figure."""
    views: list[tuple[tuple[str, str], _Draw, pd.DataFrame]] = []
    for name, draw in _VIEWS:
        if (folder / f"{name}.csv").exists():
            table = pd.read_csv(
                folder / f"{name}.csv", dtype=dict.fromkeys(_NAMES, str), keep_default_na=False
            )
            for case, rows in groups(table.map(unguarded), ["dataset", "metric"]):
                parts = groups(rows, ["target"] if "target" in rows else [])[:_MOST_TARGETS]
                views += [(case, draw, part) for _, part in parts]
    views.sort(key=lambda view: view[0])
    graphs = dict(zip(summary["dataset"], summary["synthetic"], strict=True))
    names = ", ".join(marked(name, synthetic) for name, synthetic in graphs.items())
    title = f"{names}: the test split, under the first run of the setting that validates best"
    metrics = {metric for (_, metric), _, _ in views}
    across = 2 if len(views) == 4 else max(1, min(_ACROSS, len(views)))
    with panels(path, title, max(1, len(views)), across, (3.3, 3.0)) as grid:
        for axes, ((dataset, metric), draw, rows) in zip(grid, views, strict=False):
            draw(axes, rows)
            case_names = [dataset] if len(graphs) > 1 else []
            if len(metrics) > 1:
                case_names.append(metric)
            if case_names:
                axes.set_title(f"{', '.join(case_names)}: {axes.get_title()}")
        if not views:
            grid[0].text(0.5, 0.5, "These runs were evaluated without diagnostics.", ha="center")
            grid[0].set_axis_off()


def shortened(names: pd.Series | pd.Index, longest: int = _LONGEST_NAME) -> list[str]:
    """Shortens long names in the middle, since names often begin alike."""
    kept = longest // 2
    return [name if len(name) <= longest else f"{name[:kept]}…{name[-kept:]}" for name in names]


def _largest(count: int) -> str:
    return f", the {_MOST_CLASSES} largest" if count > _MOST_CLASSES else ""


def _by_class(axes: Axes, rows: pd.DataFrame) -> None:
    shown = rows.nlargest(_MOST_CLASSES, "count")
    places = np.arange(len(shown))
    axes.barh(places - 0.2, shown["precision"], 0.4, label="precision", **bar_style(0))
    axes.barh(places + 0.2, shown["recall"], 0.4, label="recall", **bar_style(1))
    axes.set_yticks(places, shortened(shown["label"]))
    axes.set(xlim=(0, 1), title=f"by class{_largest(len(rows))}")
    axes.set_ylim(len(shown) - 0.5, -0.5 - 0.2 * len(shown))  # The legend stands above the bars.
    axes.legend(loc="upper center", ncols=2, borderaxespad=0)


def _confusion(axes: Axes, rows: pd.DataFrame) -> None:
    sizes = rows.groupby("label")["count"].sum()
    shown = sizes.nlargest(_MOST_CLASSES).index
    predicted = rows.groupby("prediction")["count"].sum()
    only_predicted = predicted.drop(sizes.index, errors="ignore")
    columns = shown.append(only_predicted.nlargest(_MOST_CLASSES).index)
    counts = rows.pivot(index="label", columns="prediction", values="count")
    counts = counts.reindex(index=shown, columns=columns).fillna(0).astype(int).to_numpy()
    shares = counts / sizes[shown].to_numpy()[:, None]
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(counts) if len(columns) <= 8 else ():
        colour = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, str(count), ha="center", va="center", color=colour, fontsize=7)
    axes.set_xticks(range(len(columns)), shortened(columns), rotation=40, ha="right")
    axes.set_yticks(range(len(shown)), shortened(shown))
    axes.set(xlabel="prediction", ylabel="label", title=f"confusion{_largest(len(sizes))}")
    axes.grid(visible=False)


def _roc(axes: Axes, rows: pd.DataFrame) -> None:
    axes.plot([0, 1], [0, 1], **_GUIDE)
    axes.plot([0, *rows["false_positive_rate"]], [0, *rows["recall"]], color=_COLOUR)
    axes.set(xlabel="false positive rate", ylabel="recall", title="ROC curve")


def _precision_recall(axes: Axes, rows: pd.DataFrame) -> None:
    axes.axhline(rows["precision"].iloc[-1], **_GUIDE)
    axes.step(rows["recall"], rows["precision"], color=_COLOUR)
    axes.set(xlabel="recall", ylabel="precision", ylim=(0, 1.03), title="precision and recall")


def _calibration(axes: Axes, rows: pd.DataFrame) -> None:
    axes.plot([0, 1], [0, 1], **_GUIDE)
    sizes = 6 + 60 * (rows["count"] / rows["count"].max()) ** 0.5
    axes.plot(rows["probability"], rows["frequency"], color=_COLOUR, linewidth=0.8)
    axes.scatter(rows["probability"], rows["frequency"], sizes, _COLOUR)
    axes.set(xlabel="stated probability", ylabel="frequency", title="calibration")


def _residuals(axes: Axes, rows: pd.DataFrame) -> None:
    axes.axhline(0, **_GUIDE)
    axes.scatter(rows["predicted"], rows["residual"], 5, _COLOUR, alpha=0.4, linewidths=0)
    of = f" of {shortened(rows['target'][:1])[0]}"
    scale = " (logarithm)" if rows["logarithm"].iloc[0] else ""
    axes.set(xlabel=f"prediction{scale}", ylabel="label - prediction", title=f"residuals{of}")


def _ranking(axes: Axes, rows: pd.DataFrame) -> None:
    axes.plot(rows["k"], rows["recall"], color=_COLOUR)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    axes.set(xlabel="K", ylabel="share of the links in the top K", ylim=(0, None), title="ranking")


def _by_degree(axes: Axes, rows: pd.DataFrame) -> None:
    ranges = zip(rows["least_degree"], rows["most_degree"], strict=True)
    names = [f"{least}-{most}" if least < most else str(least) for least, most in ranges]
    axes.plot(rows["score"].to_numpy(), markersize=3, **line_style(0))
    axes.set_xticks(range(len(names)), names, rotation=40, ha="right")
    axes.set(xlabel="degree", ylabel=rows["metric"].iloc[0], title="score by degree")


def _importance(axes: Axes, rows: pd.DataFrame) -> None:
    shown = rows.nlargest(_MOST_CLASSES, "importance")
    places = np.arange(len(shown))
    axes.barh(places, shown["importance"], **bar_style(0))
    axes.set_yticks(places, shortened(shown["column"], _LONGEST_COLUMN))
    axes.set(xlabel="mean effect of hiding it", title=f"columns{_largest(len(rows))}")
    axes.set_ylim(max(len(shown), _FEWEST_BARS) - 0.5, -0.5)


_VIEWS: tuple[tuple[str, _Draw], ...] = (
    ("by_class", _by_class),
    ("confusion", _confusion),
    ("thresholds", _roc),
    ("thresholds", _precision_recall),
    ("calibration", _calibration),
    ("residuals", _residuals),
    ("ranking", _ranking),
    ("by_degree", _by_degree),
    ("importance", _importance),
)
