"""A data set's keys while `hubwarp init` works them out, with the reasons that it will write."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from hubwarp.data.columns.feature_files import SPARSE_DENSITY


class Draft:
    """Keys are dotted, as in `edges.source`. What the user gave is never changed."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self.values, self.given = dict(given), set(given)
        self.notes: dict[str, list[str]] = defaultdict(list)
        """By key. One of a key that has no value becomes a line of comment."""
        self.task: str | None = None
        """The user's, or else that which the labels suggest, if they are numbers."""
        self.usable: dict[str, list[str | int]] = {}
        """The columns that each table of features gives."""
        self.weighted = False
        """Whether the files give the edges weights."""
        self.doubtful: set[str] = set()
        """The keys whose columns may be given up if they turn out not to import."""

    def suggest(self, key: str, value: object, note: str = "") -> None:
        if key not in self.given:
            self.values[key] = value
            self.notes[key] = [note] if note else []

    def table(self, role: str) -> dict[str, Any]:
        """The keys of one table."""
        keys = ((key.partition("."), value) for key, value in self.values.items())
        return {name: value for (table, _, name), value in keys if table == role and name}

    def move(self, role: str, other: str | None) -> None:
        """Gives a table's keys to another role, or to none."""
        for name, value in self.table(role).items():
            del self.values[key := f"{role}.{name}"]
            if other:
                self.values[f"{other}.{name}"] = value
                self.given |= {f"{other}.{name}"} if key in self.given else set()

    def source(self) -> dict[str, Any]:
        """As a config has it."""
        roles = dict.fromkeys(key.partition(".")[0] for key in self.values)
        return {role: self.table(role) or self.values[role] for role in roles}

    def suggest_normalize(self, samples: list[np.ndarray | None]) -> None:
        """Standardizing suits measures, but not sparse columns, whose rare values it magnifies."""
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
