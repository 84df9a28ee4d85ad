"""A `TableDraft` holds one table's keys while `hubwarp init` works them out, with the reasons."""

import copy
import re
import shlex
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from hubwarp.config.database import DatabaseTable
from hubwarp.config.tables import FEATURE_KINDS
from hubwarp.data.formats.database.locating import LocatedTable
from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.header import Clues
from hubwarp.data.formats.tables.ids import TEXT, as_text, joined
from hubwarp.data.formats.tables.nodes import Nodes
from hubwarp.data.formats.tables.numbers import are_gaps
from hubwarp.data.formats.tables.opening import open_table
from hubwarp.data.formats.tables.table import Table
from hubwarp.init.dates import clear_date_format
from hubwarp.init.questions import Answer

_SAMPLED = 1000


class TableDraft:
    """This holds a table's keys. No suggestion replaces the `given` ones, which are the user's."""

    def __init__(self, name: str, located: LocatedTable, given: Mapping[str, Any]) -> None:
        self.name = name
        self.key = f"tables.{name}"
        self.given = given
        self.keys = copy.deepcopy(dict(given))
        self.references: dict[str, str] = self.keys.pop("references", {})
        """The table that each foreign key refers to."""
        self.proposed: set[str] = set()
        """The references that neither the database declares nor the user gives."""
        self.features: dict[int, str] = {}
        """The kind of each column of features."""
        self.left_out: dict[int, str] = {}
        """The reason why each other column without a role is not used."""
        paths, spec = located
        self.table = open_table(paths, spec, Clues())
        if date_format := clear_date_format(self.table):
            self.keys["date_format"] = date_format
            spec = spec.model_copy(update={"date_format": date_format})
            self.table = open_table(paths, spec, Clues())
        self.rows, self.sampled = _sampled(self.table)
        """`sampled` is the table with rows from all over as its head, as the first may mislead."""
        self.whole = cache(self._whole)
        self.distinct = cache(self._distinct)

    @property
    def id_at(self) -> int | None:
        return (
            self.table.require(self.keys["id"], f"{self.key}.id") if self.keys.get("id") else None
        )

    @property
    def time_columns(self) -> list[int]:
        spec = DatabaseTable.parse({"time": self.keys.get("time"), "references": self.references})
        return [self.table.require(each, f"{self.key}.time") for each in spec.time_columns]

    @property
    def stems(self) -> set[str]:
        """The words by which a column may name the table, such as `category` for `categories`."""
        name = names.key(re.sub(r"(?i)^(.*\.)?((tbl|dim|fact)_)?", "", self.name))
        forms = (("s$", ""), ("es$", ""), ("ies$", "y"), ("^people$", "person"))
        return {name, *(re.sub(plural, singular, name) for plural, singular in forms)} - {""}

    def reference_columns(self) -> list[int]:
        return [self.table.require(each, f"{self.key}.references") for each in self.references]

    def cells(self, at: int) -> pa.Array:
        """Returns a column's sampled cells."""
        return pa.array([row[at] for row in self.sampled.head], TEXT)

    def filled(self, at: int) -> pa.Array:
        cells = self.cells(at)
        return cells.filter(~are_gaps(cells))

    def answer(self, key: str, value: object, meaning: str) -> Answer:
        """Returns the answer to a question that sets one of the table's keys."""
        dotted = f"{self.key}.{key}"
        return Answer(meaning, shlex.join(["--set", f"{dotted}={value}"]), {dotted: value})

    def leave_out(self, at: int, why: str) -> None:
        self.features.pop(at, None)
        self.left_out[at] = why

    def unlink(self, at: int, why: str) -> None:
        """Leaves a column out of the references too, unless the rows take their time from it."""
        self.leave_out(at, why)
        spec = DatabaseTable.parse({"time": self.given.get("time"), "references": self.references})
        for column, own in zip(list(self.references), self.reference_columns(), strict=True):
            if own == at and spec.can_lose(column):
                del self.references[column]

    def section(self) -> dict[str, Any]:
        """Returns the table's keys, as a config has them."""
        by_kind: dict[str, list[str | int]] = {"columns": []}
        for at, kind in sorted(self.features.items()):
            listed = by_kind.setdefault(kind if kind in FEATURE_KINDS else "columns", [])
            listed.append(self.table.name_for(at))
        keys = {key: value for key, value in self.keys.items() if key not in FEATURE_KINDS}
        keys.pop("columns", None)
        return keys | ({"references": self.references} if self.references else {}) | by_kind

    def _whole(self, at: int) -> pa.Array:
        """Returns all cells of a column, as whole numbers if the file says so, or else as text."""
        return joined(
            [
                cells.cast(pa.int64())
                if pa.types.is_signed_integer(cells.type) and not cells.null_count
                else as_text(cells)
                for _, (cells,) in self.table.batches([at])
            ]
        )

    def _distinct(self, at: int) -> Nodes:
        return Nodes(self.whole(at), self.name)


def _sampled(table: Table) -> tuple[int, Table]:
    """Counts the rows, and returns a copy of the table whose head is a seeded sample of them."""
    rng = np.random.default_rng(0)
    rows = 0
    drawn: list[tuple[float, int, list[str]]] = []
    for first, columns in table.batches(range(len(table.names))):
        lots = rng.random(len(columns[0]))
        rows += len(lots)
        chosen = np.argsort(lots)[:_SAMPLED]
        if len(drawn) == _SAMPLED:
            chosen = chosen[lots[chosen] < drawn[-1][0]]
        cells = zip(*(as_text(each.take(chosen)).to_pylist() for each in columns), strict=True)
        drawn += zip(lots[chosen], first + chosen, map(list, cells), strict=True)
        drawn = sorted(drawn)[:_SAMPLED]
    sampled = copy.copy(table)
    sampled.head = [row for _, _, row in sorted(drawn, key=lambda each: each[1])]
    return rows, sampled
