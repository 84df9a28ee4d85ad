"""`hubwarp predict --pairs` scores links, or predicts the labels of new edges."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from hubwarp.config.tables import PairFile
from hubwarp.data.events.new import NewEdges, read_new_edges
from hubwarp.data.formats.paths import table_parts
from hubwarp.data.formats.tables.edge_values import unrecorded_columns
from hubwarp.data.formats.tables.names import ends_in_id
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.pairs import NodesById, PairTable
from hubwarp.data.times import time_column
from hubwarp.errors import HubwarpError
from hubwarp.init import columns as init_columns
from hubwarp.prediction.graphs import AskedGraph
from hubwarp.prediction.moments import (
    Moment,
    time_column_name,
    warn_if_trained_long_before,
    warn_if_trained_past,
)
from hubwarp.prediction.pair_queries import pairs_as_of
from hubwarp.progress import log
from hubwarp.store.arrays import row_blocks
from hubwarp.store.events import EventExamples, Queries
from hubwarp.store.record import SIDES, StoreRecord
from hubwarp.tasks.labelled import LabelledTask
from hubwarp.tasks.links import Links


def read_pairs(path: Path, meta: StoreRecord, ends: Sequence[NodesById]) -> PairTable:
    try:
        spec = PairFile(path=str(path))
        return PairTable(table_parts(spec.path), spec, meta.reading, ends)
    except HubwarpError as error:
        if error.keys:  # A table of pairs to score has no keys.
            fix = "give --pairs a CSV file with the columns source and target"
            raise HubwarpError(error.cause, fix) from None
        raise


def pair_tables(
    graph: AskedGraph, table: PairTable, pairs: np.ndarray, moment: Moment
) -> Iterator[pa.Table]:
    """Returns the predictions for the table's rows, whose nodes are `pairs`, in their order."""
    task = graph.task
    events = graph.meta.events
    nodes, places = np.unique(pairs, return_inverse=True)
    places = places.reshape(pairs.shape)
    names = graph.names_of(nodes)
    columns = {}
    if events:
        queries, times = _queries(graph, table, pairs, moment)
        outputs = graph.answers(queries).outputs
        if isinstance(task, LabelledTask):
            examples = EventExamples.unlabelled(queries._replace(ends=places), times, graph.meta)
            return task.event_predictions(names, examples, outputs)
        if events.timed:
            columns["time"] = time_column(times, events.dates)
        columns["score"] = outputs[:, 0]
    else:
        assert isinstance(task, Links)
        outputs = graph.of_nodes(nodes, moment.cutoff).outputs
        columns["score"] = task.scorer(nodes, outputs).pairs(pairs)

    def table_of(rows: slice) -> pa.Table:
        ends = {side: pa.array(names.ids[places[rows, at]]) for at, side in enumerate(SIDES)}
        return pa.table(ends | {name: cells[rows] for name, cells in columns.items()})

    return map(table_of, row_blocks(len(pairs), 256))


def _queries(
    graph: AskedGraph, table: PairTable, pairs: np.ndarray, moment: Moment
) -> tuple[Queries, np.ndarray]:
    """Returns what each pair may read, and the time to list with it."""
    meta = graph.meta
    assert meta.events is not None
    given = _own_values(table, meta)
    if given.times is not None:
        if moment.is_given:
            log.warning("%s has times, which its pairs are scored at instead", table.table.path)
        warn_if_trained_past(float(given.times.min()), graph)
        warn_if_trained_long_before(float(given.times.max()), graph)
        return Queries.as_of(pairs, given.times)._replace(features=given.own), given.times
    if meta.events.timed:
        _refuse_unread_times(graph, table)
        if not moment.is_given:
            log.warning(
                "%s has no column '%s', so its pairs follow all the data, and read every event",
                table.table.path,
                time_column_name(meta.events),
            )
    warn_if_trained_long_before(moment.time, graph)
    queries = pairs_as_of(graph, pairs, moment)._replace(features=given.own)
    return queries, np.full(len(pairs), moment.time)


def _refuse_unread_times(graph: AskedGraph, pairs: PairTable) -> None:
    """Refuses a table that may have its times under another name than in training.

    Without its time, a pair that is among the events would read itself and all that followed.
    """
    assert graph.meta.events is not None
    table = pairs.table
    for at in unrecorded_columns(table, graph.meta):
        if at not in pairs.places and _may_hold_times(table, at, graph):
            where = "" if table.named else " in a header"
            raise HubwarpError(
                f"{table.path}: the column '{table.names[at]}' may hold the pairs' times, without "
                "which a pair could read its own event",
                f"name it '{time_column_name(graph.meta.events)}'{where}, or remove it if it "
                "holds something else",
            )


def _may_hold_times(table: Table, at: int, graph: AskedGraph) -> bool:
    """Tells whether a column looks like times, or has mostly numbers within the graph's period."""
    if init_columns.holds_times(table, at):
        return True
    if init_columns.content_of(table, at) != "numbers" or ends_in_id(table.names[at]):
        return False
    numbers = init_columns.sample_of(table, [at])
    is_within = (graph.first_time <= numbers) & (numbers <= graph.last_time)
    return bool(is_within.mean() > 0.5)


def _own_values(table: PairTable, meta: StoreRecord) -> NewEdges:
    """Reads the times, and any features of an edge to label. No outcome or label is read."""
    events = meta.events
    assert events is not None
    reading = events.reading.model_copy(update={"label": {}, "label_columns": []})
    unread: dict[str, object] = {"outcomes": None, "weight": None, "reading": reading}
    if not meta.examples.of_edges:
        unread |= {"features": None, "width": 0}
    only_own = meta.model_copy(update={"events": events.model_copy(update=unread)})
    try:
        return read_new_edges(table.table, len(table.ids[0]), only_own)
    except HubwarpError as error:
        if error.keys:  # A table of pairs to score has no keys.
            raise HubwarpError(error.cause, "write such cells as they were in training") from None
        raise
