"""This module completes the keys of a database's `labels`, or makes up an example of them."""

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hubwarp.config.database import Forecast
from hubwarp.config.tables import LabelFile
from hubwarp.data.formats.database.joined import JoinedTables
from hubwarp.data.formats.database.locating import LocatedTable
from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.header import Clues
from hubwarp.data.formats.tables.labels import label_columns
from hubwarp.data.formats.tables.opening import open_table
from hubwarp.data.formats.tables.splits import mask_columns, own_split
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.times import DAY
from hubwarp.errors import HubwarpError
from hubwarp.init.columns import has_long_tail, holds_measures, holds_times
from hubwarp.init.database.table_draft import TableDraft
from hubwarp.init.dates import check_date_order, clear_date_format
from hubwarp.init.label_rows import AS_OF
from hubwarp.init.questions import Answer, Question, label_time_question
from hubwarp.progress import log

_HORIZONS = (90, 30, 7, 1)
_LEAST_WINDOWS = 12


def entity_of(labels: dict[str, Any], tables: Mapping[str, TableDraft]) -> str:
    """Returns the table whose rows are labelled, or asks for it."""
    choices = list(tables)
    events = labels.get("forecast", {}).get("events")
    if events in tables:
        choices = list(dict.fromkeys(tables[events].references.values())) or choices
    elif "column" in labels and not labels.keys() & {"path", "from"}:
        column = _listed(labels["column"])[0]
        choices = [name for name in tables if tables[name].table.find(column) is not None]
        if not choices:
            raise HubwarpError(f"no table has a column '{column}'", "correct `labels.column`")
    return _one_of(choices, "whose rows to predict", "--entity", "labels.table")


def survey_forecast(labels: dict[str, Any], tables: Mapping[str, TableDraft]) -> str:
    """Completes a forecast, and returns its task if the SQL alone tells that."""
    forecast = labels["forecast"]
    if not forecast.keys() >= {"value", "horizon"}:
        raise HubwarpError(
            "a forecast needs what to sum up, and over how long",
            "give both, as in --forecast 'sum(total)' --horizon 90d",
        )
    if "events" not in forecast:
        choices = [name for name in tables if labels["table"] in tables[name].references.values()]
        choices = [name for name in choices if name != labels["table"]] or choices
        doubt = "whose rows the forecast sums up"
        forecast["events"] = _one_of(
            choices or list(tables), doubt, "--events", "labels.forecast.events"
        )
    return "regression" if Forecast.parse(forecast, "labels.forecast").is_plainly_a_number else ""


def label_columns_of(labels: Mapping[str, Any], entity: TableDraft) -> list[int]:
    return [entity.table.require(each, "labels.column") for each in _listed(labels["column"])]


def survey_label_column(
    labels: dict[str, Any], split: Mapping[str, Any], entity: TableDraft, *, ask_time: bool
) -> list[int]:
    """Completes labels that are a column of the entity's table, and returns those columns."""
    table = entity.table
    columns = label_columns_of(labels, entity)
    if ask_time and entity.time_columns and not split.get("by"):
        raise label_time_question(table, entity.time_columns[:1])
    return columns


def survey_label_file(
    labels: dict[str, Any],
    split: dict[str, Any],
    located: LocatedTable,
    entity: TableDraft,
    *,
    ask_time: bool,
) -> tuple[Table, list[int]]:
    """Completes the keys of a table of labels, and returns the table and its columns of labels."""
    paths, spec = located
    table = open_table(paths, spec, Clues())
    if date_format := clear_date_format(table):
        labels["date_format"] = date_format
    known = {
        names.key(str(entity.keys.get("id"))),
        *entity.stems,
        *(f"{s}id" for s in entity.stems),
    }
    ids = [at for at in table.others() if names.key(table.names[at]) in known | {"entity"}]
    if ids:
        labels.setdefault("id", table.name_for(ids[0]))
    taken = [
        table.find(each) for each in (labels.get("id"), *_listed(labels.get("column", []))) if each
    ]
    times = [at for at in table.others(*taken) if holds_times(table, at)]
    if ask_time and times:
        if len(times) > 1 or not AS_OF.search(names.key(table.names[times[0]])):
            raise label_time_question(table, times)
        labels["time"] = table.name_for(times[0])
    if "time" in labels and "date_format" not in labels:
        check_date_order(table, table.require(labels["time"], "labels.time"), ["labels"])
    settled = {key: labels[key] for key in ("id", "time") if key in labels}
    id_at, columns = label_columns(table, LabelFile.parse(spec.changed() | settled, "labels"))
    if id_at is None:
        raise HubwarpError(f"{table.path} has no column of ids", "name it in `labels.id`")
    labels["id"] = table.name_for(id_at)
    labels.setdefault("column", table.name_for(columns[0]))
    own = own_split(table, table.others(id_at, *columns))
    if own and not split and not mask_columns(table, own):
        split["column"] = table.name_for(own[0])
    return table, columns


def task_of(labels: dict[str, Any], table: Table, columns: Sequence[int], given: str) -> str:
    """Returns the task that suits some columns of labels, and suggests their `transform`."""
    task = given or ("regression" if holds_measures(table, columns) else "classification")
    if task == "regression" and has_long_tail(table, columns):
        labels.setdefault("transform", "log")
    return task


def warn_of_labels_without_times(entity: str) -> None:
    log.warning(
        "the labels of %s have no times, so each example reads all rows, also the latest; to "
        "predict what is yet to happen, give --forecast, or labels with --label-time",
        entity,
    )


def example_labels(tables: Mapping[str, TableDraft], database: JoinedTables) -> dict[str, Any]:
    """Returns labels that fit the schema: a forecast if there are events, and else a column."""
    ways = [
        (tables[target].rows, len(table.features), target, name, column)
        for name, table in tables.items()
        for column, target in table.references.items()
        if name in database.row_times and target != name and _come_later(database, name, column)
    ]
    if not ways:
        referred = {name for each in tables.values() for name in each.references.values()}
        table = max(
            tables.values(),
            key=lambda each: (each.name in referred, bool(each.features), each.rows),
        )
        columns = sorted(table.features, key=lambda at: table.features[at] != "categorical")
        if not columns:
            return {"table": table.name, "path": "labels.csv", "id": "id", "column": "label"}
        return {"table": table.name, "column": table.table.name_for(columns[0])}
    # A table of events, such as orders, is itself the entity only for want of a better one.
    lasting = [way for way in ways if not any(way[2] == other[3] for other in ways)]
    *_, entity, events, column = max(lasting or ways)
    times = database.row_times[events]
    longest = float(np.nanmax(times) - np.nanmin(times)) / _LEAST_WINDOWS
    horizon: str | float = float(f"{longest:.1g}")
    if per_second := database.clock.per_second:
        horizon = next((f"{n}d" for n in _HORIZONS if n * DAY * per_second <= longest), "1h")
    forecast = {"events": events, "value": "count(*) = 0", "horizon": horizon}
    if list(tables[events].references.values()).count(entity) > 1:
        forecast["by"] = column
    return {"table": entity, "forecast": forecast}


def _come_later(database: JoinedTables, name: str, column: str) -> bool:
    """Tells whether most of a table's rows are later than those that they refer to."""
    referred = database.times_of(database.referred(name, column))
    return bool(np.mean(database.row_times[name] > referred) > 0.5)


def _one_of(tables: Sequence[str], doubt: str, flag: str, key: str) -> str:
    if len(tables) == 1:
        return tables[0]
    answers = [Answer(f"those of {name}", shlex.join([flag, name]), {key: name}) for name in tables]
    raise Question(f"it is not clear {doubt}", answers)


def _listed(given: Any) -> list[Any]:
    return given if isinstance(given, list) else [given]
