"""This module fills the gaps in numeric columns and scales them, in place on the disk.

Each step takes what an `earlier` encoding fitted, or else fits on the rows that `train` marks.
"""

from collections import Counter

import numpy as np
from scipy.sparse import csr_array, vstack

from hubwarp.config.tables import FEATURE_KEYS
from hubwarp.data.columns.feature_files import write_dense
from hubwarp.data.columns.rowfile import RowFile
from hubwarp.data.raw import FeatureBlock, FeatureSet
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.encoding import Gaps, Scaling

NARROW = 2.0**-12
"""float32 keeps under 12 bits of a column's range if that is below this share of its values."""
_GAPS_SHOWN = 20
_MUTING = 1e30


def normalize_rows(block: FeatureBlock) -> FeatureBlock:
    if isinstance(block, np.ndarray):
        block = block.astype(np.float32, copy=False)
        total = np.abs(block).sum(axis=1, keepdims=True, dtype=np.float64)
        return (block / np.where(total > 0, total, 1)).astype(np.float32)
    block = block.astype(np.float32).astype(np.float64)
    total = np.repeat(abs(block).sum(axis=1), np.diff(block.indptr))
    block.data /= np.where(total > 0, total, 1)
    return block.astype(np.float32)


def fill_gaps(
    numbers: RowFile, given: FeatureSet, train: np.ndarray, earlier: Gaps | None
) -> tuple[Gaps, csr_array]:
    """Replaces NaN, and returns the record of the gaps and the 0/1 columns that mark them."""
    fills = np.zeros(given.width)
    if earlier:
        fills = np.array(earlier.fills)
    elif given.missing == "mean":
        fills = _known_means(numbers, train)

    # A vector's elements share a name, and so a mark.
    lengths = Counter(given.number_names())
    starts = np.cumsum([0, *lengths.values()])[:-1]
    found = []
    for rows in numbers.slices():
        block = numbers[rows]
        gaps = np.isnan(block)
        numbers[rows] = np.where(gaps, fills, block)
        found.append(csr_array(np.logical_or.reduceat(gaps, starts, axis=1), dtype=np.float32))
    marks = vstack(found, "csr")
    per_name = np.bincount(marks.indices, minlength=len(lengths)).tolist()
    counts = {name: count for name, count in zip(lengths, per_name, strict=True) if count}
    shown = [f"'{name}' {count:,}" for name, count in counts.items()]
    if len(shown) > _GAPS_SHOWN:
        shown[_GAPS_SHOWN:] = [f"and {len(shown) - _GAPS_SHOWN:,} more columns in meta.json"]
    if shown or given.key in FEATURE_KEYS:  # Other tables may have gaps without being asked.
        log.info("%s: missing numbers are filled in: %s", given.key, ", ".join(shown) or "none")

    position = {name: at for at, name in enumerate(lengths)}
    is_marked = (marks[train] if given.has_future else marks).sum(axis=0) > 0
    marked = earlier.marked if earlier else [name for name in counts if is_marked[position[name]]]
    marks = marks[:, np.array([position[name] for name in marked], int)]
    return Gaps(fills=fills.tolist(), marked=marked, counts=counts), marks


def _known_means(numbers: RowFile, train: np.ndarray) -> np.ndarray:
    """Returns each column's mean, ignoring NaN, or 0 if all its values are NaN."""
    sums, counts = np.zeros((2, numbers.shape[1]))
    for block in numbers.blocks(train):
        sums += np.nansum(block, axis=0, dtype=np.float64)
        counts += np.count_nonzero(~np.isnan(block), axis=0)
    return sums / np.maximum(counts, 1)


def standardize(
    numbers: RowFile, train: np.ndarray, earlier: Scaling | None, *, has_future: bool = False
) -> Scaling:
    """Standardizes the numbers, leaves them in their file as float32, and returns the scaling.

    A column that is constant in training is only centred. With `has_future` it is muted, since
    its later values have no known scale, and would meet weights that nothing has trained.
    """
    offsets = np.array(earlier.offset or [0.0]) if earlier else _narrow_offsets(numbers)
    if numbers.dtype == np.float64 or offsets.any():
        draft = numbers.path.with_name(f"narrow-{numbers.path.name}")
        write_dense(draft, numbers.shape, (block - offsets for block in numbers.blocks()))
        draft.replace(numbers.path)
    if earlier:
        mean, deviation = np.array([earlier.mean, earlier.deviation])[:, : numbers.shape[1]]
    else:
        mean, deviation = _moments(numbers, train)
        deviation[deviation <= 1e-9 * np.abs(mean)] = _MUTING if has_future else 1
    for rows in numbers.slices():
        scaled = (numbers[rows] - mean) / deviation
        if np.abs(scaled).max() > np.finfo(np.float32).max:
            raise HubwarpError("a standardized feature overflows float32; clip the outliers first")
        numbers[rows] = scaled
    offset = offsets.tolist() if offsets.any() else None
    return Scaling(mean=mean.tolist(), deviation=deviation.tolist(), offset=offset)


def _narrow_offsets(numbers: RowFile) -> np.ndarray:
    """Returns the minimum of each column whose differences float32 would lose, and else 0."""
    if numbers.dtype != np.float64:
        return np.zeros(1)
    least = np.full(numbers.shape[1], np.inf)
    most = -least
    for block in numbers.blocks():
        least = np.minimum(least, block.min(axis=0))
        most = np.maximum(most, block.max(axis=0))
    return np.where(is_narrow(least, most), least, 0)


def is_narrow(least: np.ndarray, most: np.ndarray) -> np.ndarray:
    return (least < most) & (most - least < NARROW * np.abs(least))


def _moments(numbers: RowFile, train: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's mean and standard deviation."""
    count = np.count_nonzero(train)
    sums = (block.sum(axis=0, dtype=np.float64) for block in numbers.blocks(train))
    mean = sum(sums, np.zeros(numbers.shape[1])) / count
    squares = sum(np.square(block - mean).sum(axis=0) for block in numbers.blocks(train))
    return mean, np.sqrt(squares / count)
