"""These link baselines count the events before each link's own time."""

import numpy as np
import scipy.sparse

from hubwarp.baselines.history import History, Timeline
from hubwarp.baselines.rules import Lists, Tally, sparse_standings
from hubwarp.graph.csr import offsets, ranges
from hubwarp.store.arrays import row_blocks, uneven_blocks
from hubwarp.store.events import just_after
from hubwarp.tasks.ranking import Standings

_ENTRY_BYTES = 64
_NEVER = 1e300


class Popularity:
    """This `Rule` scores a target by the number of its events in a `window` before the cutoff."""

    def __init__(self, history: History, window: float) -> None:
        targets = history.as_target(np.arange(history.csr.num_nodes))
        indptr = offsets(np.diff(history.runs.indptr)[targets])
        times = history.events.times[history.of_relation(0)]
        self._arrivals = Timeline(indptr, times)
        self._expiries = Timeline(indptr, np.minimum(times + window, _NEVER))

    def pairs(self, pairs: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        return self._counts(pairs[:, 1], cutoffs)

    def standings(self, lists: Lists) -> Standings:
        rows, targets = lists.wanted.nonzero()
        cutoffs = lists.cutoffs[rows]
        own = self._counts(targets, cutoffs)
        tally = Tally(rows, own)
        for block in uneven_blocks(lists.left_out.indptr, _ENTRY_BYTES):
            left_rows, left_targets = lists.left_out[block].nonzero()
            left_rows += block.start
            tally.add(left_rows, self._counts(left_targets, lists.cutoffs[left_rows]), -1)
        reached = self._reaching(np.append(own, own + 1).astype(np.int64), np.tile(cutoffs, 2))
        not_lower, higher = np.split(reached, 2)
        not_lower[own == 0] = len(lists.candidates)
        return Standings(
            np.diff(lists.wanted.indptr), tally.above + higher, tally.tied + not_lower - higher
        )

    def _counts(self, targets: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        counts = self._arrivals.stops(targets, cutoffs) - self._expiries.stops(targets, cutoffs)
        return counts.astype(np.float64)

    def _reaching(self, levels: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        """Counts the targets that have at least each level of events, as of each cutoff.

        An arrival raises its target to some level, and an expiry lowers it from one. All events
        expire in the end. So a target is at or above a level if, from the cutoff on, it falls from
        that level once more than it rises to it. No source's list is ever made.
        """
        tally = Tally(levels, cutoffs)
        targets = self._arrivals.rows()
        for block in row_blocks(len(targets), 8):
            places = np.arange(block.start, block.stop)
            rising = places[self._arrivals.times[block] >= cutoffs.min()]
            times = self._arrivals.times[rising]
            tally.add(rising + 1 - self._expiries.stops(targets[rising], times), times, -1)
            falling = places[self._expiries.times[block] >= cutoffs.min()]
            times = self._expiries.times[falling]
            arrived = self._arrivals.stops(targets[falling], just_after(times))
            tally.add(arrived - falling, times, 1)
        return tally.above + tally.tied


class Recency:
    """This `PairRule` prefers the target whose last event, in either direction, is the latest.

    A target without any has the `newcomers_age`, since a new node may well be linked next.
    """

    def __init__(self, history: History, newcomers_age: float) -> None:
        self._history = history
        self._newcomers_age = newcomers_age

    def pairs(self, pairs: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        history = self._history
        last = np.full(len(pairs), -np.inf)
        for runs in (history.as_target(pairs[:, 1]), history.as_source(pairs[:, 1])):
            stops = history.runs.stops(runs, cutoffs)
            is_known = stops > history.runs.indptr[runs]
            last = np.where(is_known, np.maximum(last, history.runs.times[stops - 1]), last)
        return np.where(last > -np.inf, last - cutoffs, -self._newcomers_age)


class OwnPast:
    """This `Rule` scores a pair by the number of its earlier events, or by the `latest` one's age.

    A pair without any scores 0, which is below all others.
    """

    def __init__(self, history: History, *, latest: bool) -> None:
        self._pairs, self._events = history.by_pair()
        self._latest = latest

    def pairs(self, pairs: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        numbers = self._pairs.find(pairs[:, 1], pairs[:, 0])
        known = numbers >= 0
        scores = np.zeros(len(pairs))
        scores[known] = self._scores(numbers[known], cutoffs[known])
        return scores

    def standings(self, lists: Lists) -> Standings:
        sizes = self._pairs.in_degree_of(lists.sources)

        def scores_of(block: slice) -> scipy.sparse.csr_array:
            rows, numbers = ranges(self._pairs.indptr[lists.sources[block]], sizes[block])
            scores = self._scores(numbers, lists.cutoffs[block][rows])
            shape = (block.stop - block.start, self._pairs.num_nodes)
            return scipy.sparse.csr_array((scores, (rows, self._pairs.indices[numbers])), shape)

        return sparse_standings(lists, uneven_blocks(offsets(sizes + 1), _ENTRY_BYTES), scores_of)

    def _scores(self, numbers: np.ndarray, cutoffs: np.ndarray) -> np.ndarray:
        stops = self._events.stops(numbers, cutoffs)
        counts = stops - self._events.indptr[numbers]
        if not self._latest:
            return counts.astype(np.float64)
        return 1 / np.where(counts > 0, cutoffs - self._events.times[stops - 1], np.inf)
