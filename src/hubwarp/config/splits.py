"""This module defines the keys of a data set's `split`."""

import re
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, WithJsonSchema, model_validator

from hubwarp.config.database import SplitLists
from hubwarp.config.section import Section, Seed, Share, fault
from hubwarp.config.tables import Column, ColumnOrNone, Dialect, Paths

_OTHER_KEYS = ("per", "repeats", "valid_from", "test_from", "lists")
"""The keys of a split that neither draw it nor read it from one table."""


def _moment(given: object) -> object:
    """Turns a date from YAML back into text, which import reads as it reads a table's."""
    if isinstance(given, bool) or not isinstance(given, date | str | int | float):
        raise ValueError(f"expected a date or a number, got {given!r}")
    return given.isoformat() if isinstance(given, date) else given


def _is_date(given: object) -> bool:
    """Tells whether a value is meant as a date. Import then refuses one that is not in ISO 8601."""
    return bool(re.match(r"\d{4}-\d|\d+[-/. ](\d+|[A-Za-z]{3,})[-/. ]\d", str(given)))


_Moment = Annotated[str | float, BeforeValidator(_moment)]
_ShareOrMoment = Annotated[Share, WithJsonSchema({"type": ["number", "string"]})]


class Split(Section):
    """Stratified shares of the labelled nodes; or shares of the links, by default 85/5/10."""

    train: Share = 0.6
    valid: Share = 0.2
    test: Share = 0.2
    seed: Seed = 0
    """The split's seed, which is apart from the runs' seeds, so that all runs see one split."""

    @property
    def is_read(self) -> bool:
        """Whether files name each example's split, so that the shares do not apply."""
        return False

    @model_validator(mode="after")
    def _check_shares(self) -> Self:
        shares = {"train": self.train, "valid": self.valid, "test": self.test}
        for name, share in shares.items():
            if share == 0:
                raise fault(name, "must be above 0")
        if sum(shares.values()) > 1 + 1e-9:
            unset = "" if shares.keys() <= self.model_fields_set else ", or give all three"
            raise ValueError(f"the shares {shares} add up to more than 1; lower one{unset}")
        return self


class PresetSplit(Split):
    """A preset's shares of the nodes, which do not apply to links."""


class TableSplit(Split, Dialect):
    """Shares, stratified or by time; or a table that names each node's split."""

    valid: _ShareOrMoment = 0.2
    """A share; or the date at which validation begins, which stands for `valid_from`."""
    test: _ShareOrMoment = 0.2
    """A share; or the date at which the test begins, which stands for `test_from`."""
    by: Literal["time", "random"] | None = None
    """`time` trains on the earliest examples. It is the default where they have times, unless a
    `seed` asks for a draw. Other nodes go by their dates in `column`, or their first edges."""
    valid_from: _Moment | None = None
    """The first time of validation, in place of shares: a date, or a number if the times are."""
    test_from: _Moment | None = None
    """The first time of the test. Without `valid_from`, the latest fifth before it validates."""
    per: Literal["source"] | None = None
    """Hold out the shares of each source's own examples, its latest."""
    repeats: bool = False
    """Make every link an example, and not only the first between its two nodes."""
    path: Paths | None = None
    """The table that holds the split. With `by: time`, the default is the labels' table."""
    id: ColumnOrNone | None = None
    column: Column | None = None
    """The column with train, valid, test or nothing; or with `by: time`, dates or numbers."""

    @property
    def by_time(self) -> bool:
        return self.by == "time"

    @property
    def names_a_table(self) -> bool:
        return bool(self.path)

    @property
    def is_read(self) -> bool:
        return self.names_a_table and not self.by_time

    @model_validator(mode="before")
    @classmethod
    def _take_times_apart(cls, given: Any) -> Any:
        """Moves times from `valid` and `test` to their own keys, and implies `by: time`."""
        if not isinstance(given, dict):
            return given
        begins = {key: given[key] for key in ("valid", "test") if key in given}
        numbers = [each for each in begins.values() if isinstance(each, int | float)]
        are_no_shares = any(not 0 <= each <= 1 for each in numbers) and "train" not in given
        if any(map(_is_date, begins.values())) or (are_no_shares and given.get("by") == "time"):
            given = {key: value for key, value in given.items() if key not in begins}
            given |= {f"{key}_from": value for key, value in begins.items()}
        if any(given.get(key) is not None for key in ("per", "valid_from", "test_from")):
            return {"by": "time"} | given
        return given

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        at_times = self.test_from is not None
        if self.valid_from is not None and not at_times:
            raise ValueError("give the time at which `test` begins too")
        if (at_times or self.per) and not self.by_time:
            raise fault("by", "must be time, with `per` or with times at which the splits begin")
        for key in ("per", "train", "valid", "test") if at_times else ():
            if key in self.model_fields_set:
                raise fault(key, "is for shares, and this split begins at given times; remove it")
        return self

    @model_validator(mode="after")
    def _check_one_kind(self) -> Self:
        for key in (key for key in self.changed() if key not in _OTHER_KEYS):
            is_for_drawing = key in Split.model_fields
            is_for_reading = not is_for_drawing and key != "by"
            if self.by == "random" and is_for_reading:
                raise fault(key, "is for reading a split, and a random one is drawn; remove it")
            if self.by_time and key == "seed":
                raise fault(key, "is for drawing a split, and one by time is not; remove it")
            if self.by_time and is_for_reading and self.column is None:
                raise fault("column", f"is required with `by` and `{key}`")
            if not self.by and is_for_drawing and self.names_a_table:
                raise fault(key, "is for drawing a split, while `path` reads one; remove either")
            if not self.by and is_for_reading and not self.names_a_table:
                raise fault("path", f"is required with `{key}`")
        return self


class DatabaseSplit(TableSplit):
    """The split of a database's labels."""

    lists: SplitLists | None = None
    """In place of all other keys: a file of ids for each split."""

    @property
    def names_a_table(self) -> bool:
        """A `column` without a `path` is one of the labels' table."""
        return bool(self.path or self.column)

    @property
    def is_read(self) -> bool:
        return bool(self.lists) or super().is_read

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        if self.lists and (others := self.changed().keys() - {"lists"}):
            raise fault(min(others), "is not needed, as `lists` give the split; remove either")
        return self
