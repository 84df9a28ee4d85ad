"""A run with `train.init_from` must score no example that an earlier run has learnt from."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from hubwarp.data.pairs import NodesById
from hubwarp.data.splits.examples import ExamplesById, KnownSplits, overtaken
from hubwarp.errors import HubwarpError
from hubwarp.runs.lineage import examples_of
from hubwarp.store.events import EventExamples
from hubwarp.store.record import TRAIN
from hubwarp.store.store import GraphStore


class Inherited(NamedTuple):
    """Holds a row for each example that earlier runs trained on and this run does not."""

    ids: np.ndarray
    sides: np.ndarray
    times: np.ndarray
    """Each example's time, or NaN if its ends alone tell it from the others."""


def inherited_examples(run_dir: Path, store: GraphStore) -> Inherited:
    """Returns the inherited examples, and refuses a store that scores any which were learnt."""
    ids = [np.empty((0, 2), str)]
    sides = [np.empty((0, 2), np.int8)]
    times = [np.empty(0)]
    if earlier := examples_of(run_dir, skipped_store=store.id):
        graph = NodesById.of_ends(store.names)
        own = KnownSplits([ExamplesById.of_store(store)], graph)
        _check_period(run_dir, store, max(each.trained_until for each in earlier))
    for examples in earlier:
        was_trained = examples.splits == TRAIN
        split_now = own.of(examples.ends_in(graph), examples.times, ordered=examples.ordered)
        if scored := np.count_nonzero(was_trained & (split_now > TRAIN)):
            raise _learnt(run_dir, store, f"{scored:,}")
        dropped = was_trained & (split_now != TRAIN)
        ids.append(examples.ids[examples.ends[dropped]].astype(str))
        sides.append(examples.sides[dropped])
        own_times = np.full(len(dropped), np.nan) if examples.times is None else examples.times
        times.append(own_times[dropped])
    return Inherited(np.concatenate(ids), np.concatenate(sides), np.concatenate(times))


def _check_period(run_dir: Path, store: GraphStore, trained_until: float) -> None:
    if store.meta.events and store.meta.examples.timed:
        examples = EventExamples.of(store)
        is_seen = overtaken(examples.times, examples.split, trained_until)
        if scored := np.count_nonzero(is_seen & (examples.split > TRAIN)):
            raise _learnt(run_dir, store, f"the future of {scored:,}")


def _learnt(run_dir: Path, store: GraphStore, what: str) -> HubwarpError:
    return HubwarpError(
        f"train.init_from: {run_dir} has learnt {what} of the examples that {store.folder} "
        "validates or tests on; run the workflow again, or by hand give `hubwarp import` the "
        f"option `--after {run_dir}`"
    )
