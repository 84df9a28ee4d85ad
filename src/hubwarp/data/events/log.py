"""An `EventLog` holds a graph's events in memory, in the order of their times."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from hubwarp.data.raw import RawGraph
from hubwarp.data.splits.holding_out import all_edges, pair_keys
from hubwarp.errors import HubwarpError
from hubwarp.progress import log


class EventLog(NamedTuple):
    """The events between two different known nodes. Those of one time keep the file's order."""

    ends: np.ndarray
    """int32 [events, 2]: each event's source and target."""
    times: np.ndarray
    """float64 [events], which are all 0 if the files give none."""
    rows: np.ndarray
    """Each event's row in the edge list, or -1 for a link that another file gave."""
    listed: int
    """The number of rows in the edge list."""
    loops: int

    @classmethod
    def of(cls, raw: RawGraph) -> Self:
        ends = all_edges(raw)
        sources, targets = ends.T
        known = (sources >= 0) & (targets >= 0)
        if raw.reading.get("unknown_nodes") == "drop":
            dropped = f"{np.count_nonzero(~known):,}"
            log.info("%s edges have an end that the features lack, and are dropped", dropped)
        rows = np.flatnonzero(known & (sources != targets)).astype(np.int32)
        if len(rows) == 0:
            raise HubwarpError("no edge joins two different nodes; give some that do")
        times = np.zeros(len(rows))
        if raw.times is not None:
            rows = rows[np.argsort(raw.times[rows], kind="stable")]
            times = raw.times[rows]
        loops = int(np.count_nonzero(known)) - len(rows)
        return cls(ends.take(rows, axis=0), times, rows, len(ends), loops)

    def pairs(self, directed: bool = False) -> np.ndarray:
        """Numbers each event's pair, in the order of the pairs' first events."""
        return pd.factorize(pair_keys(self.ends, directed))[0].astype(np.int32)

    def in_drawn_order(self, periods: np.ndarray, seed: int) -> tuple["EventLog", np.ndarray]:
        """Gives events without times an order, and returns them with their earlier positions.

        The `periods` follow one another. Within one, all events of a pair share a drawn time, so
        that no event is read by a copy or the reverse of itself.
        """
        pairs = self.pairs()
        count = int(pairs.max()) + 1
        keys = (
            periods.astype(np.int64) * count + np.random.default_rng(seed).permutation(count)[pairs]
        )
        order = np.argsort(keys, kind="stable")
        times = np.cumsum(np.diff(keys[order], prepend=keys.min()) > 0, dtype=np.float64)
        return self._replace(ends=self.ends[order], times=times, rows=self.rows[order]), order


def are_first(pairs: np.ndarray) -> np.ndarray:
    """Marks each pair's first event, given the numbers of `EventLog.pairs`."""
    return np.diff(np.maximum.accumulate(pairs), prepend=np.int32(-1)) > 0
