"""A `Schedule` says at which times a forecast is asked, and about which entities."""

from itertools import pairwise

import numpy as np

from hubwarp.config.database import Forecast, way_to_entity
from hubwarp.config.sources import DatabaseSource
from hubwarp.config.splits import TableSplit
from hubwarp.data.formats.database.aggregate import Aggregate
from hubwarp.data.formats.database.clock import Clock
from hubwarp.data.formats.database.joined import JoinedTables
from hubwarp.data.splits.periods import VALID_SHARE, given_times
from hubwarp.data.times import DAY, known_from, shown_time
from hubwarp.errors import HubwarpError
from hubwarp.progress import log
from hubwarp.store.record import SPLITS

MOST_TIMES = 20_000
_STRAYS = 0.01
"""Up to this share of the events, at either end, may have stray times."""
_LONGER = 10
"""A stray time lies this many times as far off as the longest pause among the other events."""


class Schedule:
    """Holds a forecast's events in the order of their times, and the times of its examples."""

    def __init__(self, source: DatabaseSource, database: JoinedTables) -> None:
        labels = source.labels
        assert labels is not None and labels.forecast is not None
        forecast = labels.forecast
        self._database = database
        self._table = labels.table
        clock = database.clock
        self.horizon = clock.length(forecast.horizon, "labels.forecast.horizon")
        self.active = active_length(forecast, clock)
        every = clock.length(forecast.every or forecast.horizon, "labels.forecast.every")
        entities = _entities_of_events(source, database)
        times = database.row_times[forecast.events]
        rows = np.flatnonzero((entities >= 0) & np.isfinite(times))
        if len(rows) == 0:
            raise HubwarpError(
                f"no row of {forecast.events} has a time and a row of {labels.table}"
            )
        rows = rows[np.lexsort((entities[rows], times[rows]))]
        self.entities = entities[rows]
        """Each event's entity, as a place among the nodes of the entities' table."""
        self.times = times[rows]
        events = database.tables[forecast.events].table
        self.aggregate = Aggregate(forecast.value, events, rows, self.entities)
        self.fills = self.aggregate.of_no_rows is not None
        """Whether an entity without events in a window has a label."""
        first, last = _period_of(self.times, self.horizon, forecast.events, clock.dated)
        split = source.split or TableSplit()
        self.asked = forecast_times(first, last, self.horizon, every, split, clock.dated)
        """The times of training, of validation and of the test."""

    def window(self, start: float, end: float) -> slice:
        """Returns the events after `start`, up to and including `end`."""
        return slice(*self.times.searchsorted([start, end], "right"))

    def have_events(self, start: float, end: float) -> np.ndarray:
        """Marks the entities that have an event in a window."""
        marks = np.zeros(len(self._database.keys[self._table]), bool)
        marks[self.entities[self.window(start, end)]] = True
        return marks

    def known_from(self) -> np.ndarray:
        """Returns the time from which each entity may be an example.

        Who is an example must not depend on the future, or having no past would tell the label.
        """
        database = self._database
        count = len(database.keys[self._table])
        first_events = np.full(count, np.inf if self.fills else -np.inf)
        np.minimum.at(first_events, self.entities, self.times)
        if not database.specs[self._table].time:
            return first_events
        own = database.node_times[database.first_node[self._table] :][:count]
        return known_from(first_events, own, database.delay_of(self._table))


def active_length(forecast: Forecast, clock: Clock) -> float | None:
    return clock.length(forecast.active, "labels.forecast.active") if forecast.active else None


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

    valid, test = given_times(split, dated)
    if test is None:
        end = last // DAY * DAY if dated and horizon % DAY == every % DAY == 0 else last
        # Two windows' worth of time lies between the splits.
        count = count_within(end - first - 2 * (horizon - every))
        total = split.train + split.valid + split.test
        tested, validated = (max(1, round(count * s / total)) for s in (split.test, split.valid))
        test = end - horizon - (tested - 1) * every
        valid = test - horizon - (validated - 1) * every
    elif valid is None:
        validated = max(1, round(VALID_SHARE * count_within(test - first - (horizon - every))))
        valid = test - horizon - (validated - 1) * every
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
