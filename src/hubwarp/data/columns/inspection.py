"""This module warns of features that a model cannot learn from."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from hubwarp.data.columns.scaling import is_narrow
from hubwarp.data.raw import FeatureBlock, FeatureSet
from hubwarp.progress import log
from hubwarp.runtime.host import thread_budget
from hubwarp.runtime.threads import map_ahead
from hubwarp.store.encoding import Scaling

_SAMPLE_CELLS = 2**15
_SAMPLE_ROWS = (64, 2000)
_LARGE = 65_504
"""The largest float16. A model that starts from small weights does badly well below this value."""
_SWAMPED = 1e-4
"""Outliers swamp a column whose interquartile range is below this share of its deviation."""
_NAMES_SHOWN = 5
_THREADS = 4


class Inspection:
    """Keeps each column's range, and a sample of rows, as the features pass by."""

    def __init__(self, given: FeatureSet) -> None:
        self._given = given
        rows = len(given.nodes)
        size = int(np.clip(_SAMPLE_CELLS // max(given.width, 1), *_SAMPLE_ROWS))
        self._rows = np.sort(np.random.default_rng(0).choice(rows, min(rows, size), replace=False))
        self._sample: list[np.ndarray] = []
        self._least, self._most = np.full((2, given.width), np.nan)

    def watch(self, blocks: Iterable[FeatureBlock]) -> Iterator[FeatureBlock]:
        first = 0
        for block, ends in map_ahead(_with_range, blocks, min(_THREADS, thread_budget())):
            start, end = np.searchsorted(self._rows, [first, first + block.shape[0]])
            if ends is not None:
                self._sample.append(block[self._rows[start:end] - first])
                self._least = np.fmin(self._least, ends[0])
                self._most = np.fmax(self._most, ends[1])
            first += block.shape[0]
            yield block

    def report(self, normalize: str, scaling: Scaling | None) -> None:
        """Logs the warnings. Call this after all blocks have passed through `watch`."""
        given = self._given
        if not self._sample:
            return
        names = given.number_names()
        sample = np.concatenate(self._sample)
        self._sample.clear()
        if scaling is not None:
            low, high = np.quantile(np.nan_to_num(sample.astype(float)), [0.25, 0.75], axis=0)
            swamped = (low < high) & (
                high - low < _SWAMPED * np.array(scaling.deviation[: len(low)])
            )
            fault = "has a few values so large that scaling makes the others all but equal"
            self._warn(names, swamped, f"{fault}; correct those, or take the column's logarithm")
            return
        fix = "set `normalize: standard`"
        narrow = is_narrow(self._least, self._most)
        self._warn(names, narrow, f"varies too little for its size to be held in float32; {fix}")
        if normalize == "none":
            large = ~narrow & (np.fmax(self._most, -self._least) > _LARGE)
            self._warn(names, large, f"has values above {_LARGE:,}, which swamp training; {fix}")

    def _warn(self, names: Sequence[str], chosen: np.ndarray, fault: str) -> None:
        distinct = dict.fromkeys(names[at] for at in np.flatnonzero(chosen).tolist())
        for name in list(distinct)[:_NAMES_SHOWN]:
            log.warning("%s: column %r %s", self._given.key, name, fault)


def _with_range(block: FeatureBlock) -> tuple[FeatureBlock, np.ndarray | None]:
    """Returns the block, and if the block is dense, each column's minimum and maximum."""
    if isinstance(block, np.ndarray) and block.size:
        return block, np.stack([np.fmin.reduce(block), np.fmax.reduce(block)])
    return block, None
