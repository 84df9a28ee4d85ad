"""This module warns of features that a model cannot learn from."""

from collections.abc import Iterable, Iterator

import numpy as np

from hubwarp.data.columns.rowfile import RowFile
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


def watch_ranges(
    given: FeatureSet, blocks: Iterable[FeatureBlock], normalize: str
) -> Iterator[FeatureBlock]:
    """Yields the blocks, and then warns of columns that should have been standardized."""
    least, most = np.full((2, given.width), np.nan)
    for block, ends in map_ahead(_with_range, blocks, min(_THREADS, thread_budget())):
        if ends is not None:
            least = np.fmin(least, ends[0])
            most = np.fmax(most, ends[1])
        yield block
    fix = "set `normalize: standard`"
    narrow = is_narrow(least, most)
    _warn(given, narrow, f"varies too little for its size to be held in float32; {fix}")
    if normalize == "none":
        large = ~narrow & (np.fmax(most, -least) > _LARGE)
        _warn(given, large, f"has values above {_LARGE:,}, which swamp training; {fix}")


def _with_range(block: FeatureBlock) -> tuple[FeatureBlock, np.ndarray | None]:
    """Returns the block, and if the block is dense, each column's minimum and maximum."""
    if isinstance(block, np.ndarray) and block.size:
        return block, np.stack([np.fmin.reduce(block), np.fmax.reduce(block)])
    return block, None


def quartile_ranges(numbers: RowFile) -> np.ndarray:
    """Estimates each column's interquartile range from a sample of the rows."""
    rows, width = numbers.shape
    size = min(rows, int(np.clip(_SAMPLE_CELLS // width, *_SAMPLE_ROWS)))
    chosen = np.sort(np.random.default_rng(0).choice(rows, size, replace=False))
    low, high = np.quantile(np.nan_to_num(numbers[chosen].astype(float)), [0.25, 0.75], axis=0)
    return high - low


def warn_of_outliers(given: FeatureSet, spread: np.ndarray, scaling: Scaling) -> None:
    """Warns of columns that outliers swamp. `spread` holds their unscaled `quartile_ranges`."""
    swamped = (spread > 0) & (spread < _SWAMPED * np.array(scaling.deviation))
    fault = "has a few values so large that scaling makes the others all but equal"
    _warn(given, swamped, f"{fault}; correct those, or take the column's logarithm")


def _warn(given: FeatureSet, chosen: np.ndarray, fault: str) -> None:
    names = given.number_names() if chosen.any() else []
    distinct = dict.fromkeys(names[at] for at in np.flatnonzero(chosen).tolist())
    for name in list(distinct)[:_NAMES_SHOWN]:
        log.warning("%s: column %r %s", given.key, name, fault)
