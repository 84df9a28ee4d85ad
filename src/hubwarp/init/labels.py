"""This module suggests which column of a table holds the nodes' labels, and how to read it."""

import shlex
from collections.abc import Sequence

from hubwarp.config.tables import LabelFile
from hubwarp.data.formats.tables.header import is_number
from hubwarp.data.formats.tables.labels import MISSING, possible_labels
from hubwarp.data.formats.tables.listing import read_listing
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.formats.tables.typed import ArrayTable
from hubwarp.data.raw import placeholders_among
from hubwarp.errors import HubwarpError
from hubwarp.init.columns import has_long_tail, has_more_values, holds_measures, holds_times
from hubwarp.init.draft import Draft
from hubwarp.init.questions import Answer, Question

_MOST_ANSWERS = 8


def survey_label_column(draft: Draft, table: Table) -> None:
    """Settles or asks which of a few columns holds the labels, where no flag and no name tells."""
    spec = LabelFile.parse(draft.table("labels"), "labels")
    if spec.column or isinstance(table, ArrayTable):
        return
    try:
        columns = possible_labels(table, spec)[1]
    except HubwarpError:
        return  # The survey of the labels' columns reports it.
    columns = [at for at in columns if not holds_times(table, at)]
    if not 1 < len(columns) <= _MOST_ANSWERS:
        return
    varied = [table.name_for(at) for at in columns if has_more_values(table, at, 1)]
    if len(varied) == 1:
        draft.suggest("labels.column", varied[0], "no other column has two values")
    elif varied:
        answers = [
            Answer(
                f"predict {name!r}",
                shlex.join(["--label-column", str(name)]),
                {"labels.column": name},
            )
            for name in varied
        ]
        raise Question(
            f"{table.path}: it is not clear which of {table.listed(columns)} holds the labels "
            "(for a multi-label task, name each with --label-column)",
            answers,
        )


def survey_label_values(draft: Draft, table: Table, columns: Sequence[int]) -> None:
    """Tells numbers from classes, and suggests their `transform` or the cells that are no label."""
    if draft.task == "regression" or (draft.task is None and holds_measures(table, columns)):
        draft.task = "regression"
        if has_long_tail(table, columns):
            draft.suggest("labels.transform", "log", "a few labels dwarf the others")
        else:
            draft.notes["labels"] = ["`transform: log` suits numbers with a long tail"]
        return
    draft.notes["labels"] = ["with two classes, `positive` names the one to detect"]

    values = read_listing(table, None, columns[:1]).columns[0].values
    absent = [value for value in values if value.lower() in MISSING]
    if placeholders := placeholders_among(set(values).difference(absent)):
        absent += placeholders
        rest = [value for value in values if value not in absent]
        below_zero = [v for v in rest if v[0] == "-"] if all(map(is_number, rest)) else []
        absent += below_zero if len(rest) - len(below_zero) > 1 else []
        draft.suggest("labels.missing", sorted(absent), "these mean no label")
