"""This module reads a database as a typed graph with labels."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from hubwarp.config.sources import DatabaseSource
from hubwarp.config.tables import MeasureFile
from hubwarp.config.tasks import TASK_TERMS
from hubwarp.data.formats.database.forecast import add_forecast, forecast_record
from hubwarp.data.formats.database.future import (
    leave_out_latest_keys,
    leave_out_the_future,
    reads_as_of_times,
)
from hubwarp.data.formats.database.joined import JoinedTables
from hubwarp.data.formats.database.locating import LocatedTable, database_tables
from hubwarp.data.formats.database.rows import Rows, stored_ids
from hubwarp.data.formats.layout import without_paths
from hubwarp.data.formats.reading import ReadRequest
from hubwarp.data.formats.tables.header import Clues
from hubwarp.data.formats.tables.label_tables import LabelTables
from hubwarp.data.formats.tables.listing import read_listing
from hubwarp.data.formats.tables.opening import open_table
from hubwarp.data.formats.tables.splits import own_split
from hubwarp.data.raw import RawGraph, Typing
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.record import SPLITS, Schema


def read(source: DatabaseSource, request: ReadRequest) -> RawGraph:
    """Reads the tables as a graph. No labels are read for a graph to predict on."""
    trained = request.trained
    located = database_tables(source, partial=trained is not None)
    tables = open_rows(source, located)
    if absent := [k for k, spec in source.tables.items() if not (k in tables or spec.keys_only)]:
        raise HubwarpError(
            f"the database lacks the table {absent[0]}, which the model was trained on",
            "add it, or give only new rows with --attach",
        )
    for name, rows in tables.items():
        if not rows.table.head:
            fix = "give it some, as it had in training" if trained else "take it out of `tables`"
            raise HubwarpError(f"{rows.table.path}: {name} has no rows; {fix}")
    if trained and trained.typed:
        entity = trained.node_types[trained.typed.entity].name
        database = JoinedTables(source.tables, tables, {}, entity, trained)
        raw = _nodes(database, entity)
        _add_edges_and_features(raw, source, database, request.scratch)
        return raw

    assert source.labels is not None
    entity = source.labels.table
    labels = _label_tables(source, located, tables.get(entity), request.task)
    withheld = {
        name: labels.columns_in(located[rows.key].paths[0], rows.spec)
        for name, rows in tables.items()
    }
    if withheld.get(entity):  # The table's own split is no feature either.
        table = tables[entity].table
        withheld[entity] += own_split(table, table.others(*withheld[entity]))
    if leaky := next((name for name in tables if withheld[name] and name != entity), None):
        raise HubwarpError(
            f"the table {leaky} holds the labels or the split", "take it out of `tables`"
        )
    database = JoinedTables(source.tables, tables, withheld, entity)
    _leave_out_keys_that_are_labels(database, entity, withheld.get(entity, ()))
    if reads_as_of_times(source):
        leave_out_latest_keys(source, database)
    raw = _nodes(database, entity)
    if source.labels.forecast:
        add_forecast(raw, source, database, request.task)
    else:
        _add_labels(raw, source, database, labels, located)
    if reads_as_of_times(source):
        leave_out_the_future(source, database, raw.label_rows)
    _add_edges_and_features(raw, source, database, request.scratch)
    return raw


def _leave_out_keys_that_are_labels(
    database: JoinedTables, entity: str, withheld: Collection[int]
) -> None:
    """Leaves out a reference that holds the labels, as its edge would lead to the answer."""
    rows = database.tables.get(entity)
    for column, at in list(rows.references.items()) if rows else ():
        if at in withheld:
            if not database.specs[entity].can_lose(column):
                raise HubwarpError(
                    f"{entity}.{column} holds the labels, so it cannot give the rows' time; change "
                    f"tables.{entity}.time",
                    key=f"tables.{entity}.time",
                )
            log.info("%s.%s holds the labels or the split, and makes no edges", entity, column)
            database.leave_out(entity, at)


def _add_labels(
    raw: RawGraph,
    source: DatabaseSource,
    database: JoinedTables,
    labels: LabelTables,
    located: Mapping[str, LocatedTable],
) -> None:
    assert source.labels is not None
    entity = source.labels.table
    keys = database.keys[entity]
    first = database.first_node[entity]
    labels.read()
    labels.add_to(raw, keys, keys.ids.take(database.places[entity]), first)
    if rows := raw.label_rows:
        database.wait_for_whole_days(rows.times)
        database.asked_at_own_times = np.array_equal(rows.times, database.times_of(rows.nodes))
    split = source.split
    if split and split.lists:
        raw.splits = _listed_splits(located, database, entity)
    elif split and split.by_time and not (split.column or raw.label_rows):
        raw.node_times = np.full(raw.num_nodes, np.nan)
        raw.node_times[raw.entities()] = database.node_times[raw.entities()]


def open_rows(
    source: DatabaseSource, located: Mapping[str, LocatedTable], *, are_new: bool = False
) -> dict[str, Rows]:
    found = {name: located.get(f"tables.{name}") for name in source.tables}
    return {
        name: Rows(name, each.spec, each.paths, are_new=are_new)
        for name, each in found.items()
        if each
    }


def _nodes(database: JoinedTables, entity: str) -> RawGraph:
    """Returns the graph without its edges, features and labels."""
    keys = database.keys.values()
    schema = Schema(
        entity=database.type_names.index(entity),
        whole_ids=[each.numeric for each in keys],
        timed=database.timed,
    )
    raw = RawGraph([], None, 0, None)
    raw.ids, texts = stored_ids(keys)
    raw.typed = {name: len(each) for name, each in database.keys.items()}
    raw.typing = Typing([], schema, database.node_times if database.timed else None, texts)
    raw.dated = database.clock.dated
    return raw


def _add_edges_and_features(
    raw: RawGraph, source: DatabaseSource, database: JoinedTables, scratch: Path
) -> None:
    """Completes the graph. This comes last, since the labels decide which columns may be read."""
    assert raw.typing is not None
    edges = list(database.edges())
    if not any(each.relation.edges for each in edges):
        raise HubwarpError(
            "no key joins two rows", "list the foreign keys in each table's `references`"
        )
    tables = {name: without_paths(spec.changed()) for name, spec in sorted(database.specs.items())}
    of_times = {
        key: getattr(database, key) for key in ("whole_days", "ends_with", "asked_at_own_times")
    }
    relations = [each.relation for each in edges]
    forecast = forecast_record(source, database, relations)
    described = {"tables": tables, "forecast": forecast, **of_times}
    schema = raw.typing.schema.model_copy(update=described)
    raw.typing = raw.typing._replace(relations=relations, schema=schema, last=database.last)
    raw.edges = [each.ends for each in edges]
    if any(np.isfinite(each.times).any() for each in edges):
        raw.times = np.concatenate([each.times for each in edges])
    raw.tables = database.feature_sets(scratch)


def _label_tables(
    source: DatabaseSource, located: Mapping[str, LocatedTable], entity: Rows | None, task: str
) -> LabelTables:
    roles = {role: located[role] for role in ("labels", "split") if role in located}
    specs = {role: each.spec for role, each in roles.items()}
    if "labels" in specs and TASK_TERMS[task].examples == "numbers":
        specs["labels"] = MeasureFile(**specs["labels"].changed())
    files = {role: each.paths for role, each in roles.items()}
    is_own = bool(source.labels and source.labels.are_a_column)
    if is_own and entity and entity.id_at is None:  # No other column may be taken for the ids.
        own = [
            role
            for role in specs
            if files[role] == files["labels"] and specs[role].table == specs["labels"].table
        ]
        specs |= {role: specs[role].model_copy(update={"id": False}) for role in own}
    drop = bool(source.unknown_nodes)
    return LabelTables(specs, files, source.split, Clues, drop=drop, rows_are_nodes=is_own)


def _listed_splits(
    located: Mapping[str, LocatedTable], database: JoinedTables, entity: str
) -> dict[str, np.ndarray]:
    splits = {}
    for name in SPLITS[1:]:
        if given := located.get(f"split.lists.{name}"):
            table = open_table(given.paths, given.spec, Clues((), database.keys[entity].has))
            if len(table.others()) != 1:
                raise HubwarpError(f"{table.path} has several columns; list only the ids in it")
            listing = read_listing(table, table.others()[0], [])
            places = listing.nodes_of_rows(database.keys[entity], drop=False)
            splits[name] = database.first_node[entity] + np.unique(places)
    return splits
