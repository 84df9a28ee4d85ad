"""This module reads a table of new edges as the edges of a trained model's store were read."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hubwarp.data.events.features import fill, weights_as_features
from hubwarp.data.formats.tables.edge_values import ValueColumns, recorded_column, recorded_time
from hubwarp.data.formats.tables.numbers import Numbers, holds_dates, read_times
from hubwarp.data.formats.tables.table import Table
from hubwarp.errors import HubwarpError
from hubwarp.store.record import EventsRecord, StoreRecord


class NewEdges(NamedTuple):
    """What a table says of each of its edges besides their ends, row by row."""

    times: np.ndarray | None
    """float64 [rows], or None if the table or the model's graph has no times."""
    own: np.ndarray
    """float32 [rows, own width]: the features that an edge to label reads of itself."""
    features: np.ndarray
    """float32 [rows, width]: each edge's row of `edge_features`, as later examples read it."""


def read_new_edges(table: Table, rows: int, trained: StoreRecord) -> NewEdges:
    """Reads the table's times and values by the names that they had in training.

    The times may also be called `time`. Outcomes, weights and labels that the table lacks count as
    missing, but it must have the features.
    """
    events = trained.events
    assert events is not None
    if rows == 0:
        features = np.empty((0, events.width), np.float32)
        return NewEdges(np.empty(0), features[:, : events.own_width], features)
    reading = events.reading
    time = recorded_time(table, reading)
    times = None
    if events.timed and time is not None:
        times = read_times(table, time, "edges.time")
        check_times(holds_dates(table, time), events, str(table.path))

    weights = None
    weight = recorded_column(table, trained.reading.weight, reading)
    if events.weight and weight is not None:
        numbers = Numbers(table, [weight], "edges.weight")
        weights = np.concatenate([numbers.of(each)[:, 0] for each in table.batches([weight])])
    values = ValueColumns.like(table, trained).read(trained.examples.measures is not None, time)
    features = np.zeros((rows, events.width), np.float32)
    with tempfile.TemporaryDirectory() as scratch:
        given = weights_as_features(weights, None)
        fill(features, values, given, events, trained.examples, Path(scratch))
    return NewEdges(times, features[:, : events.own_width], features)


def check_times(dated: bool, events: EventsRecord, where: str) -> None:
    """Refuses new times that are not of the kind that the model was trained on."""
    if dated != events.dates:
        given, wanted = ("dates", "numbers") if dated else ("numbers", "dates")
        raise HubwarpError(
            f"the times of {where} are {given}, but the model was trained on {wanted}; write "
            "them as in training"
        )
