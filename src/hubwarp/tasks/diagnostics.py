"""These small tables show, for figures, where a model is right and wrong on the test split."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from hubwarp.errors import HubwarpError

Table = dict[str, list[Any]]
"""A table maps each column's name to its values."""
Diagnostics = dict[str, Table]
"""Diagnostics map each table's name to the table. docs/formats.md lists the names."""

_MOST_ROWS = 100_000
_POINTS = 200
_BINS = 10
_FEWEST_IN_A_BIN = 10


def table(**columns: Sequence[Any] | np.ndarray) -> Table:
    return {name: np.asarray(values).tolist() for name, values in columns.items()}


def some_rows(count: int, most: int = _MOST_ROWS) -> np.ndarray:
    """Returns sorted row numbers: all of them, or a seeded sample if there are over `most`."""
    return np.sort(np.random.default_rng(0).choice(count, min(count, most), replace=False))


def by_class(
    names: Sequence[str], right: np.ndarray, labelled: np.ndarray, predicted: np.ndarray
) -> Table:
    """Tabulates each class's precision and recall. A class never predicted has a precision of 0."""
    rates = {"precision": right / predicted.clip(min=1), "recall": right / labelled.clip(min=1)}
    return table(label=np.array(names, object), **rates, count=labelled)


def threshold_curve(yes: np.ndarray, scores: np.ndarray) -> Diagnostics:
    """Returns points of the ROC and precision-recall curves, unless the answers are all alike."""
    if yes.all() or not yes.any():
        return {}
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.append(np.diff(scores[order]) != 0, True))  # Ties stay together.
    found = yes[order].cumsum()[ends]
    recall = found / yes.sum()
    false_rate = (ends + 1 - found) / (~yes).sum()
    shown = np.unique((recall + false_rate).searchsorted(np.linspace(0, 2, _POINTS)))
    columns = {"recall": recall, "precision": found / (ends + 1), "false_positive_rate": false_rate}
    columns["threshold"] = scores[order[ends]]
    return {"thresholds": table(**{name: each[shown] for name, each in columns.items()})}


def calibration(chance: np.ndarray, happened: np.ndarray) -> Table:
    bins = (chance * _BINS).astype(int).clip(max=_BINS - 1)
    filled, counts = np.unique(bins, return_counts=True)
    stated, found = (np.bincount(bins, each)[filled] / counts for each in (chance, happened))
    return table(probability=stated, frequency=found, count=counts)


def by_degree(degree: np.ndarray, score: Callable[[np.ndarray], float]) -> Table:
    """Returns the `score` of the rows in each range of degrees: 0, 1, 2 to 3, 4 to 7 and so on.

    A range with too few rows, or without a score, is merged with the next one. What is left at the
    end is merged with the last range, so every row is counted.
    """

    def scored(least: int, most: int, fewest: int) -> list[tuple[int, int, int, float]]:
        chosen = np.flatnonzero((least <= degree) & (degree <= most))
        if len(chosen) >= fewest:
            with suppress(HubwarpError):  # ROC-AUC has no value on a single class, for example.
                return [(least, most, len(chosen), score(chosen))]
        return []

    rows: list[tuple[int, int, int, float]] = []
    least = None
    for exponent in np.unique(np.frexp(degree)[1]).tolist():
        if least is None:
            least = 2**exponent // 2
        most = 2**exponent - 1
        if found := scored(least, most, _FEWEST_IN_A_BIN):
            rows += found
            least = None
    if least is not None:
        rows += scored(rows.pop()[0] if rows else least, most, 1)
    names = ("least_degree", "most_degree", "count", "score")
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}
