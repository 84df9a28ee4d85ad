"""This module holds a data set's keys while `hubwarp init` works them out, with the reasons."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from hubwarp.config.dataset import Dataset
from hubwarp.config.sources import FILE_KEYS, TablesSource
from hubwarp.data.columns.feature_files import SPARSE_DENSITY
from hubwarp.data.formats.tables.table import Table
from hubwarp.init.columns import USABLE


class Draft:
    """A draft holds dotted keys, such as `edges.source`. No suggestion replaces a user's value."""

    def __init__(self, given: Mapping[str, Any], task: str | None = None) -> None:
        self.values = {key: value for key, value in given.items() if value is not None}
        self.given = set(given)
        """These are the user's keys. One that was given as None stays without a value."""
        self.notes: dict[str, list[str]] = defaultdict(list)
        """These are the comments on each key. A key without a value gets a comment line."""
        self.task = task
        """This is the user's task, or else the task that the files suggest."""
        self.usable: dict[str, list[str | int]] = {}
        """These are the usable columns of each table of features, by the table's key."""
        self.weighted = False
        """This is true if the files give the edges weights."""
        self.doubtful: set[str] = set()
        """The columns of these keys may be given up if they turn out not to import."""
        self.split_columns: dict[str, list[int]] = {}
        """These are the columns that hold a table's own split, by the table's key."""
        self.own_split: str | None = None
        """This is the key of the table whose own split is used."""
        self.warnings: list[str] = []
        self.left_out: dict[tuple[str, str], str] = {}
        """This says why a column is not used, by its table's key and its name."""

    def suggest(self, key: str, value: object, note: str = "") -> None:
        if key not in self.given:
            self.values[key] = value
            self.notes[key] = [note] if note else []

    def warn(self, key: str, note: str) -> None:
        """Adds a note of something that is left out, which the terminal shows too."""
        self.notes[key].append(note)
        self.warnings.append(f"{key}: {note}")

    def leave_out_unusable(self, role: str, table: Table, contents: Mapping[int, str]) -> None:
        """Notes why some columns are not used. `contents` has each one's `content_of`."""
        for why in dict.fromkeys(each for each in contents.values() if each not in USABLE):
            columns = [at for at in contents if contents[at] == why]
            self.left_out |= {(role, table.names[at]): why for at in columns}
            self.notes[role].append(f"left out, as {why}: {table.listed(columns)}")

    def give_up(self, key: str, column: str, cause: str) -> None:
        """Warns that a column is left out, which was meant to be used."""
        self.left_out[key.partition(".")[0], column] = cause
        self.warn(key, f"left out: {cause}")

    def read_from(self, role: str, other: str) -> None:
        """Makes a role's table the file of the `other` role."""
        for name, value in self.table(other).items():
            if name in FILE_KEYS:
                self.values.setdefault(f"{role}.{name}", value)

    def table(self, role: str) -> dict[str, Any]:
        """Returns the keys of one table, nested and without the role as their prefix."""
        section = self.source()
        for name in role.split("."):
            section = section.get(name, {})
        return section

    def move(self, role: str, other: str | None) -> None:
        """Moves a table's keys to the `other` role, or deletes them if `other` is None."""
        for key in [key for key in self.values if key.startswith(f"{role}.")]:
            value = self.values.pop(key)
            if other:
                moved = other + key.removeprefix(role)
                self.values[moved] = value
                if key in self.given:
                    self.given.add(moved)

    def source(self) -> dict[str, Any]:
        """Returns the keys nested, as a config has them."""
        source: dict[str, Any] = {}
        for key, value in self.values.items():
            *sections, name = key.split(".")
            section = source
            for each in sections:
                if not isinstance(section.get(each), dict):
                    section[each] = {}
                section = section[each]
            section[name] = value
        return source

    def dataset(self) -> Dataset:
        dataset = Dataset.parse({"name": "mine", "source": self.source()})
        return dataset.for_task(self.task or "classification")

    def has_events(self) -> bool:
        """Tells whether the keys so far make a graph of events."""
        if self.values["format"] != "tables":
            return False
        TablesSource.parse(self.source())  # Its errors name the keys as the user gave them.
        return self.dataset().has_events

    def suggest_normalize(self, samples: list[np.ndarray | None]) -> None:
        """Suggests standardizing, unless all samples are binary or sparse.

        Standardizing suits measures, but magnifies the rare values of a sparse column.
        """
        if samples and all(
            each is not None
            and (np.isin(each, (0, 1)).all() or np.mean(each != 0) <= SPARSE_DENSITY)
            for each in samples
        ):
            self.suggest("normalize", "none", "or rows, or standard")
        else:
            self.suggest(
                "normalize", "standard", "each column, by the training nodes; or none, or rows"
            )
