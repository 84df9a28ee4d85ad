"""This module asks about whatever changes the meaning of the files and is not in them."""

import json
import shlex
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from hubwarp.data.formats.tables import names
from hubwarp.data.formats.tables.ends import row_conditions
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.formats.tables.typed import ArrayTable
from hubwarp.errors import HubwarpError
from hubwarp.store.record import SIDES


class Answer(NamedTuple):
    """An answer has a meaning in words, and the flags and the keys that say the same."""

    meaning: str
    flags: str
    keys: Mapping[str, object]


class Question(HubwarpError):
    """A terminal prompts for one of the answers. Elsewhere this is an error that names flags."""

    def __init__(self, doubt: str, answers: Sequence[Answer]) -> None:
        choices = "".join(f"\n  {each.flags}  ({each.meaning})" for each in answers)
        super().__init__(f"{doubt}; say which with one of:{choices}")
        self.doubt = doubt
        self.answers = answers


def kinds_question(table: Table, columns: Mapping[str, int]) -> Question:
    ends = table.listed([columns[end] for end in SIDES])
    return Question(
        f"{table.path}: the columns {ends} may be two kinds of node, each with ids of its own, or "
        "one kind",
        [
            Answer("two kinds, as user 7 and item 7 are", "--bipartite", {"bipartite": True}),
            Answer(
                "one kind: an id is one node at both ends", "--no-bipartite", {"bipartite": False}
            ),
        ],
    )


def ids_question(table: Table, roles: Sequence[str], column: int, index: int | None) -> Question:
    """Asks whether the edges name a table's rows by a column, or by its index or row numbers."""
    other = "the row numbers" if index is None else "the index"
    choices = {
        f"the edges name {table.listed([column])}": table.name_for(column),
        f"the edges name {other}": False if index is None else table.name_for(index),
    }
    answers = []
    for meaning, value in choices.items():
        keys = {f"{role}.id": value for role in roles}
        words = (word for key in keys for word in ("--set", f"{key}={json.dumps(value)}"))
        answers.append(Answer(meaning, shlex.join(words), keys))
    return Question(f"{table.path}: the ids may be {table.listed([column])} or {other}", answers)


def label_time_question(table: Table, columns: Sequence[int]) -> Question:
    answers = [
        Answer(
            f"a label is predicted as of its {name!r}, from what was known by then",
            shlex.join(["--label-time", str(name)]),
            {"labels.time": name},
        )
        for name in map(table.name_for, columns)
    ]
    answers.append(
        Answer("from all rows, also later ones", "--label-time none", {"labels.time": None})
    )
    return Question(
        f"{table.path}: {table.listed(columns)} may say as of when each label is asked", answers
    )


def check_direction(table: Table, columns: Mapping[str, int]) -> None:
    """Asks which end is the source, unless the names tell. An array has PyG's order."""
    ends = [columns[end] for end in SIDES]
    if isinstance(table, ArrayTable) or names.source_among(*(table.names[at] for at in ends)) == 0:
        return
    answers = []
    for way in (ends, ends[::-1]):
        source, target = map(table.name_for, way)
        answers.append(
            Answer(
                "the first edge leads from {!r} to {!r}".format(*(table.head[0][at] for at in way)),
                shlex.join(["--source", str(source), "--target", str(target)]),
                {"edges.source": source, "edges.target": target},
            )
        )
    raise Question(
        f"{table.path}: either of the columns {table.listed(ends)} may be the source", answers
    )


def check_all_are_links(table: Table, spare: Collection[int]) -> None:
    """Asks which rows are edges, if one of the `spare` columns says yes or no in each."""
    marks = {at: conditions for at in spare if (conditions := row_conditions(table, at))}
    if not marks:
        return
    answers = [
        Answer(
            f"only the rows that say {word} in {table.listed([at])}",
            shlex.join(["--where", condition]),
            {"edges.where": condition},
        )
        for at, conditions in marks.items()
        for word, condition in zip(("yes", "no"), conditions, strict=True)
    ]
    answers.append(Answer("every row is a link", "--where none", {"edges.where": None}))
    raise Question(
        f"{table.path}: {table.listed(list(marks))} may say that a row is no link", answers
    )
