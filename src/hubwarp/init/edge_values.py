"""This module suggests an edge list's label, features and outcomes."""

import re
from collections.abc import Sequence

from hubwarp.config.tables import FEATURE_KINDS, EdgeFile
from hubwarp.data.columns.encoders import CATEGORY_KINDS
from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.edge_values import ValueColumns
from hubwarp.data.formats.tables.expression import Expression
from hubwarp.data.formats.tables.table import Table
from hubwarp.errors import HubwarpError
from hubwarp.init.columns import (
    CODES,
    USABLE,
    content_of,
    has_more_values,
    holds_measures,
    holds_signs,
    holds_times,
    is_same_file,
)
from hubwarp.init.draft import Draft

_FEATURES = "edges.features"
_OUTCOMES = "edges.outcomes"
_MOST_CATEGORIES = 64
"""Each category costs every event a number, so a column with more is left out unless listed."""
_MOST_ROWS_WITH_TEXT = 1_000_000
"""Text costs every event a kibibyte, so in a longer table it is left out unless listed."""
_OPINION = re.compile("rating|sign|trust|vote|score|sentiment|polarity|weight")
_ROLES = ("source", "target", "weight", "time")


class EdgeValueSurvey:
    """This decides what becomes of the columns of an edge list beside its ends and its time."""

    def __init__(self, draft: Draft, table: Table) -> None:
        self._draft = draft
        self.table = table

    def survey_label(self) -> list[int]:
        """Settles any label and the task, and returns the columns that are known to hold values."""
        draft = self._draft
        table = self.table
        text = draft.values.get("edges.label.column")
        # A single word that is no column is a slip, which gets the nearest name as a hint.
        if isinstance(text, str) and table.find(text) is None and not re.fullmatch(r"\w+", text):
            draft.values["edges.label.expression"] = draft.values.pop("edges.label.column")
        values = self._listed()
        label = values.label
        if label and draft.task == "links":
            raise HubwarpError(
                "a run predicts either which edges will exist, or a value of each edge",
                "give only one of --task links and --edge-label",
            )
        if label and draft.task is None:
            labels, at = table, values.label_inputs
            if label.expression:
                labels, at = Expression(table, label.expression, "edges.label.expression"), [0]
            is_number = label.transform or holds_measures(labels, at, grades=True)
            draft.task = "regression" if is_number else "classification"
        if label and label.expression:
            for name in (table.names[each] for each in values.label_inputs):
                draft.left_out["edges", name] = f"the label is {label.expression}"
        # An expression may read an end or the time, which keep their roles.
        roles = {table.usual(known, table.others()) for known in names.ENDS.values()}
        roles.update(at for at in values.label_inputs if holds_times(table, at))
        return sorted(values.places() - (roles if label and label.expression else set()))

    def survey_columns(self, labels: Table | None, label_at: Sequence[int]) -> None:
        """Makes features or outcomes of the other columns, if the graph is one of events.

        `labels` is the table of the nodes' labels, which has them in the columns `label_at`.
        """
        draft = self._draft
        table = self.table
        values = self._listed()
        roles = {
            role: table.require(name, f"edges.{role}")
            for role in _ROLES
            if (name := draft.values.get(f"edges.{role}"))
        }
        free = table.others(*roles.values(), *values.places())
        free = [at for at in free if at not in draft.split_columns["edges"]]
        if labels and is_same_file(labels, table):
            free = []  # Any column of such a table may describe a node, and repeat its label.
        elif labels and labels.named:
            of_labels = {names.key(labels.names[at]) for at in label_at}
            free = [at for at in free if names.key(table.names[at]) not in of_labels]
        signed = self._signed(roles.get("weight"), free)
        if signed is None and not draft.has_events():
            return
        draft.notes.pop("edges", None)
        chosen = {_FEATURES: values.features, _OUTCOMES: values.outcomes}
        for kinds in chosen.values():
            # The user has listed these columns without saying their kind.
            for at in (at for at, kind in kinds.items() if kind == "number"):
                content = content_of(table, at)
                kinds[at] = "categorical" if content == CODES else content
        # The files cannot tell what was known before a label, and columns that look harmless one
        # by one may give it away together, as the two scores of a match do.
        key = _OUTCOMES if values.label else _FEATURES
        if f"{key}.columns" not in draft.given:
            chosen[key] |= self._usable(free)
        if signed is not None:
            chosen[key][signed] = "numbers"
        for key, kinds in chosen.items():
            self._write(key, kinds)
        if values.label:
            draft.notes[_FEATURES].append("known before the label, so an edge reads its own")
            draft.notes[_OUTCOMES].append("only later edges read these")

    def _listed(self) -> ValueColumns:
        return ValueColumns.of(self.table, EdgeFile.parse(self._draft.table("edges"), "edges"))

    def _signed(self, weight: int | None, free: Sequence[int]) -> int | None:
        """Finds a column of signed values, which a static graph cannot hold.

        It is the weight, or the only further column, or one with a name such as `rating`.
        """
        draft = self._draft
        table = self.table
        if weight is None:
            if "edges.weight" in draft.given:
                return None
            named = [at for at in free if _OPINION.search(names.key(table.names[at]))]
            candidates = free if len(free) == 1 else named
            return next((at for at in candidates if holds_signs(table, at)), None)
        if not holds_signs(table, weight):
            return None
        draft.values["edges.weight"] = False
        draft.weighted = False
        draft.warn("edges.weight", f"{table.listed([weight])} has signs, so it is read as a value")
        return weight

    def _usable(self, columns: Sequence[int]) -> dict[int, str]:
        """Returns the kind of each column that is of use, and notes the others."""
        contents = {at: self._content_of(at) for at in columns}
        self._draft.leave_out_unusable("edges", self.table, contents)
        return {at: content for at, content in contents.items() if content in USABLE}

    def _content_of(self, at: int) -> str:
        table = self.table
        if names.ends_in_id(table.names[at]):
            return "ids"
        if table.dialect.where and not has_more_values(table, at, 1):
            return "the same in all the rows that are read"
        if holds_times(table, at):
            return "further times, which may tell of the future"
        content = content_of(table, at)
        if content in CATEGORY_KINDS and has_more_values(table, at, _MOST_CATEGORIES, kind=content):
            return f"over {_MOST_CATEGORIES} categories"
        if content == "text":
            rows = sum(len(cells) for _, (cells,) in table.batches([at]))
            if rows > _MOST_ROWS_WITH_TEXT:
                return f"text of over {_MOST_ROWS_WITH_TEXT:,} edges"
        return content

    def _write(self, key: str, kinds: dict[int, str]) -> None:
        """Lists the columns under `key`. They include the user's, so they replace the user's."""
        draft = self._draft
        if not kinds:
            draft.move(key, None)
            return
        named = {self.table.name_for(at): kinds[at] for at in sorted(kinds)}
        draft.usable[key] = list(named)
        draft.values[f"{key}.columns"] = list(named)
        for kind in FEATURE_KINDS:
            draft.values.pop(f"{key}.{kind}", None)
            if of_kind := [name for name in named if named[name] == kind]:
                draft.values[f"{key}.{kind}"] = of_kind
