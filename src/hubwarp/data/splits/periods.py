"""This module splits by time: in shares, in shares for each source, or at given times."""

from collections.abc import Sequence

import numpy as np

from hubwarp.config.splits import Split, TableSplit
from hubwarp.data.times import parse_time, shown_time
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr
from hubwarp.store.record import SPLITS, TEST, TRAIN, UNUSED, VALID

VALID_SHARE = 0.2
"""If only the test's time is given, this share of what comes before it validates."""
_IN_ORDER = np.array([TRAIN, VALID, TEST, UNUSED], np.int8)
"""The code of each period. Shares that add up to less than 1 leave the last to no split."""


def periods(
    times: np.ndarray,
    sources: np.ndarray,
    is_example: np.ndarray,
    split: Split | None,
    shares: Sequence[float],
    dated: bool,
) -> np.ndarray:
    """Returns the code in `SPLITS` of each row's period. The `times` are in ascending order.

    The `shares` are those of the rows that are examples, and the other rows only follow them.
    """
    ends = np.cumsum(shares)
    if (begins := first_times(times[is_example], split, dated)) is not None:
        codes = at_times(times, begins)
    elif isinstance(split, TableSplit) and split.per:
        cuts = _last_times_of_each(times[is_example], sources[is_example], sources.max() + 1, ends)
        place = np.zeros(len(times), np.int8)
        for cut in cuts:
            place += times > cut[sources]
        codes = _IN_ORDER[place]
    else:
        cuts = last_times(times[is_example], ends)
        if np.isclose(ends[-1], 1):
            cuts[-1] = np.inf
        codes = _IN_ORDER.repeat(np.diff([0, *times.searchsorted(cuts, "right"), len(times)]))
    check_periods(times[is_example], codes[is_example], split, dated)
    return codes


def first_times(ordered: np.ndarray, split: Split | None, dated: bool) -> np.ndarray | None:
    """Returns the times at which validation and the test begin, unless the split is in shares.

    `ordered` has the examples' sorted times.
    """
    valid, test = given_times(split, dated)
    if test is None:
        return None
    if valid is None:
        earlier = ordered[: ordered.searchsorted(test)]
        if len(earlier) == 0:
            return np.array([test, test])
        last_trained, _ = last_times(earlier, np.array([1 - VALID_SHARE, 1]))
        valid = np.nextafter(last_trained, np.inf)
    return np.array([valid, test])


def given_times(split: Split | None, dated: bool) -> tuple[float | None, float | None]:
    """Returns the first times of validation and of the test, as far as the config gives them."""
    if not isinstance(split, TableSplit) or split.test_from is None:
        return None, None
    test = parse_time(split.test_from, dated, "split.test")
    if split.valid_from is None:
        return None, test
    valid = parse_time(split.valid_from, dated, "split.valid")
    if test <= valid:
        raise HubwarpError(
            f"the test begins at {shown_time(test, dated)}, and so not after validation, at "
            f"{shown_time(valid, dated)}",
            "make `split.test` later than `split.valid`",
        )
    return valid, test


def at_times(times: np.ndarray, begins: np.ndarray) -> np.ndarray:
    return _IN_ORDER[begins.searchsorted(times, "right")]


def last_times(ordered: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Returns each split's last time, given the examples' sorted times and the cumulative shares.

    Examples of one time stay together, in the earlier split, unless that would empty a later one.
    """
    counts = np.rint(ends.clip(0, 1) * len(ordered)).astype(np.int64)
    padded = np.append(-np.inf, ordered)
    cuts = padded[counts]
    distinct = ordered[padded[:-1] < ordered]
    for split in reversed(range(len(cuts) - 1)):
        earlier = distinct.searchsorted(cuts[split + 1])
        cuts[split] = min(cuts[split], distinct[earlier - 1] if earlier else cuts[split + 1])
    return np.maximum(cuts, distinct[: len(cuts)]) if len(distinct) >= len(cuts) else cuts


def _last_times_of_each(
    times: np.ndarray, sources: np.ndarray, nodes: int, ends: np.ndarray
) -> np.ndarray:
    """Returns [splits, nodes]: the last time of each source's splits, or infinity if none follows.

    Examples of one time stay together in the earlier split, and each source trains on some.
    """
    by_source = Csr.of_edges(np.arange(len(times), dtype=np.int32), sources, nodes)
    sizes = by_source.in_degree()
    cuts = np.full((len(ends), nodes), np.inf)
    for cut, end in zip(cuts, ends, strict=True):
        counts = np.rint(end * sizes).astype(np.int64).clip(min=1)
        has_later = counts < sizes
        cut[has_later] = times[by_source.indices[(by_source.indptr[:-1] + counts - 1)[has_later]]]
    return cuts


def check_periods(times: np.ndarray, codes: np.ndarray, split: Split | None, dated: bool) -> None:
    """Refuses a split by time that leaves a part without examples, whose times are in order."""
    counts = np.bincount(codes, minlength=len(SPLITS))[1:]
    if counts.all():
        return
    sizes = ", ".join(f"{name} {n:,}" for name, n in zip(SPLITS[1:], counts, strict=True))
    cause = f"the {SPLITS[1 + counts.argmin()]} split has no examples ({sizes})"
    if len(times) == 0:
        raise HubwarpError(f"{cause}; give edges between two different nodes, and any labels")
    if isinstance(split, TableSplit) and split.test_from is not None:
        first, last = (shown_time(time, dated) for time in times[[0, -1]])
        raise HubwarpError(
            f"{cause}, as their times run from {first} to {last}",
            "set `split.valid` and `split.test` to times that leave each part some",
        )
    if isinstance(split, TableSplit) and split.per:
        raise HubwarpError(
            f"{cause}, as no source has enough examples of different times",
            "hold out larger shares, or remove `split.per`",
        )
    raise HubwarpError(
        cause,
        "examples of one time stay together, so give finer times, or set `split.by` to random. "
        "Links and labelled edges should then do without `edges.time`",
        key="split.by",
        value="random",
    )
