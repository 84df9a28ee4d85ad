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
    for target in list(dict.fromkeys(row["target"] for row in rows))[:_MOST_TARGETS]:
        errors = [abs(row["residual"]) for row in rows if row["target"] == target]
        half, most = (_shown("mae", each) for each in np.quantile(errors, [0.5, 0.9]))
        what = f"the logarithm of “{target}”" if rows[0]["logarithm"] else f"“{target}”"
        yield (
            f"Half of the predictions of {what} are off by at most {half}, and nine in ten by at "
            f"most {most}."
        )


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
        yield (
            f"At worst the score is {described(ranked[0])}, and at best {described(ranked[-1])}. "
            "The degree counts the edges of the node, or of a pair's source."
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
