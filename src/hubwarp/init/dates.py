"""This module finds how a table spells its dates, and asks where the dates allow several ways."""

import shlex
from collections.abc import Sequence
from datetime import datetime

import pandas as pd

from hubwarp.data.formats.tables.ids import as_text
from hubwarp.data.formats.tables.numbers import GAPS, OTHER_DATE, parsed_dates
from hubwarp.data.formats.tables.table import Table
from hubwarp.init.questions import Answer, Question

_ORDERS = ("%d-%m-%Y", "%m-%d-%Y", "%Y-%m-%d", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d")
_WITH_NAMES = ("%d-%b-%Y", "%d-%b-%y", "%d %b %Y", "%d %b %y", "%b %d, %Y", "%b %d %Y")
_DAYS = [
    *(order.replace("-", mark) for order in _ORDERS for mark in "-/."),
    *(day.replace("%b", month) for day in _WITH_NAMES for month in ("%b", "%B")),
]
_CLOCKS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%H:%M:%S %z", "%I:%M %p", "%I:%M:%S %p")
_FORMATS = [
    *_DAYS,
    *(f"{day}{gap}{clock}" for day in _DAYS for gap in (" ", ", ") for clock in _CLOCKS),
    "%a %b %d %H:%M:%S %z %Y",
    "%a %b %d %H:%M:%S %Y",
    "%a, %d %b %Y %H:%M:%S %z",
]


def clear_date_format(table: Table) -> str | None:
    """Returns the `date_format` that a table lacks, if exactly one fits all its dates."""
    formats = [] if table.dialect.date_format else _date_formats(table, table.others())
    return formats[0] if len(formats) == 1 else None


def _date_formats(table: Table, columns: Sequence[int]) -> list[str]:
    """Returns the formats that fit all cells of those `columns` whose dates are not in ISO 8601.

    No two of the formats give the same dates. A column that no format fits is passed over.
    """
    fitting: list[str] = []
    dates: set[str] = set()
    for at in columns:
        head = [row[at] for row in table.head if row[at].lower() not in GAPS]
        if not head or not all(map(OTHER_DATE.fullmatch, head)):
            continue
        cells = _distinct_cells(table, at)
        found = [each for each in fitting or _FORMATS if _fits(each, head[0], cells)]
        if found:
            fitting = found
            dates.update(cells)
    by_result = {parsed_dates(list(dates), each).tobytes(): each for each in reversed(fitting)}
    return sorted(by_result.values(), key=_FORMATS.index)


def check_date_order(table: Table, at: int, roles: Sequence[str]) -> None:
    """Asks for the format of a column of times that several fit. `roles` read the same table."""
    formats = _date_formats(table, [at])
    if len(formats) < 2:
        return
    cells = sorted(_distinct_cells(table, at))
    cell = max(cells[:100], key=lambda cell: len({datetime.strptime(cell, f) for f in formats}))
    answers = []
    for each in formats:
        keys = {f"{role}.date_format": each for role in roles}
        flags = shlex.join(word for key in keys for word in ("--set", f"{key}={each}"))
        answers.append(Answer(f"{cell} is {datetime.strptime(cell, each):%d %B %Y}", flags, keys))
    raise Question(
        f"{table.path}: the dates in {table.listed([at])} do not show the order of day and month",
        answers,
    )


def _distinct_cells(table: Table, at: int) -> list[str]:
    batches = (as_text(cells).unique().to_pylist() for _, (cells,) in table.batches([at]))
    return [cell for cell in set[str]().union(*batches) if cell.lower() not in GAPS]


def _fits(date_format: str, first: str, cells: Sequence[str]) -> bool:
    try:
        datetime.strptime(first, date_format)  # This is far quicker than pandas for one cell.
    except ValueError:
        return False
    return not pd.isna(parsed_dates(cells, date_format)).any()
