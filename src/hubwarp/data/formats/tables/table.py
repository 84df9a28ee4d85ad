"""This module defines what every kind of table offers: columns by name, and batches of cells."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from hubwarp.config.tables import FEATURE_KINDS, Dialect, FeatureColumns
from hubwarp.data.formats.tables.names import is_index, key
from hubwarp.data.formats.tables.wording import abridged, escaped
from hubwarp.errors import HubwarpError, suggest

_NAMES_SHOWN = 8


class RowBatch(NamedTuple):
    """A batch holds consecutive rows of a table, by column."""

    first: int
    """This many rows come before the batch."""
    columns: list[pa.Array]
    """Text cells come without the spaces around them."""


class Table(ABC):
    """A table is a file of rows and columns, of any format, that is read in batches."""

    path: Path
    names: list[str]
    """These are the columns' names if `named`, and otherwise their numbers from 1."""
    named: bool
    head: Sequence[list[str]]
    """These are the first rows, as text."""
    index: int | None = None
    """This is the column that the file itself calls its index, if the index has a name."""
    dated: Collection[int] = ()
    """The file itself types these columns as dates. Their cells come in ISO 8601."""
    categorical: Collection[int] = ()
    """The file itself types these columns as categories without an order."""
    delimiter: str | None = None
    title: str = ""
    """This text stands above the table, and is skipped."""
    dialect: Dialect
    node_ids: pa.Array | None = None
    """A graph's file lists these nodes beside its edges."""
    directed: bool | None = None
    """A graph's file may say whether its edges are directed."""

    def take_after(self, other: "Table") -> None:
        """Gives a table that wraps another that table's columns and other traits."""
        for trait in Table.__annotations__:
            setattr(self, trait, getattr(other, trait))

    def has_rows_of(self, other: "Table") -> bool:
        """Tells whether both tables are the same rows of one file."""
        keys = [(each.path, each.dialect.table, each.dialect.where) for each in (self, other)]
        return keys[0] == keys[1]

    @abstractmethod
    def batches(self, columns: Sequence[int]) -> Iterator[RowBatch]:
        """Yields all rows of the `columns`, in order. No batch is empty."""

    def place(self, row: int) -> str:
        return f"row {row + 1}"

    def fault(self, row: int, cause: str, fix: str = "", **fields: Any) -> HubwarpError:
        """Returns an error that names a row's place, with any control characters escaped."""
        return HubwarpError(f"{self.path}, {self.place(row)}: {escaped(cause)}", fix, **fields)

    def find(self, wanted: str | int) -> int | None:
        """Finds a column by its exact name, then in any letter case, and then by its number."""
        name = str(wanted)
        found = [at for at, each in enumerate(self.names) if each == name]
        if self.named and not found:
            found = [at for at, each in enumerate(self.names) if key(each) == key(name) != ""]
        if len(found) > 1:
            raise HubwarpError(f"{self.path} has two columns named '{name}'; give its number")
        if not found and isinstance(wanted, int) and wanted <= len(self.names):
            return wanted - 1
        return found[0] if found else None

    def require(self, wanted: str | int, setting: str) -> int:
        found = self.find(wanted)
        if found is not None:
            return found
        if not self.named:
            hint = f"it has no header, so give a number from 1 to {len(self.names)}"
        elif len(self.names) > _NAMES_SHOWN and "choose" in suggest(wanted, self.names):
            hint = f"choose from {self.listed(range(len(self.names)))}"
        else:
            hint = suggest(wanted, self.names)
        raise HubwarpError(f"{self.path} has no column '{wanted}' ({hint})", f"correct `{setting}`")

    def plain_columns(self, spec: FeatureColumns, section: str) -> list[int]:
        """Returns the columns that the config lists under `columns` of a `section`."""
        return [self.require(each, f"{section}.columns") for each in spec.columns or ()]

    def columns_of_a_kind(self, spec: FeatureColumns, section: str) -> dict[int, str]:
        """Returns the kind of each column that the config lists under a key such as `dates`."""
        return {
            self.require(each, f"{section}.{kind}"): kind
            for kind in FEATURE_KINDS
            for each in getattr(spec, kind)
        }

    def name_for(self, at: int) -> str | int:
        """Returns the column's name, or its number from 1, as a config would give it."""
        return self.names[at] if self.named and self.names.count(self.names[at]) == 1 else at + 1

    def usual(self, names: Sequence[str], among: Sequence[int]) -> int | None:
        """Returns the column in `among` that has the earliest of the `names`, if any."""
        keys = {key(self.names[at]) for at in among}
        name = next((name for name in names if name in keys), None)
        found = [at for at in among if key(self.names[at]) == name]
        if len(found) > 1:
            raise HubwarpError(f"{self.path} has two columns named '{name}'; rename one")
        return found[0] if found else None

    def others(self, *taken: int | None) -> list[int]:
        """Returns the columns that are neither taken nor an index."""
        left = set(range(len(self.names))).difference(taken)
        return sorted(at for at in left if not is_index(self.names[at]))

    def listed(self, columns: Sequence[int]) -> str:
        return abridged([f"'{self.names[at]}'" for at in columns], _NAMES_SHOWN)


def numbered(width: int) -> list[str]:
    return [str(number) for number in range(1, width + 1)]
