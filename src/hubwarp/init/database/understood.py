"""This module words the schema that `hubwarp init` has found, for the user to check."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from hubwarp.data.formats.database.joined import JoinedTables
from hubwarp.data.formats.database.references import DANGLING, EMPTY
from hubwarp.data.formats.tables.wording import abridged, escaped
from hubwarp.init.database.survey import DatabaseSurvey
from hubwarp.init.database.table_draft import TableDraft
from hubwarp.init.wording import KIND_WORDS, aligned, split_counts
from hubwarp.store.record import StoreRecord

_MOST_NAMES = 16
_WIDTH = 86


def understood(
    survey: DatabaseSurvey,
    database: JoinedTables,
    found: StoreRecord | None,
    split_details: Sequence[str],
) -> str:
    """Returns each table's keys and columns, and the task and split that an import has `found`."""
    lines = []
    for table in survey.tables.values():
        facts = [
            (what, line)
            for what, text in _facts(table, database)
            for line in textwrap.wrap(escaped(text), _WIDTH, subsequent_indent="  ")
        ]
        lines.append(f"{table.name}: {_heading(table, survey, database)}")
        lines += [f"  {line}" for line in aligned(facts, "")] if facts else []
    lines += [f"{name}: left out; {why}" for name, why in survey.unused.items()]
    task = [*_task(survey, found), *(("split", line) for line in split_details)]
    return "\n".join(map(escaped, [*lines, *aligned(task, "")]))


def are_edges(table: TableDraft, survey: DatabaseSurvey) -> bool:
    """Tells whether a table only joins two others."""
    referred = {name for each in survey.tables.values() for name in each.references.values()}
    is_a_type = table.features or table.name in (*referred, survey.entity)
    return len(table.references) == 2 and not is_a_type


def reasons(table: TableDraft) -> Iterator[str]:
    """Yields the columns that are left out, with one reason for all that share it."""
    by_reason = defaultdict(list)
    for at, why in sorted(table.left_out.items()):
        if at not in table.features:
            by_reason[why].append(table.table.names[at])
    return (f"{abridged(names, _MOST_NAMES)}: {why}" for why, names in by_reason.items())


def _heading(table: TableDraft, survey: DatabaseSurvey, database: JoinedTables) -> str:
    time = table.keys.get("time")
    when = "no time"
    if isinstance(time, dict):
        when = f"time from {time['from']}"
    elif time:
        when = f"time {' and '.join(table.table.names[at] for at in table.time_columns)}"
    elif table.name in database.row_times:
        when = "time of the latest row that it refers to"
    key = f"key {table.keys['id']}" if table.id_at is not None else "no key"
    return f"{table.rows:,} rows, {'as edges' if are_edges(table, survey) else key}, {when}"


def _facts(table: TableDraft, database: JoinedTables) -> Iterator[tuple[str, str]]:
    for column, target in table.references.items():
        referred = database.referred(table.name, column)
        notes = ["proposed"] if column in table.proposed else []
        for code, word in ((EMPTY, "empty"), (DANGLING, "dangling")):
            if count := np.count_nonzero(referred == code):
                notes.append(f"{count:,} {word}")
        yield "refers", f"{column} -> {target}" + (f" ({', '.join(notes)})" if notes else "")
    by_kind = defaultdict(list)
    for at, kind in sorted(table.features.items()):
        by_kind[KIND_WORDS.get(kind, kind)].append(table.table.names[at])
    yield from ((kind, abridged(names, _MOST_NAMES)) for kind, names in by_kind.items())
    yield from (("left out", each) for each in reasons(table))


def _task(survey: DatabaseSurvey, found: StoreRecord | None) -> Iterator[tuple[str, str]]:
    labels = survey.labels
    if not labels:
        yield "task", "none yet; the config has an example of `labels`"
        return
    if forecast := labels.get("forecast"):
        what = f"{forecast['value']} over the next {forecast['horizon']} of {forecast['events']}"
    else:
        what = f"{labels['column']}" + (f", as of {labels['time']}" if "time" in labels else "")
    yield "task", f"{survey.task or 'classification'} of {survey.entity}: {what}"
    if forecast and (active := forecast.get("active")):
        yield "active", f"only the {survey.entity} with {forecast['events']} in the last {active}"
        if chosen := survey.active:
            silent = f"{chosen.silent:.0%} of the training examples had been silent for longer"
            yield "active", f"{silent}, and {chosen.returning:.1%} of those came back"
    how = "by time" if survey.dataset().by_time else "as the files give it, or else at random"
    yield "split", f"{how}: {split_counts(found)}" if found else how
