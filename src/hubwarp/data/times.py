"""This module converts between a user's times and a store's, which are numbers or seconds."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa

from hubwarp.errors import HubwarpError

DAY = 86_400
REST_OF_DAY = DAY - 1
"""A row that has only a date may have come this long after its time."""
_MONTHS = 90 * DAY
UNIX_SECONDS = (5e8, 4e9)
"""Seconds since 1970 lie in this range, from 1985 to 2096."""
UNIX_UNITS = (1.0, 1e3, 1e6, 1e9)
"""A Unix time counts this many units to the second."""


def unix_unit(times: np.ndarray) -> float | None:
    """Returns the one of `UNIX_UNITS` that some numbers count, unless they are no Unix times."""
    known = times[np.isfinite(times)]
    if len(known) == 0:
        return None
    low, high = np.quantile(known, [0.1, 0.9])  # A 0 may stand for an unknown time.
    least, most = UNIX_SECONDS
    return next((unit for unit in UNIX_UNITS if least * unit <= low and high <= most * unit), None)


def are_whole_days(seconds: np.ndarray) -> bool:
    """Tells whether dates have no times of day."""
    return not (seconds[np.isfinite(seconds)] % DAY).any()


def known_from(first_events: np.ndarray, own: np.ndarray, delay: float) -> np.ndarray:
    """Returns when each entity becomes known: at its `own` time, or without one at its first event.

    An entity with only a date is known after the `delay` to that day's end, or at its first event.
    """
    return np.where(np.isnan(own), first_events, np.clip(first_events, own, own + delay))


def parse_time(given: str | float, dates: bool, setting: str) -> float:
    """Returns a time that the user gave for a `setting`, on data whose times may be `dates`."""
    try:
        number = float(given)
    except ValueError:
        number = math.nan
    if math.isfinite(number):
        if dates:
            raise HubwarpError(
                f"{setting} is the number {shown_time(number, False)}, but the data's times are "
                "dates; write a date such as 2024-12-31"
            )
        return number
    date = pd.to_datetime(pd.Series([str(given)]), format="ISO8601", utc=True, errors="coerce")
    seconds = float((date - pd.Timestamp(0, unit="s", tz="UTC")).dt.total_seconds()[0])
    if math.isnan(seconds) or not str(given)[:1].isdigit():  # pandas would also read "now".
        like = "a date such as 2024-12-31 or 2024-12-31T18:00" if dates else "a number"
        raise HubwarpError(f"{setting} is {given!r}, which is no time; write {like}")
    if not dates:
        raise HubwarpError(
            f"{setting} is the date {given}, but the data's times are numbers; write a number, "
            f"which is {shown_time(seconds, False)} if they are seconds since 1970"
        )
    return seconds


def time_column(times: np.ndarray, dates: bool) -> pa.Array:
    """Returns stored times for a table: dates or timestamps in UTC, or else numbers."""
    are_whole = bool((times % 1 == 0).all() and (np.abs(times) < 2**53).all())
    if not dates:
        return pa.array(times.astype(np.int64) if are_whole else times)
    if (times % DAY == 0).all():
        return pa.array((times // DAY).astype(np.int32), pa.date32())
    if are_whole:
        return pa.array(times.astype(np.int64), pa.timestamp("s"))
    return pa.array(np.rint(times * 1e6).astype(np.int64), pa.timestamp("us"))


def readable_times(times: np.ndarray, dates: bool) -> list[str]:
    """Returns times for a reader: Unix times as dates, and only the days if they span months."""
    unit = 1.0 if dates else unix_unit(times)
    if unit is None:
        return [shown_time(each, False) for each in times]
    seconds = times / unit
    step = DAY if np.ptp(seconds) > _MONTHS else 1
    return [shown_time(each, True) for each in seconds // step * step]


def shown_time(time: float, dates: bool) -> str:
    """Returns a stored time for a message, in a form that `parse_time` reads."""
    column = time_column(np.array([time], float), dates)
    return column.cast(pa.string())[0].as_py() if dates else str(column[0].as_py())
