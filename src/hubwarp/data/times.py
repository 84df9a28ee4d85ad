"""This module converts between a user's times and a store's, which are numbers or seconds."""

import math

import numpy as np
import pandas as pd
import pyarrow as pa

from hubwarp.errors import HubwarpError

_DAY = 86_400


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
    if (times % _DAY == 0).all():
        return pa.array((times // _DAY).astype(np.int32), pa.date32())
    if are_whole:
        return pa.array(times.astype(np.int64), pa.timestamp("s"))
    return pa.array(np.rint(times * 1e6).astype(np.int64), pa.timestamp("us"))


def shown_time(time: float, dates: bool) -> str:
    """Returns a stored time for a message, in a form that `parse_time` reads."""
    column = time_column(np.array([time], float), dates)
    return column.cast(pa.string())[0].as_py() if dates else str(column[0].as_py())
