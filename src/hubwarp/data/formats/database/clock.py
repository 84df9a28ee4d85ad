"""This module brings the times of a database's tables to one unit."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hubwarp.config.database import length_of
from hubwarp.data.formats.database.rows import Rows
from hubwarp.data.times import UNIX_SECONDS, unix_unit
from hubwarp.errors import HubwarpError
from hubwarp.store.record import EventsRecord


class Clock(NamedTuple):
    """Says what some times count."""

    dated: bool
    per_second: float | None
    """The units in a second: 1 for dates, 1000 for Unix milliseconds, or None for other numbers."""

    @classmethod
    def of(cls, times: np.ndarray, dated: bool) -> "Clock":
        return cls(dated, 1.0 if dated else unix_unit(times))

    def length(self, duration: str | float, key: str) -> float:
        """Returns a duration in the unit of the times."""
        if not isinstance(duration, str):
            if self.dated:
                raise HubwarpError(
                    f"the times are dates, and {duration:g} is no length of time",
                    f"add a unit to `{key}`, as in 90d",
                )
            return duration
        if self.per_second is None:
            raise HubwarpError(
                f"{duration} has a unit, but the times are numbers",
                f"set `{key}` to a number, such as {length_of(duration):.0f} if they count seconds",
            )
        return length_of(duration) * self.per_second


DATES = Clock(True, 1.0)


def own_times(
    tables: Mapping[str, Rows], trained: EventsRecord | None
) -> tuple[dict[str, np.ndarray], Clock]:
    """Reads the tables' own columns of times, and returns them with the clock that all then share.

    That is a trained model's clock. Otherwise Unix times become dates if other tables have dates,
    or Unix times in another unit.
    """
    times = {name: rows.own_times() for name, rows in tables.items() if rows.time_columns}
    known = {name: own for name, own in times.items() if not np.isnan(own).all()}
    clocks = {name: Clock.of(own, tables[name].has_dates) for name, own in known.items()}
    shared = DATES if len(set(clocks.values())) > 1 else next(iter(clocks.values()), None)
    if trained and trained.timed:
        known["the model's training"] = np.array([trained.last])
        shared = clocks["the model's training"] = Clock.of(np.array([trained.last]), trained.dates)
    units = {name: clock.per_second for name, clock in clocks.items() if clock.per_second}
    if not (shared and shared.per_second and len(units) == len(clocks)):
        _check_plain_numbers(known, clocks)
        return times, Clock(False, None)
    for name, unit in units.items():
        if unit != shared.per_second:
            times[name] = times[name] * shared.per_second / unit
    return times, shared


def _check_plain_numbers(times: Mapping[str, np.ndarray], clocks: Mapping[str, Clock]) -> None:
    """Refuses numbers such as years beside dates or Unix times, as they would all come first."""
    for plain in (name for name, clock in clocks.items() if clock.per_second is None):
        # A counter that reaches the size of a Unix time may look like one in another table.
        is_small = np.nanmax(times[plain]) < UNIX_SECONDS[0] / 10
        for name, clock in clocks.items():
            if clock.dated or (clock.per_second and is_small):
                kind = "dates" if clock.dated else "Unix times"
                raise HubwarpError(
                    f"the times of {name} are {kind}, and those of {plain} are numbers",
                    "write all as dates, or as numbers in one unit, or set a table's "
                    '`date_format`, such as "%Y" for years',
                )
