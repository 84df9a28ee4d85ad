"""A forecast makes examples: at a row of times, it labels each entity by its coming events."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from hubwarp.config.database import way_to_entity
from hubwarp.config.sources import DatabaseSource
from hubwarp.config.tables import LabelFile
from hubwarp.config.tasks import TASK_TERMS
from hubwarp.data.formats.database.joined import JoinedTables
from hubwarp.data.formats.database.schedule import Schedule, active_length
from hubwarp.data.formats.tables.labels import node_labels
from hubwarp.data.formats.tables.listing import read_listing
from hubwarp.data.formats.tables.typed import ColumnTable
from hubwarp.data.raw import LabelRows, RawGraph
from hubwarp.data.splits.measures import read_measures
from hubwarp.errors import HubwarpError
from hubwarp.progress import log, progress
from hubwarp.store.record import SPLITS, ForecastRecord, Relation

MOST_EXAMPLES = 2**26


def add_forecast(raw: RawGraph, source: DatabaseSource, database: JoinedTables, task: str) -> None:
    """Gives the graph its `label_rows`. A label at time t sums up the events in (t, t + horizon].

    An entity without any event there gets the aggregate's value of no rows, if it is already known
    at t. Where that value is NULL, as a mean's is, the entity has no example at t.
    """
    labels = source.labels
    assert labels is not None and labels.forecast is not None
    forecast = labels.forecast
    schedule = Schedule(source, database)
    database.wait_for_whole_days(schedule.times)
    # As of a booking or a mistyped year far after the last event, every entity would look idle.
    for name, own in database.row_times.items():
        if database.ends_with is None and (own > schedule.times[-1] + schedule.horizon).any():
            database.ends_with = forecast.events
            log.info(
                "%s has rows long after the last of %s, so predictions are by default as of that",
                *(name, forecast.events),
            )

    known_from = schedule.known_from()
    starts = np.concatenate(schedule.asked)
    _check_count(starts, known_from, schedule)

    def examples() -> Iterator[tuple[np.ndarray, pa.Array]]:
        with progress("label the examples", len(starts), "times") as advance:
            for start in starts:
                is_asked = known_from <= start
                if schedule.active:
                    is_asked &= schedule.have_events(start - schedule.active, start)
                window = schedule.window(start, start + schedule.horizon)
                yield schedule.aggregate.by_entity(window, is_asked)
                advance(1)

    nodes, values = zip(*examples(), strict=True)
    counts = list(map(len, nodes))
    table = ColumnTable("labels.forecast.value", forecast.value, pa.concat_arrays(values))
    of_starts = np.arange(1, len(SPLITS), dtype=np.int8).repeat(list(map(len, schedule.asked)))
    codes = of_starts.repeat(counts)
    if forecast.active and (empty := set(of_starts.tolist()).difference(np.unique(codes).tolist())):
        raise HubwarpError(
            f"the {SPLITS[min(empty)]} split has no example with a row of {forecast.events} in the "
            f"{forecast.active} before its time",
            "lengthen `labels.forecast.active`, or remove it",
        )
    if sum(counts) == 0:
        raise HubwarpError(
            f"{forecast.value!r} is NULL in every window", "correct `labels.forecast`"
        )
    if TASK_TERMS[task].examples == "numbers":
        found, raw.classes = read_measures(table, [0]), ["value"]
    else:
        _refuse_quantities(forecast.value, values)
        spec = LabelFile(path="forecast", positive=labels.positive, missing=[])
        everyone = np.arange(sum(counts))
        found, raw.classes = node_labels(
            read_listing(table, None, [0]), [0], spec, everyone, len(everyone)
        )
    labelled = raw.entities().start + np.concatenate(nodes)
    raw.label_rows = LabelRows(labelled, starts.repeat(counts), found, codes)
    log.info("the forecast has %s examples at %s times", f"{sum(counts):,}", f"{len(starts):,}")


def _refuse_quantities(sql: str, values: Sequence[pa.Array]) -> None:
    """Refuses numbers as classes, unless there are only two."""
    column = pa.chunked_array(values)
    is_numeric = pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    if is_numeric and (count := len(column.unique())) > 2:
        raise HubwarpError(
            f"{sql!r} gives {count:,} different numbers, and the task is classification",
            "set the experiment's `task: regression`; or for classes make the value a condition, "
            "as in count(*) > 0, or text, as in max(stars)::int::text",
            key="task",
            value="regression",
        )


def _check_count(starts: np.ndarray, known_from: np.ndarray, schedule: Schedule) -> None:
    times = schedule.times
    most = np.sort(known_from).searchsorted(starts, "right")
    so_far = times.searchsorted(starts, "right")
    if not schedule.fills:
        most = np.minimum(most, times.searchsorted(starts + schedule.horizon, "right") - so_far)
    if schedule.active:
        most = np.minimum(most, so_far - times.searchsorted(starts - schedule.active, "right"))
    if most.sum() > MOST_EXAMPLES:
        raise HubwarpError(
            f"the forecast would have up to {most.sum():,} examples, and the limit is "
            f"{MOST_EXAMPLES:,}",
            "raise `labels.forecast.every`, or set a short `labels.forecast.active`",
        )


def forecast_record(
    source: DatabaseSource, database: JoinedTables, relations: Sequence[Relation]
) -> ForecastRecord | None:
    """Returns what `predict` needs to ask about the same entities as the labels do."""
    labels = source.labels
    if labels is None or labels.forecast is None:
        return None
    forecast = labels.forecast
    names = [each.name for each in relations]
    table = forecast.events
    way = []
    for column in way_to_entity(source.tables, labels):
        if table in database.type_names:
            way.append(2 * names.index(f"{table}.{column}"))
        else:  # The rows are edges, whose source is the row that their first key refers to.
            source_key, _ = database.tables[table].references
            way.append(2 * names.index(table) + (1 if column == source_key else 0))
        table = source.tables[table].references[column]
    return ForecastRecord(
        events=forecast.events,
        way=way[::-1],
        horizon=database.clock.length(forecast.horizon, "labels.forecast.horizon"),
        active=active_length(forecast, database.clock),
    )
