"""This module tests whether one column gives the label away. docs/data.md states the rules."""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln

_TOLERANCE = 0.025
"""The share of exceptions that a leak may have. A column with more is merely a strong feature."""
_CHANCE = 1e-5
"""How often an unrelated table may be taken for a leak, over all its columns and classes."""
_LEAST_SHARE = 0.2
"""A leak that covers only part of the rows, or of a class, must cover this share of them."""
_MAJORITY = 0.5
"""A leak must cover this share where an honest sparse count, or an id, looks much the same."""
_LEAST_ROWS = 8
_LEAST_RANKS = 12
"""Two columns put this many different values in one order by chance once in 240 million times."""
_QUARTILES = 4
_MOST_BANDS = 32


class LabelSample(NamedTuple):
    """One label's values on a sample of the nodes."""

    values: np.ndarray
    """The class codes, or numbers if `numeric`. Every row has a value."""
    weights: np.ndarray
    """How many nodes each row stands for, since a rare class is sampled more densely."""
    numeric: bool

    def at(self, rows: np.ndarray) -> "LabelSample":
        return LabelSample(self.values[rows], self.weights[rows], self.numeric)

    def classes(self) -> np.ndarray:
        """Returns codes from 0. Numbers are grouped by the quartiles of their distinct values."""
        distinct, codes = np.unique(self.values, return_inverse=True)
        if self.numeric and len(distinct) > _QUARTILES:
            return codes * _QUARTILES // len(distinct)
        return codes


def gives_away(column: np.ndarray, label: LabelSample, comparisons: int) -> bool:
    """Tells whether the label can be read off the column's values, or off its gaps.

    `column` holds numbers, with NaN for a gap. Categories must be numbered in a random order.
    `comparisons` is the number of pairs of a column and a label among which this one was found.
    """
    chance = _CHANCE / comparisons
    gaps = np.isnan(column)
    readings = [gaps]
    placeholders = _placeholders(column)
    if placeholders.any():
        readings.append(gaps | placeholders)
    for absent in readings:
        if _gaps_tell(absent, label, chance):
            return True
        has_enough = absent.mean() <= 1 - _LEAST_SHARE
        if has_enough and _values_tell(column[~absent], label.at(~absent), chance):
            return True
    return _filled_rows_tell(column, label, chance)


def _filled_rows_tell(column: np.ndarray, label: LabelSample, chance: float) -> bool:
    """Reads the column's dominant value, such as 0 or `active`, as a gap.

    That value may be a true one, so this asks for more than a real gap needs. A column of two
    values is exempt: it cannot be told from the indicator of a word that is typical of a class.
    """
    known = ~np.isnan(column)
    values, counts = np.unique(column[known], return_counts=True)
    if len(values) < 3 or counts.max() < _LEAST_SHARE * len(column):
        return False
    filled = known & (column != values[counts.argmax()])
    if label.numeric and _is_band(filled.astype(np.intp), label):
        return True
    if _marks_a_class([filled], label, _MAJORITY, chance):
        return True
    # Without its middle grade, an honest column of a few grades may well tell the classes apart.
    has_enough = len(values) > _MOST_BANDS and filled.mean() >= _LEAST_SHARE
    return bool(has_enough) and _values_tell(column[filled], label.at(filled), chance)


def _placeholders(column: np.ndarray) -> np.ndarray:
    """Marks the rows of a number that stands apart from all the others, as -1 or 9999 may."""
    values = np.unique(column[~np.isnan(column)])
    marked = np.zeros(len(column), bool)
    if len(values) < 3:
        return marked
    # Beside 0 and 1 alone, -1 is a third grade.
    is_only_negative = values[0] < 0 <= values[1] and len(values) > 3
    if is_only_negative or values[1] - values[0] > values[-1] - values[1]:
        marked |= column == values[0]
    if values[-1] - values[-2] > values[-2] - values[0]:
        marked |= column == values[-1]
    return marked


def _gaps_tell(gaps: np.ndarray, label: LabelSample, chance: float) -> bool:
    """Tells whether the column's gaps give the label away."""
    if gaps.all() or not gaps.any():
        return False
    if label.numeric and _is_band(gaps.astype(np.intp), label):
        return True
    return _marks_a_class([gaps, ~gaps], label, _LEAST_SHARE, chance)


def _values_tell(column: np.ndarray, label: LabelSample, chance: float) -> bool:
    """Tells whether the values of a column without gaps give the label away."""
    _, ranks, counts = np.unique(column, return_inverse=True, return_counts=True)
    classes = label.classes()
    if label.numeric and len(counts) <= _MOST_BANDS < len(np.unique(label.values)):
        return _is_band(ranks, label)
    if _determines(ranks, classes, label.weights):
        return True
    if label.numeric:
        is_band = len(counts) <= _MOST_BANDS and _is_band(ranks, label)
        return is_band or _has_same_order(ranks, label)
    if _are_subclasses(ranks, label):
        return True
    # A value that marks a class is among the commonest, as the sample balances the classes.
    commonest = np.argsort(-counts, kind="stable")[: min(classes.max() + 1, _MOST_BANDS)]
    return any(
        _marks_a_class([ranks == rank, ranks != rank], label, 1 - _TOLERANCE, chance)
        for rank in commonest[counts[commonest] >= _LEAST_ROWS]
    )


def _are_subclasses(ranks: np.ndarray, label: LabelSample) -> bool:
    """Tells whether most rows have a widely shared value, and each such value has one class."""
    repeats = (np.bincount(ranks) > 1) & (np.bincount(ranks, label.weights) >= _LEAST_ROWS)
    rows = repeats[ranks]
    if rows.mean() < _MAJORITY:
        return False
    return _determines(ranks[rows], label.classes()[rows], label.weights[rows], any_order=True)


def _determines(
    ranks: np.ndarray, classes: np.ndarray, weights: np.ndarray, *, any_order: bool = False
) -> bool:
    """Tells whether the classes follow from the ranks, with few exceptions.

    Each rank predicts its commonest class. A row of another class is an exception. So is a change
    of the prediction from one rank to the next, beyond one for each class: a column of ids
    predicts every row, but changes as often as it would by chance. Ranks that all repeat cannot
    be ids, and may come in `any_order`.
    """
    count = int(classes.max()) + 1
    cells, cell_of_row = np.unique(ranks * count + classes, return_inverse=True)
    cell_weights = np.bincount(cell_of_row, weights)
    order = np.lexsort((cell_weights, cells // count))
    commonest = order[np.diff(cells[order] // count, append=-1) != 0]
    exceptions = weights.sum() - cell_weights[commonest].sum()
    if not any_order:
        row_weights = (cell_weights / np.bincount(cell_of_row))[commonest]
        is_change = np.diff(cells[commonest] % count) != 0
        changes = np.maximum(row_weights[:-1], row_weights[1:])[is_change]
        exceptions += np.sort(changes)[:-count].sum()
    # The constant guess misses all rows outside the largest class. One exception is assumed, so
    # that a few rows which happen to have none prove nothing.
    missed = weights.sum() - np.bincount(classes, weights).max() - (count - 1) * weights.min()
    return bool(exceptions + weights.min() <= _TOLERANCE * missed)


def _marks_a_class(
    masks: list[np.ndarray], label: LabelSample, share: float, chance: float
) -> bool:
    """Tells whether some mask covers `share` of one class, and hardly any row of another."""
    classes = label.classes()
    sizes = np.bincount(classes)
    for rows in masks:
        count = int(np.count_nonzero(rows))
        if count < _LEAST_ROWS:
            continue
        by_class = np.bincount(classes[rows], label.weights[rows])
        own = int(by_class.argmax())
        inside = int(np.count_nonzero(classes[rows] == own))
        others = len(classes) - sizes[own]
        strays = count - inside
        # Strays must be few beside the marked rows, and rare among the rows of other classes.
        is_pure = (
            by_class[own] >= (1 - _TOLERANCE) * by_class.sum()
            and strays * sizes[own] <= _TOLERANCE * inside * others
        )
        # This is the hypergeometric chance of so pure a draw.
        log_chance = (
            _log_choices(sizes[own], inside)
            + _log_choices(others, strays)
            - _log_choices(len(classes), count)
        )
        is_unlikely = log_chance < np.log(chance / len(sizes)) and others >= _LEAST_ROWS
        if is_pure and is_unlikely and inside >= share * sizes[own]:
            return True
    return False


def _log_choices(items: int, chosen: int) -> float:
    return float(-np.log1p(items) - betaln(items - chosen + 1, chosen + 1))


def _has_same_order(ranks: np.ndarray, label: LabelSample) -> bool:
    own = np.unique(label.values, return_inverse=True)[1]
    is_monotone = np.array_equal(ranks, own) or np.array_equal(ranks, own.max() - own)
    return is_monotone and int(own.max()) + 1 >= _LEAST_RANKS


def _is_band(codes: np.ndarray, label: LabelSample) -> bool:
    """Tells whether the codes were made by cutting a numeric label into ranges.

    A category with a large effect also has a range of labels to itself. But the labels thin out
    between such ranges, while a cut goes through the thick of them.
    """
    distinct, ranks = np.unique(label.values, return_inverse=True)
    if not _determines(ranks, codes, label.weights) or _marks_twins(codes, label, distinct):
        return False
    order = np.argsort(label.values, kind="stable")
    cuts = np.searchsorted(distinct, label.values[order][1:][np.diff(codes[order]) != 0])
    reach = max(2, len(distinct) // 50)
    around = cuts[:, None] + reach * np.array([-3, -1, 1, 3])
    before, across, after = np.diff(distinct[around.clip(0, len(distinct) - 1)]).T
    return bool(np.mean(across <= 2 * np.maximum(before, after)) > 0.5)


def _marks_twins(codes: np.ndarray, label: LabelSample, distinct: np.ndarray) -> bool:
    """Tells whether the codes only single out a few rows that share one label among many.

    Copies of one item have the same label and the same rare features, which is no leak. The least
    and the greatest label are exempt, since a flag such as "spent nothing" marks those.
    `distinct` has the label's distinct values, sorted.
    """
    singled_out = label.values[codes != np.bincount(codes).argmax()]
    values, counts = np.unique(singled_out, return_counts=True)
    if len(distinct) <= _MOST_BANDS or len(singled_out) >= _LEAST_SHARE * len(codes):
        return False
    is_shared = counts.max() >= (1 - _TOLERANCE) * len(singled_out)
    return bool(is_shared and distinct[0] < values[counts.argmax()] < distinct[-1])
