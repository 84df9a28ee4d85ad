"""This module finds a database's columns that tell the future, and leaves them out.

A database holds each row as it is today, while an example reads the row as of an earlier time.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hubwarp.config.database import way_to_entity
from hubwarp.config.sources import DatabaseSource
from hubwarp.data.formats.database.clock import Clock
from hubwarp.data.formats.database.joined import JoinedTables
from hubwarp.data.formats.database.sample import Sample, first_reads
from hubwarp.data.formats.database.totals import totals
from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.ids import as_text
from hubwarp.data.formats.tables.numbers import are_gaps, fits_date_format, parsed_dates
from hubwarp.data.leaks.handling import honest_columns
from hubwarp.data.raw import LabelRows
from hubwarp.data.times import UNIX_SECONDS, UNIX_UNITS
from hubwarp.progress import log

_SLIPS = 0.001
"""Up to this share of a column's dates may lie late by a typist's fault."""
_YEAR = 366 * 86_400
_LEAST_ROWS = 8
_MOST_STATES = 20
_LEAST_GAIN = 0.9


class FutureColumn(NamedTuple):
    """A feature or a reference that tells what happens after examples read its rows."""

    table: str
    at: int
    name: str
    why: str


def reads_as_of_times(source: DatabaseSource) -> bool:
    """Tells whether an example is asked as of a time, so that the database has a future."""
    labels = source.labels
    are_timed = labels and (labels.time or labels.forecast)
    return source.timed and bool(are_timed or (source.split and source.split.by_time))


def leave_out_the_future(
    source: DatabaseSource, database: JoinedTables, examples: LabelRows | None
) -> list[FutureColumn]:
    """Leaves out the features that tell the future, but for honest ones, and returns them."""
    return _leave_out(source, database, _future_columns(database, examples))


def leave_out_latest_keys(source: DatabaseSource, database: JoinedTables) -> list[FutureColumn]:
    """Leaves out keys such as `last_order_id`, but for honest ones, and returns them.

    This must come before `leave_out_the_future`, since a table may take its times by such a key.
    """
    return _leave_out(source, database, list(_keys_to_later_children(database)))


def _leave_out(
    source: DatabaseSource, database: JoinedTables, columns: Iterable[FutureColumn]
) -> list[FutureColumn]:
    honest = honest_columns(source)
    left_out = []
    for column in columns:
        rows = database.tables[column.table]
        if column.at in _needed_keys(source, database, column.table):
            continue
        if column.at in map(rows.table.find, honest[rows.key]):
            log.warning(
                "%s: column %r tells the future (%s), and stays because the config lists it; "
                "unless it is known in advance, take it out, or the scores will flatter",
                *(rows.key, column.name, column.why),
            )
            continue
        log.warning(
            "%s: column %r tells the future (%s), and is left out; if it is known in advance, "
            "keep it among the table's features, and list it in `honest_columns`",
            *(rows.key, column.name, column.why),
        )
        database.leave_out(column.table, column.at)
        left_out.append(column)
    return left_out


def _needed_keys(source: DatabaseSource, database: JoinedTables, name: str) -> list[int]:
    """Returns a table's references that give its time, or that lead events to their entities."""
    rows = database.tables[name]
    needed = [column for column in rows.references if not rows.spec.can_lose(column)]
    if source.labels and source.labels.forecast:
        table = source.labels.forecast.events
        for column in way_to_entity(source.tables, source.labels):
            needed += [column] if table == name else []
            table = source.tables[table].references[column]
    return [rows.references[column] for column in needed]


def _keys_to_later_children(database: JoinedTables) -> Iterator[FutureColumn]:
    """Yields the keys that name one of their own row's children, and often not its first.

    Such a key was overwritten, so whether an example sees its edge tells what is yet to come.
    """
    for name, rows in database.tables.items():
        for column, child in rows.spec.references.items():
            if child not in database.row_times or name not in database.places:
                continue
            back = (k for k, to in database.specs[child].references.items() if to == name)
            if any(
                _names_later_children(database, name, column, key)
                for key in back
                if (child, key) != (name, column)
            ):
                at = rows.references[column]
                why = f"it names the latest of the row's {child}, or another than the first"
                yield FutureColumn(name, at, rows.table.names[at], why)


def _names_later_children(database: JoinedTables, name: str, column: str, back: str) -> bool:
    child = database.specs[name].references[column]
    # The last two entries serve the keys that name no row.
    parents = np.full(len(database.node_times) + 2, -1, np.int32)
    parents[database.nodes_of_rows(child)] = database.referred(child, back)
    first_child = np.full(len(parents), np.inf)
    np.fmin.at(first_child, database.referred(child, back), database.row_times[child])
    nodes = database.nodes_of_rows(name)
    named = database.referred(name, column)
    is_later = (parents[named] == nodes) & (database.times_of(named) > first_child[nodes])
    return bool(is_later.sum() > _SLIPS * np.count_nonzero(named >= 0))


def _future_columns(database: JoinedTables, examples: LabelRows | None) -> list[FutureColumn]:
    """Returns the columns that tell the future, judged by a sample of each table's rows."""
    first_read = first_reads(database, examples)
    if not np.isfinite(first_read).any():
        return []
    period = _period(database)
    featured = (name for name in sorted(database.tables) if database.feature_columns(name))
    samples = {name: Sample(database, name, first_read) for name in featured}
    samples = {name: sample for name, sample in samples.items() if len(sample.nodes)}
    found: dict[tuple[str, int], str] = {}
    for name, sample in samples.items():
        late = dict(_late_times(sample, period, database.clock))
        states = _states_of(
            sample, late, {**_early_keys(database, sample), **sample.cells} if late else {}
        )
        found |= {(name, at): why for at, why in (*states, *late.items())}
    for name, at, why in totals(database, samples):
        found.setdefault((name, at), why)
    return [
        FutureColumn(name, at, samples[name].table.names[at], why)
        for (name, at), why in sorted(found.items())
    ]


def _period(database: JoinedTables) -> tuple[float, float]:
    """Returns the bounds within which a number may be a time of this database."""
    known = [(each, np.isfinite(each)) for each in database.row_times.values()]
    first = min(times.min(where=where, initial=np.inf) for times, where in known)
    last = max(times.max(where=where, initial=-np.inf) for times, where in known)
    margin = max(last - first, 2 * _YEAR * (database.clock.per_second or 0))
    return first - margin, last + margin


def _late_times(
    sample: Sample, period: tuple[float, float], clock: Clock
) -> Iterator[tuple[int, str]]:
    for at in sample.cells:
        times = _times_in(sample, at, period, clock)
        late = np.count_nonzero(times > sample.first_read)
        if late > _SLIPS * (filled := np.count_nonzero(~np.isnan(times))):
            share = max(late / filled, 0.01)
            yield at, f"{share:.0%} of its times come after their rows are first read"


def _times_in(sample: Sample, at: int, period: tuple[float, float], clock: Clock) -> np.ndarray:
    """Returns a column as times, with NaN for whatever is no time."""
    table = sample.table
    cells = sample.cells[at]
    is_filled = ~are_gaps(cells)
    no_times = np.full(len(cells), np.nan)
    numbers = sample.numbers.get(at)
    per_second = clock.per_second
    if numbers is None or fits_date_format(table, at):
        for date_format in filter(None, (table.dialect.date_format, "ISO8601")):
            times = parsed_dates(cells.to_pandas(), date_format)
            if 2 * np.count_nonzero(~np.isnan(times)) > is_filled.sum():
                return times * (per_second or np.nan)
        return no_times
    readings = []
    if per_second and (numbers >= UNIX_SECONDS[0]).any():
        is_filled &= numbers != 0  # Among Unix times, 0 stands for never.
        numbers = np.where(is_filled, numbers, np.nan)
        readings = [numbers * per_second / unit for unit in UNIX_UNITS]
    elif per_second:
        readings = [per_second * parsed_dates(cells.to_pandas(), each) for each in ("%Y", "%Y%m%d")]
    elif names.is_of_a_time(table.names[at]):
        readings = [numbers]
    low, high = period
    fitting = (each for each in readings if ((low <= each) & (each <= high))[is_filled].all())
    return next(fitting, no_times)


def _early_keys(database: JoinedTables, sample: Sample) -> dict[int, pa.Array]:
    """Returns the references whose edges are read as early as their rows, as a status's is."""
    keys = {}
    for column, at in database.tables[sample.name].references.items():
        named = database.referred(sample.name, column)[sample.is_sampled]
        is_early = database.times_of(named) <= sample.first_read
        if 2 * is_early.sum() > np.count_nonzero(named >= 0):
            keys[at] = as_text(pa.array(named, mask=named < 0))
    return keys


def _states_of(
    sample: Sample, late: Mapping[int, str], columns: Mapping[int, pa.Array]
) -> Iterator[tuple[int, str]]:
    """Yields the columns that tell whether a late time is there, as a status does of a delivery."""
    for time_at in late:
        is_filled = ~are_gaps(sample.cells[time_at])
        rarer = min(is_filled.sum(), (~is_filled).sum())
        for at, cells in columns.items() if rarer >= _LEAST_ROWS else ():
            if at not in late and _errors_by_state(cells, is_filled) <= (1 - _LEAST_GAIN) * rarer:
                yield at, f"it tells whether '{sample.table.names[time_at]}' has come"


def _errors_by_state(cells: pa.Array, marks: np.ndarray) -> int:
    """Counts the marks that a column's few values, or else its gaps, fail to predict."""
    encoded = cells.dictionary_encode()
    is_few = len(encoded.dictionary) <= min(_MOST_STATES, len(cells) // _LEAST_ROWS)
    states = encoded.indices.to_numpy() if is_few else are_gaps(cells).astype(int)
    marked = np.bincount(states, marks)
    return int(np.minimum(marked, np.bincount(states) - marked).sum())
