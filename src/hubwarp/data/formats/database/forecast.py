"""A forecast makes examples: at a row of times, it labels each entity by its coming events."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import pyarrow as pa

from hubwarp.config.database import way_to_entity
from hubwarp.config.sources import DatabaseSource
from hubwarp.config.splits import TableSplit
from hubwarp.config.tables import LabelFile
from hubwarp.config.tasks import TASK_TERMS
from hubwarp.data.formats.database.aggregate import Aggregate
from hubwarp.data.formats.database.joined import JoinedTables
from hubwarp.data.formats.tables.labels import node_labels
from hubwarp.data.formats.tables.listing import read_listing
from hubwarp.data.formats.tables.typed import ColumnTable
from hubwarp.data.raw import LabelRows, RawGraph
from hubwarp.data.splits.measures import read_measures
from hubwarp.data.splits.periods import first_times
from hubwarp.data.times import DAY, shown_time
from hubwarp.errors import HubwarpError
from hubwarp.progress import log, progress
from hubwarp.store.record import SPLITS

MOST_TIMES = 20_000
MOST_EXAMPLES = 2**26
_STRAYS = 0.01
"""Up to this share of the events, at either end, may have stray times."""
_LONGER = 10
"""A stray time lies this many times as far off as the longest pause among the other events."""


def add_forecast(raw: RawGraph, source: DatabaseSource, database: JoinedTables, task: str) -> None:
    """Gives the graph its `label_rows`. A label at time t sums up the events in (t, t + horizon].

    An entity without any event there gets the aggregate's value of no rows, if it is already known
    at t. Where that value is NULL, as a mean's is, the entity has no example at t.
    """
    labels = source.labels
    assert labels is not None and labels.forecast is not None
    forecast = labels.forecast
    horizon = database.clock.length(forecast.horizon, "labels.forecast.horizon")
    every = database.clock.length(forecast.every or forecast.horizon, "labels.forecast.every")
    entities = _entities_of_events(source, database)
    times = database.row_times[forecast.events]
    rows = np.flatnonzero((entities >= 0) & np.isfinite(times))
    if len(rows) == 0:
        raise HubwarpError(f"no row of {forecast.events} has a time and a row of {labels.table}")
    rows = rows[np.lexsort((entities[rows], times[rows]))]
    entities = entities[rows]
    times = times[rows]
    aggregate = Aggregate(forecast.value, database.tables[forecast.events].table, rows, entities)
    split = source.split or TableSplit()
    dated = database.clock.dated
    first, last = _period_of(times, horizon, forecast.events, dated)
    asked = forecast_times(first, last, horizon, every, split, dated)
    database.wait_for_whole_days(times)
    # As of a booking or a mistyped year far after the last event, every entity would look idle.
    for name, own in database.row_times.items():
        if database.ends_with is None and (own > last + horizon).any():
            database.ends_with = forecast.events
            log.info(
                "%s has rows long after the last of %s, so predictions are by default as of that",
                *(name, forecast.events),
            )

    # Who is an example must not depend on the future, or having no past would tell the label.
    known_from = np.full(len(database.keys[labels.table]), -np.inf)
    fills = aggregate.of_no_rows is not None
    if fills:
        known_from[:] = np.inf
        np.minimum.at(known_from, entities, times)
    if source.tables[labels.table].time:
        own = database.node_times[raw.entities()]
        # An entity with only a date is known by the end of that day, or at its first event.
        own = np.clip(known_from, own, own + database.delay_of(labels.table))
        known_from = np.where(np.isnan(own), known_from, own)
    starts = np.concatenate(asked)
    _check_count(starts, known_from, times, horizon, fills=fills)

    def examples() -> Iterator[tuple[np.ndarray, pa.Array]]:
        with progress("label the examples", len(starts), "times") as advance:
            for start in starts:
                window = slice(*times.searchsorted([start, start + horizon], "right"))
                yield aggregate.by_entity(window, known_from <= start)
                advance(1)

    nodes, values = zip(*examples(), strict=True)
    counts = list(map(len, nodes))
    table = ColumnTable("labels.forecast.value", forecast.value, pa.concat_arrays(values))
    codes = np.arange(1, len(SPLITS), dtype=np.int8).repeat(list(map(len, asked))).repeat(counts)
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


def _period_of(times: np.ndarray, horizon: float, events: str, dated: bool) -> tuple[float, float]:
    """Returns the first and the last of the events' sorted times, apart from stray ones.

    A time such as 1970 or 9999 would fill whole splits with windows in which nothing happens.
    """
    gaps = np.diff(times)
    outer = int(_STRAYS * len(times)) + 1
    if len(gaps) <= 4 * outer:
        return times[0], times[-1]
    is_long = gaps > max(2 * horizon, _LONGER * gaps[outer:-outer].max())
    if is_long[-outer:].any():
        # A forecast from the latest data would be as of such a time too, so it is not passed over.
        end = len(gaps) - outer + int(is_long[-outer:].argmax())
        last, stray = (shown_time(each, dated) for each in times[end : end + 2])
        raise HubwarpError(
            f"the times of {events} break off at {last}, and only {len(gaps) - end:,} rows follow, "
            f"from {stray} on, so the test would be on windows without events; correct those "
            f"times, or leave the rows out with `tables.{events}.where`",
            key=f"tables.{events}.where",
        )
    start = np.flatnonzero(is_long).max(initial=-1) + 1
    if start:
        log.warning(
            "%s: %s rows lie long before all others, so the forecast's examples begin at %s",
            *(events, f"{start:,}", shown_time(times[start], dated)),
        )
    return times[start], times[-1]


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


def forecast_times(
    first: float, last: float, horizon: float, every: float, split: TableSplit, dated: bool
) -> list[np.ndarray]:
    """Returns the times of training, validation and the test, for events from `first` to `last`.

    No window reaches past the next split's first time, nor past `last`.
    """
    if (last - first) / every > MOST_TIMES:
        raise HubwarpError(
            f"the forecast would be asked at {(last - first) / every:,.0f} times between "
            f"{shown_time(first, dated)} and {shown_time(last, dated)}, and the limit is "
            f"{MOST_TIMES:,}",
            "raise `labels.forecast.every`, or leave stray times out with the table's `where`",
        )

    def count_within(length: float) -> int:
        """Counts the windows that fit into a length of time."""
        return max(0, int((length - horizon) / every + 1 + 1e-9))

    begins = first_times(split, dated)
    if begins is None:
        end = last // DAY * DAY if dated and horizon % DAY == every % DAY == 0 else last
        # Two windows' worth of time lies between the splits.
        count = count_within(end - first - 2 * (horizon - every))
        total = split.train + split.valid + split.test
        tested, validated = (max(1, round(count * s / total)) for s in (split.test, split.valid))
        test = end - horizon - (tested - 1) * every
        begins = np.array([test - horizon - (validated - 1) * every, test])
    valid, test = begins
    times = [
        valid - horizon - every * np.arange(count_within(valid - first))[::-1],
        valid + every * np.arange(count_within(min(test, last) - valid)),
        test + every * np.arange(count_within(last - test)),
    ]
    for name, own in zip(SPLITS[1:], times, strict=True):
        if len(own) == 0:
            bounds = [shown_time(each, dated) for each in (first, valid, test, last)]
            periods = (
                f"{n} from {a} to {b}"
                for n, (a, b) in zip(SPLITS[1:], pairwise(bounds), strict=True)
            )
            raise HubwarpError(
                f"no window of the forecast fits into the {name} split ({', '.join(periods)})",
                "shorten `labels.forecast.horizon`, or set `split.valid` and `split.test` to times "
                "that leave each split one",
            )
    return times


def _entities_of_events(source: DatabaseSource, database: JoinedTables) -> np.ndarray:
    """Returns, for each row of the events, its entity's place in that table, or else -1."""
    labels = source.labels
    assert labels is not None and labels.forecast is not None
    name = labels.forecast.events
    places = None
    for column in way_to_entity(source.tables, labels):
        target = source.tables[name].references[column]
        referred = database.referred(name, column)
        of_rows = np.where(referred < 0, -1, referred - database.first_node[target])
        if places is None:
            places = of_rows
        else:
            # The last entry stays -1, for an event that has lost its way.
            of_places = np.full(len(of_rows) + 1, -1, np.int32)
            of_places[database.places[name]] = of_rows
            places = of_places[places]
        name = target
    assert places is not None
    return places


def _check_count(
    starts: np.ndarray, known_from: np.ndarray, times: np.ndarray, horizon: float, *, fills: bool
) -> None:
    most = np.sort(known_from).searchsorted(starts, "right")
    if not fills:
        most = np.minimum(most, times.searchsorted(starts + horizon) - times.searchsorted(starts))
    if most.sum() > MOST_EXAMPLES:
        raise HubwarpError(
            f"the forecast would have up to {most.sum():,} examples, and the limit is "
            f"{MOST_EXAMPLES:,}",
            "raise `labels.forecast.every`",
        )
