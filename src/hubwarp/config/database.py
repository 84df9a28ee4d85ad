"""This module defines the tables, the labels and the forecast of `format: database`."""

import re
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from hubwarp.config.section import Section, fault
from hubwarp.config.tables import (
    Cell,
    CellList,
    Column,
    ColumnOrNone,
    Dialect,
    FeatureColumns,
    LabelFile,
    Paths,
    TableFile,
)
from hubwarp.errors import suggest

MAX_TABLES = 127
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400}
_DURATION = re.compile(rf"([+-]?\d+(?:\.\d+)?) ?({'|'.join(_SECONDS)})")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|--.*""")
_QUANTITY = re.compile(r"\b(sum|count|count_if|avg|mean|median|stddev\w*|variance)\b")
_CONDITION = re.compile(r"[<>=]|::|\|\||\b(and|or|not|in|is|between|case|as)\b")
_WRAPPERS = ("and", "or", "not", "in", "when", "cast", "coalesce", "round", "abs", "ln", "sqrt")
"""What stands in brackets after these words is still part of an expression's outline."""


def _duration(given: object) -> object:
    is_number = isinstance(given, int | float) and not isinstance(given, bool)
    if not (is_number or (isinstance(given, str) and _DURATION.fullmatch(given))):
        raise ValueError(
            f"{given!r} is no length of time; write one such as 90d, in {', '.join(_SECONDS)}, or "
            "a number if the times are numbers"
        )
    return given


def length_of(duration: str | float) -> float:
    """Returns a duration in seconds, or a number as it is."""
    match = _DURATION.fullmatch(str(duration))
    return float(match[1]) * _SECONDS[match[2]] if match else float(duration)


def multiple_of(duration: str | float, factor: int) -> str | float:
    """Returns a longer duration in the same unit."""
    match = _DURATION.fullmatch(str(duration))
    return f"{float(match[1]) * factor:.15g}{match[2]}" if match else duration * factor


def _positive(duration: str | float) -> str | float:
    if length_of(duration) <= 0:
        raise ValueError(f"must be longer than 0, got {duration}")
    return duration


Duration = Annotated[str | float, BeforeValidator(_duration)]
_Period = Annotated[Duration, AfterValidator(_positive)]


class BorrowedTime(Section):
    """The time of the row that a key refers to."""

    from_: Cell = Field(alias="from")
    """One of the table's `references`."""
    offset: Duration | None = None
    """What is added to that time, such as -1d for the day before."""


def _form_of_time(given: object) -> str:
    if isinstance(given, Mapping | BorrowedTime):
        return "[from]"
    return "[none]" if given is False else "[list]" if isinstance(given, list) else "[column]"


_RowTime = Annotated[
    Annotated[Column, Tag("[column]")]
    | Annotated[list[Column], Field(min_length=2, max_length=2), Tag("[list]")]
    | Annotated[BorrowedTime, Tag("[from]")]
    | Annotated[Literal[False], Tag("[none]")],
    Discriminator(_form_of_time),
]


class DatabaseTable(FeatureColumns, Dialect):
    """One table. Its rows are nodes; or edges, if it has two references and no features."""

    path: Paths | None = None
    """The table's own files. By default it is the database's table, or file, of the same name."""
    id: ColumnOrNone | None = None
    """The primary key, or false for none. By default it is the column `id`, if there is one."""
    time: _RowTime | None = None
    """When a row came to be: a column; a column of dates and one of the times of day; `from` a
    reference; or false for always. By default it is the latest time of the rows it refers to."""
    references: dict[Cell, Cell] = Field(default={})
    """For each column that is a foreign key, the table that it refers to."""
    missing: Literal["mean", "zero"] | None = "mean"
    """What takes the place of a missing number. A further column then marks the gaps."""
    keys_only: bool = False
    """Whether the table is stored nowhere, and has a row for each key that refers to it."""

    @property
    def time_columns(self) -> list[str | int]:
        if isinstance(self.time, list):
            return self.time
        return [] if isinstance(self.time, BorrowedTime) or not self.time else [self.time]

    def can_lose(self, reference: str) -> bool:
        """Tells whether a reference can be left out, which one that gives the time cannot."""
        return not (isinstance(self.time, BorrowedTime) and self.time.from_ == reference)

    def asked_names(self) -> list[str]:
        return [*super().asked_names(), *self.references]

    @model_validator(mode="after")
    def _check_keys_only(self) -> Self:
        if self.keys_only and (others := self.changed().keys() - {"keys_only"}):
            raise fault(min(others), "is for a table that is stored, and this has `keys_only`")
        return self

    @model_validator(mode="after")
    def _check_borrowed_time(self) -> Self:
        if isinstance(self.time, BorrowedTime) and self.time.from_ not in self.references:
            hint = suggest(self.time.from_, self.references) if self.references else "add it there"
            raise fault("time.from", f"'{self.time.from_}' is not among `references`; {hint}")
        return self


class Forecast(Section):
    """Labels that sum up each entity's events in the time to come."""

    events: Cell
    """The table whose rows are summed up."""
    value: Cell = Field(min_length=1)
    """An SQL aggregate of its columns, such as `sum(total)` or `count(*) = 0`."""
    horizon: _Period
    """How far ahead a label looks, such as 90d."""
    every: _Period | None = None
    """The time from one example of an entity to the next; by default the horizon."""
    active: _Period | None = None
    """An entity is asked about only if it has had an event within this length of time."""
    by: CellList = Field(default=[])
    """The references that lead from an event to its entity, if there are several ways."""

    @property
    def is_plainly_a_number(self) -> bool:
        """Whether the SQL alone shows a quantity, as `sum(total)` does and `max(flag)` does not."""
        outline = _QUOTED.sub("_", self.value.lower())
        # A call loses its arguments, and other brackets only themselves.
        while innermost := re.search(r"(\w*)\s*\(([^()]*)\)", outline):
            name, inside = innermost.groups()
            kept = f" {name} " if name and name not in _WRAPPERS else f" {name} {inside} "
            outline = outline[: innermost.start()] + kept + outline[innermost.end() :]
        return bool(_QUANTITY.search(outline)) and not _CONDITION.search(outline)


class DatabaseLabels(LabelFile):
    """The labels of one table's rows: a column of that table, a table of labels, or a forecast."""

    table: Cell
    """The table whose rows are labelled and predicted."""
    path: Paths | None = None  # type: ignore[assignment]
    """The table of labels, unless the labels are a column of `table` or a `forecast`."""
    from_: Cell | None = Field(default=None, alias="from")
    """The table of the database, or the sheet or table of `path`, that holds the labels."""
    forecast: Forecast | None = None

    @property
    def are_a_column(self) -> bool:
        return not (self.path or self.from_ or self.forecast)

    @field_validator("side")
    @classmethod
    def _refuse_side(cls, given: Any) -> Any:
        if given:
            raise ValueError("is for a bipartite graph, and `table` says it here; remove it")
        return given

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        others = self.changed().keys() - {"table", "forecast", "positive", "transform"}
        if self.forecast and others:
            raise fault(min(others), "is for labels that are read, and a forecast makes them")
        if self.are_a_column and not self.column:
            raise ValueError("needs a `column` of the table, a `path` to labels, or a `forecast`")
        if self.are_a_column and (other := others - {"column", "separator", "missing", "time"}):
            raise fault(min(other), "is for a table of labels; set it among the `tables`")
        return self


class SplitLists(Section):
    """A file for each split, which lists the ids of its rows."""

    train: TableFile
    valid: TableFile | None = None
    test: TableFile


def check_references(tables: Mapping[str, DatabaseTable]) -> None:
    """Refuses a reference to an unknown table, and times that have no origin."""
    if len(tables) > MAX_TABLES:
        raise fault("tables", f"{len(tables)} are too many; the limit is {MAX_TABLES}")
    referred = {target for table in tables.values() for target in table.references.values()}
    for name, table in tables.items():
        if not name or re.search(r"[/\0]", name):
            raise fault(f"tables.{name}", "cannot name a file; call it otherwise, and set `table`")
        if table.keys_only and name not in referred:
            raise fault(f"tables.{name}.keys_only", "needs a table that refers to this one")
        for column, target in table.references.items():
            if target not in tables:
                cause = f"there is no table '{target}'; {suggest(target, tables)}"
                raise fault(f"tables.{name}.references.{column}", cause)
    try:
        timed = time_references(tables)
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise fault(
            f"tables.{cycle[0]}.time",
            f"the times go round in a cycle ({' from '.join(cycle)}); give one of these tables a "
            "column of times",
        ) from None
    for name, table in tables.items():
        if isinstance(table.time, BorrowedTime) and name not in timed:
            target = table.references[table.time.from_]
            raise fault(f"tables.{name}.time.from", f"{target} has no times; set its `time`")


def time_references(tables: Mapping[str, DatabaseTable]) -> dict[str, list[str]]:
    """Returns the tables whose rows have times, each with the references that give them.

    A table with a column of times has no such references. A table comes after those that it needs.
    """

    def candidates(name: str) -> dict[str, str]:
        table = tables[name]
        if isinstance(table.time, BorrowedTime):
            return {table.time.from_: table.references[table.time.from_]}
        return table.references if table.time is None else {}

    def leads_to(start: str, goal: str) -> bool:
        reached = {start}
        while more := {t for name in reached for t in candidates(name).values()} - reached:
            reached |= more
        return goal in reached

    # Only a `from` can close a cycle, since the default passes over a reference that would.
    needs = {
        name: {
            column: target
            for column, target in candidates(name).items()
            if table.time is not None or not leads_to(target, name)
        }
        for name, table in tables.items()
    }
    timed: dict[str, list[str]] = {}
    for name in TopologicalSorter({k: v.values() for k, v in needs.items()}).static_order():
        columns = [column for column, target in needs[name].items() if target in timed]
        if columns or tables[name].time_columns:
            timed[name] = columns
    return timed


def way_to_entity(tables: Mapping[str, DatabaseTable], labels: DatabaseLabels) -> list[str]:
    """Returns the references that lead from a forecast's events to their entities."""
    forecast = labels.forecast
    assert forecast is not None
    key = "labels.forecast.by"
    ways: list[tuple[list[str], str]] = [([], forecast.events)]
    seen = set()
    while ways:
        depth = len(ways[0][0])
        wanted = forecast.by[depth : depth + 1]
        if not wanted:
            seen |= {name for _, name in ways}
        ways = [
            ([*way, column], target)
            for way, name in ways
            for column, target in tables[name].references.items()
            if (column in wanted if wanted else target not in seen - {labels.table})
        ][:MAX_TABLES]
        found = [way for way, name in ways if name == labels.table and len(way) >= len(forecast.by)]
        if len(found) == 1:
            return found[0]
        if found:
            listed = " or ".join(f"[{', '.join(way)}]" for way in found)
            raise fault(key, f"is needed, as {forecast.events} leads to {labels.table} by {listed}")
    raise fault(
        key if forecast.by else "labels.forecast.events",
        f"no references lead from {forecast.events} to {labels.table}"
        + (f" by {', '.join(forecast.by)}" if forecast.by else "")
        + f"; add one to tables.{forecast.events}.references",
    )
