"""This module searches a sample of the nodes for columns that give the labels away."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from hubwarp.data.columns.encoders import category_encoder
from hubwarp.data.formats.tables.numbers import GAPS
from hubwarp.data.leaks.rules import LabelSample, gives_away
from hubwarp.data.raw import PLACEHOLDERS, FeatureBlock, FeatureSet
from hubwarp.data.splits.labels import strata_of
from hubwarp.data.splits.targets import Targets

_SAMPLE_CELLS = 2**21
_FEWEST_ROWS = 128
_MOST_ROWS = 4000
_MOST_NUMBERS = _SAMPLE_CELLS // _FEWEST_ROWS
_CELLS_AT_ONCE = 2**15
_MOST_LABELS = 256
_MOST_TESTS = 256
"""If there are more pairs of a column and a label, about this many get the full test."""
_FEWEST_TESTS_A_LABEL = 4
_MOST_TAGS = 64
_NO_VALUE = {*GAPS, *PLACEHOLDERS}


class LeakSearch:
    """Samples one file's labelled rows while import reads `features`, and then tests the sample.

    The sampled numbers wait in the file `spool`, so that memory holds a few columns at a time.
    """

    def __init__(self, given: FeatureSet, targets: Targets, spool: Path) -> None:
        self.features = replace(given, blocks=self._sampling(given.blocks))
        self._spool = spool
        self._width = min(given.width, _MOST_NUMBERS)
        self._numeric = targets.record.measures is not None
        self._rng = np.random.default_rng(0)
        labels = targets.labels[given.nodes]
        size = min(_SAMPLE_CELLS // max(self._width, 1), _MOST_ROWS)
        self._rows, self._weights = _balanced_sample(strata_of(labels), size, self._rng)
        self._labels = labels.reshape(len(labels), -1)[self._rows, :_MOST_LABELS]

    def leaks(self) -> list[str]:
        """Returns the names of the columns that give a label away, once all blocks are read."""
        names = []
        if len(self._rows) and self._width:
            numbers = np.memmap(self._spool, float, "r", shape=(len(self._rows), self._width))
            if found := self._leaks_among(numbers):
                number_names = self.features.number_names()
                names += [number_names[at] for at in found]
        self._spool.unlink(missing_ok=True)
        for name in self.features.categorical:
            if len(self._rows) and self._leaks_among(np.column_stack(list(self._coded(name)))):
                names.append(name)
        return list(dict.fromkeys(names))

    def _leaks_among(self, sample: np.ndarray) -> list[int]:
        """Returns the positions of the leaky columns of a sample, which is [rows, columns]."""
        labels = list(self._each_label())
        if not labels:
            return []
        tests = max(_FEWEST_TESTS_A_LABEL, _MOST_TESTS // len(labels))
        suspects = np.tile(np.arange(sample.shape[1]), (len(labels), 1))
        if sample.shape[1] > tests:
            suspects = np.argsort(self._changes(sample, labels), kind="stable")[:, :tests]
        comparisons = (self._width + len(self.features.categorical)) * len(labels)
        found: set[int] = set()
        for (known, label), columns in zip(labels, suspects.tolist(), strict=True):
            found.update(at for at in columns if gives_away(sample[known, at], label, comparisons))
        return sorted(found)

    def _each_label(self) -> Iterator[tuple[np.ndarray, LabelSample]]:
        """Yields, for each label that varies, a mask of its labelled rows and its values there."""
        for values in self._labels.T:
            known = ~np.isnan(values) if self._numeric else values >= 0
            if len(np.unique(values[known])) > 1:
                yield known, LabelSample(values, self._weights, self._numeric).at(known)

    def _changes(
        self, sample: np.ndarray, labels: list[tuple[np.ndarray, LabelSample]]
    ) -> np.ndarray:
        """Counts, as [labels, columns], how often the class changes along a sorted column.

        This is far cheaper than the full test, and a leak has few changes.
        """
        classes = np.full((len(labels), len(sample)), -1, np.int32)
        for row, (known, label) in zip(classes, labels, strict=True):
            row[known] = label.classes()
        # Rows of equal values must lie in a random order, whatever the table was sorted by.
        shuffled = self._rng.permutation(len(sample))
        changes = np.empty((len(labels), sample.shape[1]), np.int32)
        step = max(1, _CELLS_AT_ONCE // len(sample))
        for first in range(0, sample.shape[1], step):
            columns = slice(first, first + step)
            order = shuffled[np.argsort(sample[shuffled, columns].T, kind="stable")]
            for counts, row in zip(changes, classes, strict=True):
                counts[columns] = np.count_nonzero(np.diff(row[order]), axis=1)
        return changes

    def _sampling(self, blocks: Iterable[FeatureBlock]) -> Iterator[FeatureBlock]:
        first = 0
        with self._spool.open("wb") as file:
            for block in blocks:
                start, end = np.searchsorted(self._rows, [first, first + block.shape[0]])
                if block.dtype.kind not in "biuf":
                    end = start  # Import refuses this block.
                step = max(1, _CELLS_AT_ONCE // max(self._width, 1))
                for at in range(start, end, step):
                    rows = block[self._rows[at : min(at + step, end)] - first][:, : self._width]
                    dense = rows if isinstance(rows, np.ndarray) else rows.toarray()
                    file.write(dense.astype(float).tobytes())
                first += block.shape[0]
                yield block

    def _coded(self, name: str) -> Iterator[np.ndarray]:
        """Yields a categorical column as numbers, and then one of 0 and 1 for each common tag.

        The tags of free text are its words.
        """
        values, codes = self.features.categorical[name]
        present, cell_of_row = np.unique(codes[self._rows], return_inverse=True)
        cells = [values[code] if code >= 0 else "" for code in present]
        is_gap = [cell.lower() in _NO_VALUE for cell in cells]
        yield np.where(is_gap, np.nan, self._rng.permutation(len(cells)))[cell_of_row]
        tags: list[list[str]] = []
        if name in self.features.texts():
            tags = [list(dict.fromkeys(re.findall(r"\w+", cell.lower()))) for cell in cells]
        elif (encoder := category_encoder(self.features.reading, name)).has_several:
            tags = [encoder.transform(cell) for cell in cells]
        counts = Counter(tag for cell in cell_of_row for tag in tags[cell]) if tags else Counter()
        for tag, _ in counts.most_common(_MOST_TAGS):
            yield np.array([tag in each for each in tags], float)[cell_of_row]


def _balanced_sample(
    strata: np.ndarray, size: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draws about `size` sorted rows, and returns them with how many rows each stands for.

    Small strata are taken whole, and the others get equal shares. A stratum below 0 is left out.
    """
    rows = np.flatnonzero(strata >= 0)
    sizes = np.bincount(strata[rows])
    quota = size
    while quota > 1 and np.minimum(sizes, quota).sum() > size:
        quota = quota * 9 // 10
    weights = np.maximum(sizes / quota, 1)
    rows = rows[rng.random(len(rows)) * weights[strata[rows]] < 1]
    return rows, weights[strata[rows]]
