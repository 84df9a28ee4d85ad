"""This module fills the gaps in numeric columns and scales them, in place on the disk."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array, vstack

from hubwarp.data.columns.rowfile import RowFile
from hubwarp.data.raw import FeatureBlock
from hubwarp.errors import HubwarpError
from hubwarp.store.encoding import Gaps

NARROW = 2.0**-12
"""float32 keeps under 12 bits of a column's range if that is below this share of its values."""


def normalize_rows(block: FeatureBlock) -> FeatureBlock:
    if isinstance(block, np.ndarray):
        block = block.astype(np.float32, copy=False)
        total = np.abs(block).sum(axis=1, keepdims=True, dtype=np.float64)
        return (block / np.where(total > 0, total, 1)).astype(np.float32)
    block = block.astype(np.float32).astype(np.float64)
    total = np.repeat(abs(block).sum(axis=1), np.diff(block.indptr))
    block.data /= np.where(total > 0, total, 1)
    return block.astype(np.float32)


def known_means(numbers: RowFile, train: np.ndarray) -> np.ndarray:
    """Returns each column's mean over the `train` rows, ignoring NaN, or 0 if all are NaN."""
    sums, counts = np.zeros((2, numbers.shape[1]))
    for block in numbers.blocks():
        rows = numbers[block][train[block]]
        sums += np.nansum(rows, axis=0, dtype=np.float64)
        counts += np.count_nonzero(~np.isnan(rows), axis=0)
    return sums / np.maximum(counts, 1)


def fill_gaps(
    numbers: RowFile, names: Sequence[str], fills: np.ndarray, marked: Sequence[str] | None
) -> tuple[Gaps, csr_array]:
    """Replaces NaN with `fills`, and returns the record of the gaps and the columns that mark them.

    Each name in `marked` gets a 0/1 column. By default, each name that has a gap gets one.
    """
    lengths = Counter(names)
    starts = np.cumsum([0, *lengths.values()])[:-1]
    found = []
    for block in numbers.blocks():
        rows = numbers[block]
        gaps = np.isnan(rows)
        numbers[block] = np.where(gaps, fills, rows)
        found.append(csr_array(np.logical_or.reduceat(gaps, starts, axis=1), dtype=np.float32))
    marks = vstack(found, "csr")
    per_name = np.bincount(marks.indices, minlength=len(lengths)).tolist()
    counts = {name: count for name, count in zip(lengths, per_name, strict=True) if count}
    marked = list(counts if marked is None else marked)
    position = {name: at for at, name in enumerate(lengths)}
    marks = marks[:, np.array([position[name] for name in marked], int)]
    return Gaps(fills=fills.tolist(), marked=marked, counts=counts), marks


def narrow_offsets(numbers: RowFile) -> np.ndarray:
    """Returns the minimum of each column whose differences float32 would lose, and else 0."""
    least, most = np.full(numbers.shape[1], np.inf), np.full(numbers.shape[1], -np.inf)
    for rows in (numbers[block] for block in numbers.blocks()):
        least, most = np.minimum(least, rows.min(axis=0)), np.maximum(most, rows.max(axis=0))
    return np.where(is_narrow(least, most), least, 0)


def is_narrow(least: np.ndarray, most: np.ndarray) -> np.ndarray:
    return (least < most) & (most - least < NARROW * np.abs(least))


def fit_scaling(numbers: RowFile, train: np.ndarray) -> np.ndarray:
    """Returns each column's mean and standard deviation over the rows that `train` marks."""
    mean, squares = np.zeros((2, numbers.shape[1]))
    for block in numbers.blocks():
        mean += numbers[block][train[block]].sum(axis=0, dtype=np.float64)
    mean /= np.count_nonzero(train)
    for block in numbers.blocks():
        squares += np.square(numbers[block][train[block]] - mean).sum(axis=0)
    deviation = np.sqrt(squares / np.count_nonzero(train))
    deviation[deviation <= 1e-9 * np.abs(mean)] = 1  # A constant column is only centred.
    return np.stack([mean, deviation])


def apply_scaling(numbers: RowFile, mean: np.ndarray, deviation: np.ndarray) -> None:
    for block in numbers.blocks():
        scaled = (numbers[block] - mean) / deviation
        if np.abs(scaled).max() > np.finfo(np.float32).max:
            raise HubwarpError("a standardized feature overflows float32; clip the outliers first")
        numbers[block] = scaled
