"""On a graph of events, each example reads only its past. These types say what that past is."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from hubwarp.store.arrays import map_array
from hubwarp.store.examples import NodeExamples, members_of
from hubwarp.store.record import SPLITS, TEST, TRAIN, StoreRecord
from hubwarp.store.store import GraphStore


def just_after(times: np.ndarray | float) -> np.ndarray:
    """Returns the cutoffs under which events at these very times are still read."""
    return np.nextafter(times, np.inf)


class Queries(NamedTuple):
    """What a model is asked on a graph of events, with a row for each answer."""

    ends: np.ndarray
    """int32 [queries, ends]: a node; or a source, and then one or more targets."""
    cutoffs: np.ndarray
    """float64 [queries]: at every hop, only the events strictly before this time are read."""
    histories: np.ndarray
    """int8 [queries]: the last split whose events are read, as a code; see `GraphStore.history`."""
    features: np.ndarray
    """float32 [queries, width]: the own features of an edge to label. Otherwise the width is 0."""

    @classmethod
    def as_of(cls, ends: np.ndarray, cutoff: np.ndarray | float) -> Self:
        """Returns queries without features, which read every split's events before `cutoff`."""
        count = len(ends)
        return cls(
            ends,
            np.broadcast_to(np.asarray(cutoff, np.float64), count),
            np.full(count, TEST, np.int8),
            np.empty((count, 0), np.float32),
        )

    def take(self, rows: np.ndarray | slice) -> "Queries":
        return Queries(*(each[rows] for each in self))


class EventExamples(NamedTuple):
    """The examples of a graph of events: nodes, labelled edges or links, each as of a time.

    A node or a pair may have several examples. The rows are in the order of their times.
    """

    ends: np.ndarray
    """int32 [examples, 1] of nodes, or [examples, 2] of sources and targets."""
    times: np.ndarray
    """float64 [examples]. A node reads events up to its time, and a pair those strictly before."""
    labels: np.ndarray
    """The labels, in the form that `NodeExamples` describes. Links have none."""
    split: np.ndarray
    """int8 [examples] of positions in `SPLITS`."""
    features: np.ndarray
    """float32 [examples, width]: the own features of a labelled edge. Otherwise the width is 0."""

    @classmethod
    def of(cls, store: GraphStore) -> Self:
        return cls(*(map_array(_file(store.folder, name), None, None) for name in cls._fields))

    @classmethod
    def unlabelled(cls, queries: Queries, times: np.ndarray, meta: StoreRecord) -> Self:
        """Returns the queries as examples in no split, to be listed with their predictions."""
        labels, split = NodeExamples.unlabelled(len(times), meta.examples)
        return cls(queries.ends, times, labels, split, queries.features)

    def take(self, rows: np.ndarray) -> "EventExamples":
        return EventExamples(*(each[rows] for each in self))

    def rows_in(self, split: str) -> np.ndarray:
        return members_of(split, self.split)

    def last_time(self, split: str) -> float:
        """Returns the time of the last example up to a split, or minus infinity without any."""
        is_within = (self.split >= TRAIN) & (self.split <= SPLITS.index(split))
        return float(self.times.max(where=is_within, initial=-np.inf))

    def reach(self, split: str, times: np.ndarray, splits: np.ndarray | None) -> np.ndarray:
        """Marks the events that lie within reach of the examples up to a split.

        `times` and `splits` are the events' own. Only those that training reaches are fitted on.
        """
        reached = times <= self.last_time(split)
        return reached if splits is None else reached & (splits <= SPLITS.index(split))

    def write(self, folder: Path) -> None:
        for name, values in self._asdict().items():
            np.save(_file(folder, name), np.ascontiguousarray(values))

    def queries(self, rows: np.ndarray, meta: StoreRecord, *, frozen: bool = False) -> Queries:
        """Returns what these examples may read.

        No example reads an event of a later split. If the history is `frozen`, a held-out example
        reads nothing after its split's first time, or, where the splits overlap in time, nothing of
        its own split. Events without times of their own are always frozen, as their order is drawn.
        """
        assert meta.events is not None
        times = self.times[rows]
        codes = self.split[rows]
        histories = np.where(codes < TRAIN, TEST, codes).astype(np.int8)
        is_pair = self.ends.shape[1] > 1
        if frozen or (is_pair and not meta.events.timed):
            for code in range(TRAIN + 1, TEST + 1):
                held_out = codes == code
                if "splits" in meta.edge_arrays:
                    histories[held_out] = code - 1
                elif held_out.any():
                    times[held_out] = self.times[np.argmax(self.split == code)]
        cutoffs = times if is_pair else just_after(times)
        return Queries(self.ends[rows], cutoffs, histories, self.features[rows])


def _file(folder: Path, name: str) -> Path:
    return folder / f"examples-{name}.npy"
