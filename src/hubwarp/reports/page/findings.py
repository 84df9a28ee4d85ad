"""This module puts the main point of a run's diagnostic tables into sentences."""

from collections.abc import Iterator, Mapping
from operator import itemgetter
from typing import Any

import numpy as np

from hubwarp.config.tasks import LOWER_IS_BETTER
from hubwarp.reports.means import decimals
from hubwarp.reports.page.question import listed

_MOST_COLUMNS = 3
_MOST_TARGETS = 3
_ROUNDING = 1e-6  # A label is recovered from two rounded numbers.
_FEWEST_EXAMPLES = 30  # The score of a smaller group is mostly chance.

Rows = list[dict[str, Any]]


def findings(diagnostics: Mapping[str, Mapping[str, list[Any]]], metric: str) -> list[str]:
    """Returns where the model is wrong, and then what it relies on."""
    tables = {
        name: [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        for name, columns in diagnostics.items()
    }
    return [
        *_commonest_mistake(tables.get("confusion", [])),
        *_most_missed(tables.get("by_class", [])),
        *_typical_errors(tables.get("residuals", [])),
        *_by_degree(tables.get("by_degree", []), metric),
        *_relied_on(tables.get("importance", [])),
    ]


def _commonest_mistake(rows: Rows) -> Iterator[str]:
    wrong = [row for row in rows if row["label"] != row["prediction"]]
    if wrong:
        worst = max(wrong, key=itemgetter("count"))
        yield (
            f"The commonest mistake is to predict “{worst['prediction']}” where the label is "
            f"“{worst['label']}”. That is {worst['count']:,} of the "
            f"{sum(row['count'] for row in wrong):,} mistakes on "
            f"{sum(row['count'] for row in rows):,} test examples."
        )


def _most_missed(rows: Rows) -> Iterator[str]:
    missed = [row for row in rows if row["count"] and row["recall"] < 1]
    if missed:
        worst = min(missed, key=itemgetter("recall"))
        yield (
            f"The label with the lowest recall is “{worst['label']}”: the model finds "
            f"{round(worst['recall'] * worst['count']):,} of its {worst['count']:,} test examples."
        )


def _typical_errors(rows: Rows) -> Iterator[str]:
    targets = list(dict.fromkeys(row["target"] for row in rows))
    for target in targets[:_MOST_TARGETS]:
        own = [row for row in rows if row["target"] == target]
        residuals = np.array([row["residual"] for row in own])
        labels = residuals + [row["predicted"] for row in own]
        what = f" of “{target}”" if len(targets) > 1 else ""
        scale = "On the scale of the logarithm, half" if own[0]["logarithm"] else "Half"
        yield f"{scale} of the predictions{what} {_off_by(residuals)}."
        # Where most labels are one value, such as 0, the easy examples hide the others' errors.
        is_usual = np.isclose(labels, np.median(labels), atol=_ROUNDING * np.abs(labels).max())
        if 0.5 < is_usual.mean() < 1:
            yield (
                f"However, {is_usual.mean():.0%} of the labels{what} are one and the same value. "
                f"Of the other examples' predictions, half {_off_by(residuals[~is_usual])}."
            )


def _off_by(residuals: np.ndarray) -> str:
    half, most = (_shown("mae", each) for each in np.quantile(np.abs(residuals), [0.5, 0.9]))
    return f"are off by at most {half}, and nine in ten by at most {most}"


def _by_degree(rows: Rows, metric: str) -> Iterator[str]:
    def described(row: dict[str, Any]) -> str:
        degrees = dict.fromkeys(f"{row[end]:,}" for end in ("least_degree", "most_degree"))
        return (
            f"{_shown(metric, row['score'])} on the {row['count']:,} examples of degree "
            f"{' to '.join(degrees)}"
        )

    steady = [row for row in rows if row["count"] >= _FEWEST_EXAMPLES]
    ranked = sorted(steady, key=itemgetter("score"), reverse=metric in LOWER_IS_BETTER)
    if ranked and ranked[0]["score"] != ranked[-1]["score"]:
        measure = "error" if metric in LOWER_IS_BETTER else "score"
        yield (
            f"At worst the {measure} is {described(ranked[0])}, and at best "
            f"{described(ranked[-1])}. The degree counts the edges of the node, or of a pair's "
            "source."
        )


def _relied_on(rows: Rows) -> Iterator[str]:
    names = [row["column"] for row in rows[:_MOST_COLUMNS] if row["importance"] > 0]
    if names:
        yield (
            f"Of the columns, the model relies most on {listed(names)}. A column's importance is "
            "how far the predictions move when it is hidden, which does not show a cause."
        )


def _shown(metric: str, score: float) -> str:
    return f"{score:,.{decimals(metric, score) if abs(score) < 1000 else 0}f}"
