"""This module chooses a forecast's `active` from the events of the training period."""

from typing import NamedTuple

import numpy as np

from hubwarp.data.formats.database.schedule import Schedule

_HORIZONS = 2 ** np.arange(16)
"""The lengths that are tried, in horizons."""
_MOST_TIMES = 256
_KEPT = 0.95
"""A length must keep this share of the examples that have an event in their window."""
_SILENT = 0.75
"""A length is worth writing if it leaves out this share of all examples."""


class Active(NamedTuple):
    """A length for `active`, and what it does to the training examples."""

    horizons: int
    silent: float
    """The share of the examples that it leaves out."""
    returning: float
    """The share of those that have an event in their window."""


def fitting_active(schedule: Schedule) -> Active | None:
    """Returns the shortest length that loses hardly any events, if most examples are older."""
    if not schedule.fills:
        return None  # Every example has an event in its window already.
    examples, with_events = _counts_by_silence(schedule)
    if with_events[-1] == 0:
        return None
    at = int(with_events.searchsorted(_KEPT * with_events[-1]))
    left_out = examples[-1] - examples[at]
    if left_out < _SILENT * examples[-1]:
        return None
    lost = with_events[-1] - with_events[at]
    return Active(int(_HORIZONS[at]), left_out / examples[-1], lost / left_out)


def _counts_by_silence(schedule: Schedule) -> np.ndarray:
    """Counts the training examples that each length in `_HORIZONS` would keep.

    The first row counts all examples, and the second only those with an event in their window. A
    last column has the totals.
    """
    known_from = schedule.known_from()
    latest = np.full(len(known_from), -np.inf)
    counts = np.zeros((2, len(_HORIZONS) + 1), np.int64)
    starts = schedule.asked[0]
    if len(starts) > _MOST_TIMES:  # A draw, unlike a stride, cannot fall in step with the seasons.
        starts = np.sort(np.random.default_rng(0).choice(starts, _MOST_TIMES, replace=False))
    previous = -np.inf
    for start in starts:
        since = schedule.window(previous, start)
        np.maximum.at(latest, schedule.entities[since], schedule.times[since])
        previous = start
        is_known = known_from <= start
        lengths = _HORIZONS.searchsorted((start - latest[is_known]) / schedule.horizon, "right")
        has_event = schedule.have_events(start, start + schedule.horizon)[is_known]
        counts[0] += np.bincount(lengths, minlength=counts.shape[1])
        counts[1] += np.bincount(lengths[has_event], minlength=counts.shape[1])
    return counts.cumsum(axis=1)
